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
  #encoder: GPUCommandEncoder | undefined;
  #pass: GPUComputePassEncoder | undefined;
  #count = 0;
  #part = FIRST_PART;

  constructor(device: GPUDevice, backlog: Backlog, isBusy: () => boolean) {
    this.#isBusy = isBusy;
    this.#device = device;
    this.#backlog = backlog;
  }

  dispatch(pipeline: GPUComputePipeline, bindings: GPUBindGroup, grid: Grid): void {
    const pass = (this.#pass ??= this.encoder().beginComputePass());
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindings);
    pass.dispatchWorkgroups(...grid);
    // The GPU starts on one part while the browser checks the next, which is larger.
    if (++this.#count === this.#part && !this.#isBusy()) this.submit(this.#part + FIRST_PART);
  }

  /** For what follows the dispatches so far, in their submit. */
  encoder(): GPUCommandEncoder {
    this.#pass?.end();
    this.#pass = undefined;
    return (this.#encoder ??= this.#device.createCommandEncoder());
  }

  submit(nextPart = FIRST_PART): void {
    const encoder = this.#encoder && this.encoder();
    [this.#encoder, this.#count, this.#part] = [undefined, 0, nextPart];
    if (encoder) this.send(encoder);
  }

  /** It is submitted at once. */
  copy(encode: (encoder: GPUCommandEncoder) => void): void {
    encode(this.encoder());
    this.submit();
  }

  /** Even with no commands, it starts the writes so far. */
  send(...encoders: GPUCommandEncoder[]): void {
    this.#backlog.add();
    this.#device.queue.submit(encoders.map((encoder) => encoder.finish()));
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
 * Keeps small runs that follow on the heels of another, and a decoder's step that a busy GPU could not start yet, and submits them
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

  add(dispatches: number, run: () => void, isDecoding: boolean): Promise<void> {
    const now = performance.now();
    const isSmall = dispatches < FIRST_PART;
    const keeps = this.#mayKeep && (isSmall ? now - this.#lastRun < BURST_MS : isDecoding && this.#isBusy());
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
