// Runs a model in WebAssembly.
import type { Session, Span } from './core.js';
import type { TensorType } from './dtype.js';
import type { PendingRun, Runner } from './runner.js';
import { Tensor } from './tensor.js';

export class CpuRunner implements Runner {
  readonly #session: Session;
  readonly #function: number;

  constructor(session: Session, position: number) {
    this.#session = session;
    this.#function = position;
  }

  capture(inputs: readonly Tensor[]): PendingRun {
    const args = Promise.all(
      inputs.map(async (input) => ({ dtype: input.dtype, shape: input.shape, bytes: await input.snapshot() })),
    );
    args.catch(() => undefined);
    return {
      start: async ({ inspection }) => {
        this.#session.pass(await args);
        const started = performance.now();
        const results = this.#session.json('run_on_cpu', this.#function) as (TensorType & Span)[];
        if (inspection) {
          inspection.addWholeCall(results, performance.now() - started);
          return [];
        }
        return results.map((result) => Tensor.copyOf(result, this.#session.bytes(result)));
      },
      cancel: () => undefined,
    };
  }

  warmUp(): Promise<boolean> {
    return Promise.resolve(false);
  }

  idle(): Promise<void> {
    return Promise.resolve();
  }

  dispose(): void {
    // All that it uses belongs to the session.
  }
}
