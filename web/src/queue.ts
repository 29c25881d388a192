// Takes a runner's calls in turn, and frees it once it is disposed of or forgotten and they have ended.
import { ModelCompiler } from './compiler.js';
import type { Session } from './core.js';
import { CpuRunner } from './cpu.js';
import { refuse } from './errors.js';
import { GpuRunner } from './gpu-runner.js';
import type { Gpu } from './gpu.js';
import type { Declaration } from './model.js';
import { checkDestinations, type Request, type Runner } from './runner.js';
import type { Tensor } from './tensor.js';

const forgotten = new FinalizationRegistry<() => void>((free) => {
  free();
});

export class RunQueue {
  readonly runner: Runner;
  readonly #noun: string;
  readonly #free: () => void;
  readonly #results = new Set<WeakRef<Tensor>>();
  #sweepAt = 64;
  #last: Promise<unknown> = Promise.resolve();
  #pending = 0;
  #disposed = false;

  /** Takes over a session that has its program. */
  static of(session: Session, inputs: readonly Declaration[], gpu: Gpu | undefined, retiling = 0): RunQueue {
    gpu?.aim(session, retiling);
    const fixedRows = inputs.map(({ shape }) => typeof shape?.at(-1) === 'number');
    const runner = gpu ? new GpuRunner(gpu, new ModelCompiler(session), fixedRows) : new CpuRunner(session);
    return new RunQueue('model', runner, session);
  }

  constructor(noun: string, runner: Runner, session?: Session) {
    this.runner = runner;
    this.#noun = noun;
    this.#free = freeing(runner, session);
    forgotten.register(this, this.#free, this);
  }

  checkWanted(signal: AbortSignal | undefined): void {
    if (this.#disposed) refuse(`The ${this.#noun} was disposed.`);
    signal?.throwIfAborted();
  }

  /** Captures the inputs now. Every destination is written, and stands in the result for its output. */
  async run(inputs: readonly Tensor[], request: Request = {}): Promise<Tensor[]> {
    this.checkWanted(request.signal);
    const pending = this.runner.capture(inputs);
    this.#pending++;
    const done = this.#last
      .then(async () => {
        try {
          this.checkWanted(request.signal);
        } catch (error) {
          pending.cancel();
          throw error;
        }
        return this.#deliver(await pending.start(request), request);
      })
      .finally(() => {
        if (--this.#pending === 0 && this.#disposed) this.#release();
      });
    this.#last = done.then(
      () => undefined,
      () => undefined,
    );
    return done;
  }

  /** Also frees the results that it left on a GPU. Runs that have not finished reject. */
  dispose(): void {
    if (this.#disposed) return;
    this.#disposed = true;
    forgotten.unregister(this);
    if (this.#pending === 0) this.#release();
  }

  /** Has `dispose` free the tensor. */
  own(tensor: Tensor): void {
    if (!tensor.storage.lease) return;
    this.#results.add(new WeakRef(tensor));
    if (this.#results.size < this.#sweepAt) return;
    for (const result of this.#results) if (!result.deref()) this.#results.delete(result);
    this.#sweepAt = 2 * this.#results.size + 64;
  }

  /** A destination that is not on the runner's device is written through the host. */
  async #deliver(made: Tensor[], request: Request): Promise<Tensor[]> {
    const results = made.map((tensor, i) => request.into?.[i]?.tensor ?? tensor);
    const own = made.filter((tensor, i) => tensor !== request.into?.[i]?.tensor);
    for (const tensor of own) this.own(tensor);
    if (made.every((tensor, i) => tensor === results[i])) return results;
    try {
      checkDestinations(made, request);
      await Promise.all(
        made.map(async (tensor, i) => tensor === results[i] || results[i]?.write(await tensor.snapshot())),
      );
    } finally {
      for (const tensor of own) if (!results.includes(tensor)) tensor.dispose();
    }
    return results;
  }

  #release(): void {
    for (const result of this.#results) result.deref()?.dispose();
    this.#results.clear();
    this.#free();
  }
}

/** Made here, so that it does not keep the queue alive. */
function freeing(runner: Runner, session: Session | undefined): () => void {
  return () => {
    runner.dispose();
    session?.dispose();
  };
}
