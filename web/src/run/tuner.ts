// A plan serves any size, but is tuned for those that it was made for. This has plans for other sizes made once
// enough calls have wanted them, and compiles their shaders while the calls go on.
import { phase } from '../base/phases.js';
import type { Tuned } from '../bridge/compiler.js';
import type { Executor } from '../drivers/commands.js';

export class Tuner {
  readonly #executor: Executor;
  readonly #compiled: Tuned[] = [];
  #shares = 0;

  constructor(executor: Executor) {
    this.#executor = executor;
  }

  get hasCompiled(): boolean {
    return this.#compiled.length > 0;
  }

  /** Counts a run on an untuned plan. True if that has started `tune`. */
  count(share: number, tune: () => Promise<Tuned> | undefined): boolean {
    if ((this.#shares += share) < 1) return false;
    this.#shares = 0;
    const compile = async (): Promise<void> => {
      const tuned = await phase('lowering', async () => tune());
      if (!tuned) return;
      await Promise.all(tuned.lists.map((list) => this.#executor.compile(list)));
      this.#compiled.push(tuned);
    };
    // If it fails, the plan in use is still right. A lost device or a disposed model shows in the calls themselves.
    compile().catch(() => undefined);
    return true;
  }

  /** Between two calls, as one call must keep to one plan. */
  async adopt(): Promise<void> {
    for (const tuned of this.#compiled.splice(0)) await tuned.adopt();
  }
}
