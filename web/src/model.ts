// A loaded model: it names inputs and outputs, queues runs, and owns what they make.
import type { Session } from './core.js';
import type { DType } from './dtype.js';
import { present, refuse, WeftError } from './errors.js';
import type { Runner } from './runner.js';
import { Tensor } from './tensor.js';
import type { Gpu } from './webgpu/gpu.js';

export interface Declaration {
  readonly name: string;
  readonly dtype: DType;
  /** An open dim is its name. Null where the file does not even give the rank. */
  readonly shape: readonly (number | string)[] | null;
}

export interface Signature {
  readonly name: string;
  readonly inputs: readonly Declaration[];
  readonly outputs: readonly Declaration[];
}

/** In milliseconds. */
export interface Timing {
  total: number;
  invoke: number;
  readback: number;
}

export interface RunOptions {
  function?: string;
  /** The outputs to give, by name. The default is all of them. */
  outputs?: readonly string[];
  signal?: AbortSignal;
  /** Makes the run wait for the device and read its results back, and then says how long that took. */
  onTiming?: (timing: Timing) => void;
}

export type Inputs = Readonly<Record<string, Tensor>> | readonly Tensor[];
/** Disposing of it disposes of each tensor. */
export type Results = Record<string, Tensor> & Disposable;

const forgotten = new FinalizationRegistry<() => void>((free) => {
  free();
});

const quoted = (items: readonly { name: string }[]): string => items.map(({ name }) => `'${name}'`).join(', ');
const typeOf = ({ dtype, shape }: Declaration): string => `${dtype}[${shape?.join(', ') ?? '...'}]`;

function inOrder(given: Inputs, declared: readonly Declaration[]): Tensor[] {
  if (typeof given !== 'object' || (given as unknown) === null || given instanceof Tensor) {
    refuse(`Give the inputs (${quoted(declared)}) in an object by name, or in an array.`);
  }
  const entries = Object.entries(given);
  if (Array.isArray(given) && entries.length > declared.length) {
    refuse(`The model takes ${quoted(declared)}, but got ${String(entries.length)} inputs.`);
  }
  const byName = new Map<string, unknown>(
    Array.isArray(given) ? declared.map(({ name }, i) => [name, given[i]]) : entries,
  );
  for (const name of byName.keys()) {
    if (!declared.some((input) => input.name === name))
      refuse(`The model has no input '${name}'. It takes ${quoted(declared)}.`);
  }
  return declared.map((input) => {
    const tensor = byName.get(input.name);
    if (tensor instanceof Tensor) return tensor as Tensor;
    return refuse(
      `Input '${input.name}' ${tensor === undefined ? 'is missing' : 'is not a Tensor'}. It must be ${typeOf(input)}.`,
    );
  });
}

export class Model implements Disposable {
  readonly functions: readonly Signature[];
  readonly device: 'webgpu' | 'cpu';
  /** The WebGPU device, for making buffers that can be inputs. */
  readonly gpu: GPUDevice | undefined;
  /** Resolves if the device is lost. Load the model again to go on. */
  readonly lost: Promise<WeftError>;

  readonly #runner: Runner;
  readonly #free: () => void;
  readonly #results = new Set<WeakRef<Tensor>>();
  #sweepAt = 64;
  #queue: Promise<unknown> = Promise.resolve();
  #pending = 0;
  #disposed = false;

  /** @internal */
  constructor(functions: readonly Signature[], session: Session, runner: Runner, gpu: Gpu | undefined) {
    this.functions = functions;
    this.device = gpu ? 'webgpu' : 'cpu';
    this.gpu = gpu?.device;
    this.lost = gpu?.lost ?? new Promise(() => undefined);
    this.#runner = runner;
    this.#free = () => {
      runner.dispose();
      session.dispose();
    };
    forgotten.register(this, this.#free, this);
  }

  /** Captures the inputs now. Results stay on the device until `data()` reads them. Overlapping runs queue. */
  async run(inputs: Inputs, options: RunOptions = {}): Promise<Results> {
    const started = performance.now();
    const { signal, onTiming } = options;
    const checkWanted = (): void => {
      if (this.#disposed) refuse('The model was disposed.');
      signal?.throwIfAborted();
    };
    checkWanted();
    // Ignoring it would leave the caller's tensors unwritten, and say nothing.
    if ((options as { into?: unknown }).into) throw new WeftError('unsupported', "The option 'into' is not supported.");
    const signature =
      this.functions.find(({ name }) => name === (options.function ?? 'main')) ??
      refuse(`The model has no function '${String(options.function)}'. It has ${quoted(this.functions)}.`);
    for (const wanted of options.outputs ?? []) {
      if (!signature.outputs.some(({ name }) => name === wanted))
        refuse(`The model has no output '${wanted}'. It gives ${quoted(signature.outputs)}.`);
    }
    const pending = this.#runner.capture(inOrder(inputs, signature.inputs));
    const tensors = await this.#enqueue(async () => {
      try {
        checkWanted();
      } catch (error) {
        pending.cancel();
        throw error;
      }
      const made = await pending.start(signal);
      for (const tensor of made) this.#track(tensor);
      return made;
    });
    const dispose = (): void => {
      for (const tensor of tensors) tensor.dispose();
    };
    if (signal?.aborted) dispose();
    checkWanted();

    const named = new Map<string, Tensor>();
    signature.outputs.forEach(({ name }, i) => {
      if ((options.outputs?.includes(name) ?? true) && !named.has(name)) named.set(name, present(tensors[i]));
      else tensors[i]?.dispose();
    });
    if (onTiming) {
      await this.#runner.idle();
      const invoke = performance.now() - started;
      await Promise.all([...named.values()].map((tensor) => tensor.prefetch()));
      const total = performance.now() - started;
      onTiming({ total, invoke, readback: total - invoke });
    }
    return Object.defineProperty(Object.fromEntries(named), Symbol.dispose, { value: dispose }) as Results;
  }

  /** Frees the model, and the results that it left on a GPU. Runs that have not finished reject. */
  dispose(): void {
    if (this.#disposed) return;
    this.#disposed = true;
    forgotten.unregister(this);
    if (this.#pending === 0) this.#release();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #release(): void {
    for (const result of this.#results) result.deref()?.dispose();
    this.#results.clear();
    this.#free();
  }

  #enqueue<T>(task: () => Promise<T>): Promise<T> {
    this.#pending++;
    const done = this.#queue.then(task).finally(() => {
      if (--this.#pending === 0 && this.#disposed) this.#release();
    });
    this.#queue = done.then(
      () => undefined,
      () => undefined,
    );
    return done;
  }

  #track(tensor: Tensor): void {
    if (!tensor.buffer) return;
    this.#results.add(new WeakRef(tensor));
    if (this.#results.size < this.#sweepAt) return;
    for (const result of this.#results) if (!result.deref()) this.#results.delete(result);
    this.#sweepAt = 2 * this.#results.size + 64;
  }
}
