// Which device a model is on. With `auto`, it moves to the next one if its GPU fails before a run has succeeded there.
import { present, WeftError } from '../base/errors.js';
import type { Signature } from '../base/signature.js';
import type { Session } from '../bridge/session.js';
import { chooseGpu, type PassedOver } from '../drivers/devices.js';
import type { Gpu } from '../drivers/gpu.js';
import { checkKnownAnswers } from '../drivers/known-answers.js';
import type { Captured, Request, Runner } from './runner.js';
import { runnersOf } from './runners.js';
import { Value } from './value.js';

const isDeviceFault = (error: unknown): boolean => error instanceof WeftError && error.code === 'device';

/** An input that another device can capture again. */
class Kept implements Captured {
  readonly spare: Promise<Value>;
  readonly #position: number;
  #runner: Runner | undefined;
  #captured: Captured | undefined;

  constructor(input: Value, position: number, runner: Runner | undefined) {
    const { gpu, lease } = input.storage;
    [this.#position, this.#runner, this.#captured] = [position, runner, runner?.capture(input, position)];
    // The caller's own memory does not say which device could copy it.
    this.spare =
      lease && !gpu ? input.snapshot().then((host) => new Value(input, { host })) : Promise.resolve(input.share());
    this.spare.catch(() => undefined);
  }

  async on(runner: Runner): Promise<Captured> {
    if (runner !== this.#runner) {
      const captured = runner.capture(await this.spare, this.#position);
      this.#captured?.release();
      [this.#runner, this.#captured] = [runner, captured];
    }
    return present(this.#captured);
  }

  release(): void {
    this.#captured?.release();
    this.spare.then(
      (spare) => {
        spare.dispose();
      },
      () => undefined,
    );
  }
}

interface Setting {
  session: Session;
  functions: readonly Signature[];
  /** Another size is compiled from the files. */
  isResizable: boolean;
  retiles: boolean | undefined;
  f16: boolean;
  /** Large products of quantised weights may round their factors. */
  isForQuantised: boolean;
  /** Settles once the session has checked all of its file. It cannot start again before then. */
  checked: Promise<void>;
  passedOver: PassedOver[];
}

export class Placement {
  gpu: Gpu | undefined;
  /** Follows the model from device to device. */
  lost!: Promise<WeftError>;
  readonly passedOver: PassedOver[];
  /** One for each function, on whichever device. */
  readonly runners: readonly Runner[];
  readonly #setting: Setting;
  /** None between two devices. */
  #current: Runner[] | undefined;
  /** Set for as long as the model may move. */
  #knownAnswers: Promise<void> | undefined;
  #tellLoss: ((loss: Promise<WeftError>) => void) | undefined;
  #hasMoved = false;
  #needsFiles = true;
  #isLoaded = false;

  constructor(setting: Setting, gpu: Gpu | undefined, mayMove: boolean) {
    this.#setting = setting;
    this.passedOver = setting.passedOver;
    this.runners = setting.functions.map((_, callee) => this.#runnerOf(callee));
    this.#take(gpu, mayMove);
  }

  /** Does `work` on the first device that does not fail it. `beforeMoving` may throw to keep the model where it is. */
  async attempt<T>(work: (runners: Runner[]) => T, beforeMoving?: (error: unknown) => unknown): Promise<Awaited<T>> {
    for (;;) {
      try {
        // This waits for nothing: only a verdict that has already come wins.
        if (this.#knownAnswers) await Promise.race([this.#knownAnswers, Promise.resolve()]);
        return await work((this.#current ??= await this.#open()));
      } catch (error) {
        // A later GPU may also lack what the first had.
        const isLacking = this.#hasMoved && error instanceof WeftError && error.code === 'unsupported';
        if (!this.#knownAnswers || !(isDeviceFault(error) || isLacking)) throw error;
        await beforeMoving?.(error);
        await this.#move((error as WeftError).message);
      }
    }
  }

  /** The files stay for as long as this device or another may need them. */
  async endLoad(): Promise<void> {
    this.#isLoaded = true;
    await this.#setting.session.port.settle(this.#needsFiles || this.#setting.isResizable || !!this.#knownAnswers);
  }

  #take(gpu: Gpu | undefined, mayMove: boolean): void {
    const tellEarlier = this.#tellLoss;
    this.gpu = gpu;
    // The GPU answers while the model is compiled for it.
    this.#knownAnswers = gpu && mayMove ? checkKnownAnswers(gpu) : undefined;
    this.lost = this.#knownAnswers
      ? new Promise((resolve) => {
          this.#tellLoss = resolve;
          void gpu?.lost.then(resolve);
        })
      : (gpu?.lost ?? new Promise(() => undefined));
    tellEarlier?.(this.lost);
  }

  async #open(): Promise<Runner[]> {
    const { session, functions, retiles, f16, isForQuantised, checked } = this.#setting;
    if (this.#hasMoved) await checked.then(() => session.restart());
    const support = f16 || isForQuantised ? await this.gpu?.f16Support() : undefined;
    return runnersOf(session, functions, this.gpu, { retiles, f16: support, isForQuantised });
  }

  async #move(reason: string): Promise<void> {
    const gpu = present(this.gpu);
    gpu.hasFailed = this.#hasMoved = this.#needsFiles = true;
    this.passedOver.push({ device: gpu.name, reason });
    for (const runner of this.#current ?? []) runner.dispose();
    this.#current = undefined;
    this.#take(await chooseGpu('auto', undefined, this.passedOver), true);
  }

  #runnerOf(callee: number): Runner {
    const current = (): Runner | undefined => this.#current?.[callee];
    return {
      capture: (input, position) => {
        const runner = current();
        return runner && !this.#knownAnswers ? runner.capture(input, position) : new Kept(input, position, runner);
      },
      run: (inputs, request) => {
        const runner = current();
        const isPlain = runner && !this.#knownAnswers && !inputs.some((input) => input instanceof Kept);
        return isPlain ? runner.run(inputs, request) : this.#tryRun(callee, inputs, request);
      },
      warmUp: (inputs) =>
        this.attempt(async (runners) => {
          this.#needsFiles = !(await present(runners[callee]).warmUp(inputs));
          return !this.#needsFiles;
        }),
      idle: async () => current()?.idle(),
      dispose: () => current()?.dispose(),
    };
  }

  #tryRun(callee: number, inputs: readonly Captured[], request: Request): Promise<Value[]> {
    const run = async (runners: Runner[]): Promise<Value[]> => {
      const runner = present(runners[callee]);
      const captured: Captured[] = [];
      for (const input of inputs) captured.push(input instanceof Kept ? await input.on(runner) : input);
      const results = await runner.run(captured, request);
      if (this.#knownAnswers && !request.inspection) await this.#confirm(results, request);
      return results;
    };
    return this.attempt(run, async (error) => {
      if (request.inspection?.plan.steps.length) throw error;
      // An input that was spoilt before it came would fail on every device.
      for (const input of inputs) if (input instanceof Kept) await (await input.spare).storage.lease?.valid;
    });
  }

  /** Keeps the model on its GPU for good, unless that has failed these results or the known answers. */
  async #confirm(results: readonly Value[], { into }: Request): Promise<void> {
    try {
      await Promise.all(results.map(async ({ storage }) => storage.lease?.valid)).catch((error: unknown) => {
        // A failed check of the inputs is for `data()` to tell.
        if (isDeviceFault(error)) throw error;
      });
      await this.#knownAnswers;
    } catch (error) {
      for (const [i, result] of results.entries()) if (result !== into?.[i]?.tensor) result.dispose();
      throw error;
    }
    this.#knownAnswers = undefined;
    if (this.#isLoaded) await this.endLoad();
  }
}
