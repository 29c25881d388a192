// Left alone, Chromium first looks for finished work after 2 ms, and then each millisecond. It also looks whenever it
// is asked something, so a wait asks around the time that the last one ended. Each question sleeps until its answer.

const EARLY_MS = 4;
const ASKING_MS = 7;
const MAX_QUESTIONS = 256;

export class Waiter {
  readonly #device: GPUDevice;
  #lastMs = 0;

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  async hurry(wait: Promise<unknown>): Promise<void> {
    const started = performance.now();
    const quietMs = Math.max(Math.floor(this.#lastMs - EARLY_MS), 0);
    let deadline = started + quietMs + ASKING_MS;
    const stop = (): void => {
      deadline = 0;
      this.#lastMs = performance.now() - started;
    };
    wait.then(stop, stop);
    if (quietMs > 0) await new Promise((resolve) => setTimeout(resolve, quietMs));
    for (let asked = 0; asked < MAX_QUESTIONS && performance.now() < deadline; asked++) {
      this.#device.pushErrorScope('validation');
      await this.#device.popErrorScope().catch(stop);
    }
  }
}
