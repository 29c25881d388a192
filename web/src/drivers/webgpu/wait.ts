// Left alone, Chromium first looks for finished work after 2 ms, and then each millisecond. It also looks whenever it
// is asked something, so a wait asks around the time that the last one ended. Each question sleeps until its answer.
//
// Firefox looks each 100 ms, and otherwise only at a submit, which may be empty.
import { sleep } from '../../base/waiting.js';

const EARLY_MS = 4;
const ASKING_MS = 7;
const EAGER_SUBMITS = 16;
const MAX_QUESTIONS = 256;

const isFirefox = (globalThis as Partial<typeof globalThis>).navigator?.userAgent.includes('Firefox/');

/** The questions that overlapping waits share. */
interface Series {
  waits: number;
  asked: number;
  deadline: number;
}

export class Waiter {
  readonly #device: GPUDevice;
  #lastMs = 0;
  #series: Series | undefined;

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  get isWaiting(): boolean {
    return Boolean(this.#series?.waits);
  }

  hurry(wait: Promise<unknown>): void {
    const started = performance.now();
    const quietMs = Math.max(Math.floor(this.#lastMs - EARLY_MS), 0);
    const known = this.#series?.waits ? this.#series : undefined;
    const fresh = { waits: (known?.waits ?? 0) + 1, asked: 0, deadline: started + quietMs + ASKING_MS };
    const series = (this.#series = Object.assign(known ?? {}, fresh));
    const end = (): void => {
      series.waits--;
      this.#lastMs = performance.now() - started;
    };
    wait.then(end, end);
    if (!known) void (isFirefox ? this.#submitUntilEnd(series) : this.#askAroundEnd(series, quietMs));
  }

  /** One round trip to the browser's GPU process. */
  ask(): Promise<unknown> {
    this.#device.pushErrorScope('validation');
    return this.#device.popErrorScope().catch(() => undefined);
  }

  async #submitUntilEnd(series: Series): Promise<void> {
    while (series.waits > 0) {
      this.#device.queue.submit([]);
      await (series.asked++ < EAGER_SUBMITS ? this.ask() : sleep(1));
    }
  }

  async #askAroundEnd(series: Series, quietMs: number): Promise<void> {
    if (quietMs > 0) await sleep(quietMs);
    while (series.waits > 0 && series.asked++ < MAX_QUESTIONS && performance.now() < series.deadline) await this.ask();
    if (this.#series === series) this.#series = undefined;
  }
}
