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
    const open = this.#open;
    [this.#open, this.#count, this.#part] = [undefined, 0, nextPart];
    open?.pass.end();
    if (open) this.send(open.encoder);
  }

  /** A submit of its own, after the dispatches so far. */
  copy(encode: (encoder: GPUCommandEncoder) => void): void {
    this.submit();
    const encoder = this.#device.createCommandEncoder();
    encode(encoder);
    this.send(encoder);
  }

  /** Even with no commands, it starts the writes so far. */
  send(...encoders: GPUCommandEncoder[]): void {
    this.#backlog.add();
    this.#device.queue.submit(encoders.map((encoder) => encoder.finish()));
  }
}

interface Kept {
  runs: (() => void)[];
  dispatches: number;
  verdict: Promise<void>;
  settle(outcome: Promise<void>): void;
}

/**
 * Keeps small runs that follow on the heels of another, and submits them together. Whatever could see that they have
 * not run must call `end` first.
 */
export class RunBatch {
  readonly #guard: (work: () => void) => Promise<void>;
  #kept: Kept | undefined;
  #lastRun = -Infinity;
  #mayKeep = true;
  #hasTimer = false;

  constructor(guard: (work: () => void) => Promise<void>) {
    this.#guard = guard;
  }

  add(dispatches: number, run: () => void): Promise<void> {
    const now = performance.now();
    const keeps = this.#mayKeep && dispatches < FIRST_PART && now - this.#lastRun < BURST_MS;
    if (!keeps) this.end();
    this.#lastRun = now;
    if (!keeps) return this.#guard(run);
    const kept = (this.#kept ??= this.#begin());
    kept.runs.push(run);
    if ((kept.dispatches += dispatches) >= FIRST_PART) this.#submit();
    return kept.verdict;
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
