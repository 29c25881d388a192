// load(): from a file to a model on a device.
import { Session } from './core.js';
import { chooseGpu, type Device } from './devices.js';
import type { TensorType } from './dtype.js';
import { refuse } from './errors.js';
import { Model, type Signature } from './model.js';
import { RunQueue } from './queue.js';
import { readSource, type FileBytes, type Source, type Transfer } from './sources.js';

/** In the order of src/lower/target.h. */
const RETILINGS = [undefined, 'never', 'always'];

export interface LoadOptions extends Transfer {
  device?: Device;
  /** Fixes open dims by name. */
  dims?: Readonly<Record<string, number>>;
  /** The files that hold the weights, by the paths that the model gives. Others are fetched from beside it. */
  externalData?: Readonly<Record<string, Source>>;
  /** @internal For the benchmark: whether to re-tile the operands of products, in place of Weft's own choice. */
  retiling?: 'never' | 'always';
}

function findExternal(model: FileBytes, path: string, options: LoadOptions): Source {
  const given = new Map(Object.entries(options.externalData ?? {}));
  const source = given.get(path) ?? given.get(path.replace(/^\.\//, ''));
  if (source !== undefined) return source;
  if (model.url?.pathname.startsWith('/')) return new URL(path.split('/').map(encodeURIComponent).join('/'), model.url);
  refuse(`${model.name} keeps its weights in '${path}'. Give that file in the option externalData.`);
}

/** Gives the session the model's files, and returns them. */
async function openFiles(session: Session, model: FileBytes, options: LoadOptions): Promise<FileBytes[]> {
  const add = (command: 'open_file' | 'attach_file', { name, bytes }: FileBytes): unknown =>
    session.json(command, session.files.push(bytes) - 1, name, bytes.length);
  const paths = add('open_file', model) as string[];
  const external = await Promise.all(
    paths.map(async (name) => ({ ...(await readSource(findExternal(model, name, options), name, options)), name })),
  );
  for (const file of external) add('attach_file', file);
  return [model, ...external];
}

export async function load(source: Source, options: LoadOptions = {}): Promise<Model> {
  const { device = 'auto', signal } = options;
  signal?.throwIfAborted();
  const opening = Session.create();
  let model: Model | undefined;
  try {
    const [file, session, found] = await Promise.all([
      readSource(source, 'The model', options),
      opening,
      chooseGpu(device),
    ]);
    const files = await openFiles(session, file, options);
    for (const [name, size] of Object.entries(options.dims ?? {})) {
      if (!Number.isSafeInteger(size)) refuse(`The dim '${name}' cannot be ${String(size)}.`);
      session.json('fix_dim', name, size);
    }
    signal?.throwIfAborted();
    const functions = session.json('import_program') as [Signature];
    const [{ inputs, outputs }] = functions;
    const gpu = device === 'auto' && [...inputs, ...outputs].some(({ dtype }) => dtype === 'f64') ? undefined : found;
    const queue = RunQueue.of(session, inputs, gpu, Math.max(RETILINGS.indexOf(options.retiling), 0));
    model = new Model(functions, queue, gpu);

    const fixed = inputs.every(({ shape }) => shape?.every((size) => typeof size === 'number'));
    if (fixed && (await queue.runner.warmUp(inputs as readonly TensorType[]))) session.files.length = 0;
    else
      files.forEach(({ bytes, borrowed }, i) => {
        if (borrowed) session.files[i] = bytes.slice();
      });
    signal?.throwIfAborted();
    return model;
  } catch (error) {
    if (model) model.dispose();
    else
      opening.then(
        (session) => {
          session.dispose();
        },
        () => undefined,
      );
    throw error;
  }
}
