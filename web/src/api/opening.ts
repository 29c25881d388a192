// From a model's source to a session that has its files.
import { refuse } from '../base/errors.js';
import { phase } from '../base/phases.js';
import type { Signature } from '../base/signature.js';
import type { LocalPort } from '../bridge/local-port.js';
import type { Message } from '../bridge/messages.js';
import { prefetchFor } from '../bridge/parts.js';
import { compilerWorker, RemotePort } from '../bridge/remote-port.js';
import { Session } from '../bridge/session.js';
import type { Progress, Transfer } from '../io/download.js';
import { Folder, type ModelSource } from '../io/folder.js';
import { Pieces } from '../io/pieces.js';
import { ANY_SIZE, type FileBytes, type Reading, type Source } from '../io/sources.js';

/** A smaller model compiles in a moment, and its runs may be shorter than a message to a Worker. */
const LEAST_WORKER_BYTES = 4e6;

export interface SourceOptions extends Transfer {
  /** Fixes open dims by name. */
  dims?: Readonly<Record<string, number>>;
  /** The files that hold the weights, by the paths that the model gives. Others are fetched from beside it. */
  externalData?: Readonly<Record<string, Source>>;
}

/** @internal */
export const SOURCE_OPTIONS = ['signal', 'onProgress', 'cache', 'headers', 'dims', 'externalData'];

/** @internal */
export function checkOptions(options: object, known: readonly string[]): void {
  for (const [name, value] of Object.entries(options))
    if (value !== undefined && !known.includes(name))
      refuse(`There is no option '${name}'. There are ${known.join(', ')}.`);
}

/** @internal One model on its way into the compiler. An abort closes its session, which ends the compiler's work. */
export class Opening {
  readonly folder: Folder;
  readonly #options: SourceOptions;
  #session: Session | undefined;

  constructor(source: ModelSource, options: SourceOptions, pages: Reading['pages']) {
    const { signal, cache, headers, externalData = {} } = options;
    signal?.throwIfAborted();
    prefetchFor(source);
    const onProgress = (progress: Progress): void => {
      // It starts while the model comes.
      if (pages !== 'none' && (progress.total ?? progress.loaded) >= LEAST_WORKER_BYTES) void compilerWorker();
      options.onProgress?.(progress);
    };
    this.#options = options;
    this.folder = new Folder(
      source,
      externalData,
      { signal, onProgress, cache, headers, pages },
      pages === 'weights and weft',
    );
    signal?.addEventListener('abort', this.abandon);
  }

  /** Gives what `Describe` needs. */
  async open(session: Session): Promise<Pick<Message<'Describe'>, 'externalFiles' | 'dims'>> {
    const [{ folder }, { port }, { signal, dims = {} }] = [this, session, this.#options];
    this.#session?.dispose();
    this.#session = session;
    signal?.throwIfAborted();
    port.findFile = (name) => folder.find(name);
    const paths = await session.open({ kind: 'File', ...(await port.add(await folder.main)) });
    const external = await Promise.all(paths.map((path) => folder.external(path)));
    const externalFiles = [];
    for (const file of external) externalFiles.push(await port.add(file));
    const fixed = Object.entries(dims).map(([name, size]) =>
      Number.isSafeInteger(size) ? { name, size } : refuse(`The dim '${name}' cannot be ${String(size)}.`),
    );
    return { externalFiles, dims: fixed };
  }

  /** In a Worker if the model is large, which a small main file shows only once it has been opened. */
  async openAnywhere(threads: number | undefined): Promise<[Session, Awaited<ReturnType<Opening['open']>>]> {
    for (let opened: Awaited<ReturnType<Opening['openAnywhere']>> | undefined; ;) {
      const port = (await this.folder.size()) >= LEAST_WORKER_BYTES ? await RemotePort.open() : undefined;
      if (!port && opened) return opened;
      const session = port ? new Session(port, threads) : await phase('fetch', () => Session.create(threads));
      opened = [session, await phase('import', () => this.open(session))];
      if (port) return opened;
    }
  }

  /** The session is the caller's from now on. */
  finish(): void {
    this.#options.signal?.removeEventListener('abort', this.abandon);
  }

  readonly abandon = (): void => {
    this.finish();
    this.folder.cancel();
    this.#session?.dispose();
  };
}

/** @internal Has the compiler check the file as it comes, so that little is left to do at its end. */
export async function checkBytes({ port }: Session, { bytes, size }: FileBytes): Promise<void> {
  const step = 1 << 22;
  const isChecked = bytes instanceof Pieces && size < ANY_SIZE;
  for (let arrived = step; arrived < size && isChecked; arrived += step) await port.send('Check', { arrived });
  if (bytes instanceof Pieces) await bytes.finished;
  await port.send('Check', { arrived: size });
}

/** @internal Does one piece of work, on this thread, on a model that has all come and been imported. */
export async function withProgram<T>(
  source: ModelSource,
  options: SourceOptions,
  work: (session: Session<LocalPort>, functions: Signature[]) => T | Promise<T>,
): Promise<T> {
  const opening = new Opening(source, options, 'none');
  try {
    const file = await opening.folder.main;
    const session = await Session.create();
    const opened = await opening.open(session);
    await checkBytes(session, file);
    options.signal?.throwIfAborted();
    const { functions, documents } = await session.describe(opened);
    // Writing a file cannot stop to fetch one.
    for (const name of documents) await session.document(name);
    return await work(session, functions);
  } finally {
    opening.abandon();
  }
}
