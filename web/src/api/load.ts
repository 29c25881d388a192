// load(): from a file to a model on a device.
import type { TensorType } from '../base/dtype.js';
import { present, refuse } from '../base/errors.js';
import { phase } from '../base/phases.js';
import { unlessAborted } from '../base/waiting.js';
import { prefetchCpu } from '../bridge/parts.js';
import { checkThreads } from '../drivers/cpu/machine.js';
import { chooseGpu, wantsF16, type Device, type PassedOver, type Precision } from '../drivers/devices.js';
import type { ModelSource } from '../io/folder.js';
import { Placement } from '../run/placement.js';
import { RunQueue } from '../run/queue.js';
import { Stream } from '../run/stream.js';
import { Model } from './model.js';
import { checkBytes, checkOptions, Opening, SOURCE_OPTIONS, type SourceOptions } from './opening.js';
import { Tensor } from './tensor.js';

const RETILES = { auto: undefined, never: false, always: true };

export interface LoadOptions extends SourceOptions {
  device?: Device;
  precision?: Precision;
  /** Whether to re-tile the operands of products. The default, `auto`, does where it pays. */
  retiling?: 'auto' | 'never' | 'always';
  /** The most that the CPU uses, on a page that is cross-origin isolated. The default is one a core, up to 8. */
  threads?: number;
  /** An integer that makes random operators repeat from load to load. They always differ from run to run. */
  seed?: number;
  /** @internal Makes it `weft/llm`'s load. It is given the model's documents before the weights have come. */
  withDocuments?: (read: (name: string) => Promise<string | undefined>) => Promise<void>;
}

const LOAD_OPTIONS = [...SOURCE_OPTIONS, 'device', 'precision', 'retiling', 'threads', 'seed'];

/** A language model's first run takes each weight to the device as it arrives. */
async function runOneToken(model: Model): Promise<void> {
  const state = model.state();
  try {
    (await model.run([new Tensor('i64', new BigInt64Array(1), [1, 1])], { state }))[Symbol.dispose]();
  } finally {
    state.dispose();
  }
}

async function openModel(source: ModelSource, { withDocuments, ...options }: LoadOptions): Promise<Model> {
  checkOptions(options, LOAD_OPTIONS);
  const { device = 'auto', retiling = 'auto', seed, signal } = options;
  if (!Object.hasOwn(RETILES, retiling))
    refuse(`The option retiling must be 'auto', 'never' or 'always', not ${JSON.stringify(retiling)}.`);
  const f16 = wantsF16(options.precision);
  checkThreads(options.threads);
  if (seed !== undefined && !Number.isSafeInteger(seed)) refuse(`The seed must be an integer, not ${String(seed)}.`);
  signal?.throwIfAborted();
  const passedOver: PassedOver[] = [];
  const choosing = chooseGpu(device, undefined, passedOver);
  choosing.then(
    (gpu) => {
      if (!gpu) prefetchCpu(options.threads);
    },
    () => undefined,
  );
  const opening = new Opening(source, options, withDocuments ? 'weights and weft' : 'weights');
  const { folder } = opening;
  let model: Model | undefined;
  try {
    // The GPU opens meanwhile. If it cannot, the load ends at once.
    const file = await phase('fetch', () => Promise.race([folder.main, choosing.then(() => folder.main)]));
    const [session, opened] = await opening.openAnywhere(options.threads);
    signal?.throwIfAborted();
    const checked = checkBytes(session, file);
    checked.catch(() => undefined);
    const { functions, isSmall, isResizable, documents } = await phase('import', () =>
      session.describe({ ...opened, asksIfSmall: device === 'auto', hasF16Caches: f16 }),
    );
    await withDocuments?.((name) => session.document(name));
    const isForQuantised = withDocuments !== undefined && options.precision === undefined;
    const setting = {
      session,
      functions,
      isResizable,
      retiles: RETILES[retiling],
      f16,
      isForQuantised,
      checked,
      passedOver,
    };
    const offered = await choosing;
    const placement = new Placement(setting, isSmall ? undefined : offered, device === 'auto');
    await placement.attempt(() => undefined);
    const queue = new RunQueue('model', placement.runners, session);
    model = new Model(functions, queue, placement, () => new Stream(queue, session, seed));

    // Of several functions, only those that are called are compiled.
    const inputs = functions.length === 1 ? [...present(functions[0]).inputs, ...session.variables.flat()] : undefined;
    const fixed = inputs?.every(({ shape }) => shape?.every((size) => typeof size === 'number'));
    if (fixed) await queue.runner().warmUp(inputs as readonly TensorType[]);
    if (documents.includes('decoder.json')) await runOneToken(model);
    await Promise.all([checked, folder.finished()]);
    await placement.attempt(() => placement.gpu?.checkLoss());
    await placement.endLoad();
    signal?.throwIfAborted();
    opening.finish();
    return model;
  } catch (error) {
    model?.dispose();
    opening.abandon();
    throw error;
  }
}

export function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  return unlessAborted(openModel(source, options), options.signal);
}
