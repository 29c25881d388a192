// Gathers dispatches into submits, each of which costs the browser as much as twenty dispatches.
import type { Backlog } from '../backlog.js';
import type { Grid } from '../commands.js';

const FIRST_PART = 32;
const BURST_MS = 1;

/** The dispatches of one piece of work. */
export class Pass {
  readonly #device: GPUDevice;
  readonly #backlog: Backlog;
  /** Whether the GPU is known to have earlier work left. */
  readonly #isBusy: () => boolean;
  #open: { encoder: GPUCommandEncoder; pass: GPUComputePassEncoder } | undefined;
  #count = 0;
  #part = FIRST_PART;

  constructor(device: GPUDevice, backlog: Backlog, isBusy: () => boolean) {
    this.#isBusy = isBusy;
    this.#device = device;
    this.#backlog = backlog;
  }

  dispatch(pipeline: GPUComputePipeline, bindings: GPUBindGroup, grid: Grid): void {
    if (!this.#open) {
      const encoder = this.#device.createCommandEncoder();
      this.#open = { encoder, pass: encoder.beginComputePass() };
    }
    const { pass } = this.#open;
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindings);
    pass.dispatchWorkgroups(...grid);
    // The GPU starts on one part while the browser checks the next, which is larger.
    if (++this.#count === this.#part && !this.#isBusy()) this.submit(this.#part + FIRST_PART);
  }

  submit(nextPart = FIRST_PART): void {
    const encoder = this.#close(nextPart);
    if (encoder) this.send(encoder);
  }

  /** It follows the dispatches so far, and ends their submit. */
  copy(encode: (encoder: GPUCommandEncoder) => void): void {
    const encoder = this.#close(FIRST_PART) ?? this.#device.createCommandEncoder();
    encode(encoder);
    this.send(encoder);
  }

  /** Even with no commands, it starts the writes so far. */
  send(...encoders: GPUCommandEncoder[]): void {
    this.#backlog.add();
    this.#device.queue.submit(encoders.map((encoder) => encoder.finish()));
  }

  #close(nextPart: number): GPUCommandEncoder | undefined {
    const open = this.#open;
    [this.#open, this.#count, this.#part] = [undefined, 0, nextPart];
    open?.pass.end();
    return open?.encoder;
  }
}

interface Kept {
  runs: (() => void)[];
  /** Of the small ones. */
  dispatches: number;
  verdict: Promise<void>;
  settle(outcome: Promise<void>): void;
}

/**
 * Keeps small runs that follow on the heels of another, and any run that a busy GPU could not start yet, and submits them
 * together. Whatever could see that they have not run must call `end` first.
 */
export class RunBatch {
  readonly #guard: (work: () => void) => Promise<void>;
  readonly #isBusy: () => boolean;
  #kept: Kept | undefined;
  #lastRun = -Infinity;
  #mayKeep = true;
  #hasTimer = false;

  constructor(guard: (work: () => void) => Promise<void>, isBusy: () => boolean) {
    this.#guard = guard;
    this.#isBusy = isBusy;
  }

  add(dispatches: number, run: () => void): Promise<void> {
    const now = performance.now();
    const [isSmall, isBusy] = [dispatches < FIRST_PART, this.#isBusy()];
    const keeps = this.#mayKeep && (isBusy || (isSmall && now - this.#lastRun < BURST_MS));
    if (!keeps || !isSmall) this.end();
    this.#lastRun = now;
    if (!keeps) return this.#guard(run);
    const kept = (this.#kept ??= this.#begin());
    kept.runs.push(run);
    if (isSmall && (kept.dispatches += dispatches) >= FIRST_PART) this.#submit();
    return kept.verdict;
  }

  /** Ends it with this work, which shares the submit and the verdict of the runs that were kept. */
  endWith(work: () => void): Promise<void> {
    const kept = this.#kept;
    kept?.runs.push(work);
    this.end();
    return kept?.verdict ?? this.#guard(work);
  }

  end(): void {
    this.#lastRun = -Infinity;
    this.#submit();
  }

  stopKeeping(): void {
    this.#mayKeep = false;
    this.end();
  }

  #begin(): Kept {
    if (!this.#hasTimer)
      setTimeout(() => {
        this.#hasTimer = false;
        this.end();
      });
    this.#hasTimer = true;
    let settle!: Kept['settle'];
    const verdict = new Promise<void>((resolve) => (settle = resolve));
    verdict.catch(() => undefined);
    return { runs: [], dispatches: 0, verdict, settle };
  }

  #submit(): void {
    const kept = this.#kept;
    this.#kept = undefined;
    const runAll = async ({ runs }: Kept): Promise<void> =>
      this.#guard(() => {
        for (const run of runs) run();
      });
    kept?.settle(runAll(kept));
  }
}
