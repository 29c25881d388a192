// Brings a file from a server or from the cache, piece by piece.
import { discard } from '../base/discard.js';
import { messageOf, WeftError } from '../base/errors.js';
import { nextTask, sleep } from '../base/waiting.js';
import { CacheEntry } from './cache.js';
import { PAGE_BYTES, Pieces } from './pieces.js';

export interface Progress {
  /** The file that is being downloaded. */
  name: string;
  loaded: number;
  /** Absent where the server does not say. */
  total?: number;
}

export interface Transfer {
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** Keeps the files between visits. */
  cache?: boolean;
  /** For the requests to the model's own origin. */
  headers?: HeadersInit;
}

/** For how long a server may take to say whether a file in the cache is still current. */
const PATIENCE_MS = 5000;
/** In a row, with no byte gained. */
const MOST_RETRIES = 3;

function versionOf({ headers }: Response): string {
  const tag = headers.get('etag')?.replace(/^W\//, '');
  const date = headers.get('last-modified');
  const length = headers.get('content-range')?.split('/')[1] ?? headers.get('content-length');
  return tag ?? (date ? `${date} ${headers.has('content-encoding') ? '' : String(length)}` : '');
}

/** A single-page app's server answers any path with its page. A bucket forbids what it lacks. */
const showsAbsence = ({ ok, status, headers }: Response): boolean =>
  ok ? (headers.get('content-type')?.includes('html') ?? false) : [403, 404, 410].includes(status);

/** A redirect takes every header but Authorization along to any origin, so it is followed by hand. */
async function fetchWithin(url: URL, own: Headers, init: RequestInit, range?: string, hops = 0): Promise<Response> {
  const isGuarded = [...own.keys()].some((name) => name !== 'authorization');
  const headers = new Headers(own);
  if (range) headers.set('range', range);
  const response = await fetch(url, { ...init, headers, redirect: isGuarded ? 'manual' : 'follow' });
  if (response.type === 'opaqueredirect')
    throw new Error('it redirects, and a browser would send the headers along to any origin. Give the final address');
  const location = isGuarded && Math.floor(response.status / 100) === 3 && response.headers.get('location');
  if (!location || hops === 20) return response;
  await response.body?.cancel();
  const next = new URL(location, url);
  return fetchWithin(next, next.origin === url.origin ? own : new Headers(), init, range, hops + 1);
}

/** @internal */
export class Download {
  readonly pieces: Pieces;
  /** As far as the server says. */
  total = 0;
  /** Whether the pieces leave memory as they come. */
  isPaged = false;
  readonly #name: string;
  readonly #transfer: Transfer;
  readonly #stop = new AbortController();
  #url: URL | undefined;
  #entry: CacheEntry | undefined;
  /** Where the bytes start that are in no page yet. */
  #paged = 0;

  constructor(name: string, transfer: Transfer) {
    this.#name = name;
    this.#transfer = transfer;
    this.pieces = new Pieces(name);
    const stop = (this.pieces.cancel = (): void => {
      transfer.signal?.removeEventListener('abort', stop);
      this.#stop.abort();
    });
    transfer.signal?.throwIfAborted();
    transfer.signal?.addEventListener('abort', stop);
  }

  /** Resolves once the body has begun, or with false if a file that `isOptional` is not there. */
  async start(from: URL | Response, isOptional: boolean): Promise<boolean> {
    try {
      const response = from instanceof URL ? await this.#ask(from) : from;
      const isMissing = response ? isOptional && showsAbsence(response) : this.#entry?.record?.isMissing === true;
      if (response && !isMissing) this.#check(response);
      if (!response && isMissing && !isOptional) throw new Error('the server cannot be reached');
      const version = response ? versionOf(response) : '';
      if (response && response.status !== 206)
        await this.#entry?.restart(isMissing ? { version: '', isMissing, bytes: 0 } : { version });
      for (const page of this.#entry?.pages ?? []) this.pieces.push(page);
      this.#paged = this.pieces.length;
      this.pieces.finished = (isMissing ? Promise.resolve() : this.#receive(response, version)).finally(
        this.pieces.cancel,
      );
      this.pieces.finished.catch(() => undefined);
      return !isMissing;
    } catch (cause) {
      this.pieces.cancel();
      throw this.#explained('could not be fetched', cause);
    }
  }

  #explained(what: string, cause: unknown): unknown {
    const { signal } = this.#transfer;
    return signal?.aborted
      ? signal.reason
      : new WeftError('io', `${this.#name} ${what}: ${messageOf(cause)}`, { cause });
  }

  #check({ ok, status, headers }: Response): void {
    const page = headers.get('content-type')?.includes('html') ? ' with an HTML error page' : '';
    if (!ok) throw new Error(`the server answered ${String(status)}${page}. Check the address.`);
  }

  #fetch(url: URL, init: RequestInit = {}, from = 0): Promise<Response> {
    // The browser's own cache would hold a second copy, or give a stale one.
    const mode = this.#entry || from > 0 ? 'no-store' : 'default';
    const range = from > 0 ? `bytes=${String(from)}-` : undefined;
    return fetchWithin(
      url,
      new Headers(this.#transfer.headers),
      { cache: mode, signal: this.#stop.signal, ...init },
      range,
    );
  }

  /** Gives nothing if the cache has the answer. */
  async #ask(url: URL): Promise<Response | undefined> {
    this.#url = url;
    const entry = (this.#entry = this.#transfer.cache ? await CacheEntry.open(url) : undefined);
    const version = entry?.record?.version;
    if (!entry?.isComplete) return (version && (await this.#rest(url, entry.bytes, version))) || this.#fetch(url);
    const isCurrent = (answer: Response | undefined): boolean =>
      !answer ||
      answer.status >= 500 ||
      answer.status === 429 ||
      (entry.record?.isMissing ? showsAbsence(answer) : answer.ok && version !== '' && versionOf(answer) === version);
    const signal = AbortSignal.any([this.#stop.signal, AbortSignal.timeout(PATIENCE_MS)]);
    const head = await this.#fetch(url, { method: 'HEAD', signal }).catch((error: unknown) => error);
    // A server may answer no HEAD at all, which looks as if there were no network.
    const isSilent = !(head instanceof Response) && signal.aborted;
    this.#stop.signal.throwIfAborted();
    if (isSilent || (head instanceof Response && head.ok && isCurrent(head))) return undefined;
    const response = await this.#fetch(url).catch(() => undefined);
    this.#stop.signal.throwIfAborted();
    if (!isCurrent(response)) return response;
    await response?.body?.cancel();
    return undefined;
  }

  /** The bytes from an offset on, if the server gives just those, of the same content. */
  async #rest(url: URL, offset: number, version: string): Promise<Response | undefined> {
    if (offset === 0) return undefined;
    const response = await this.#fetch(url, {}, offset);
    const range = response.headers.get('content-range') ?? `bytes ${String(offset)}-`;
    // Across origins the whole length may be hidden, but it follows from the rest's.
    const length = offset + Number(response.headers.get('content-length'));
    const isSame = [versionOf(response), `${String(response.headers.get('last-modified'))} ${String(length)}`].includes(
      version,
    );
    if (response.status === 206 && range.startsWith(`bytes ${String(offset)}-`) && isSame) return response;
    await response.body?.cancel();
    return undefined;
  }

  async #receive(first: Response | undefined, given: string): Promise<void> {
    const { pieces } = this;
    const version = this.#entry?.record?.version ?? given;
    // The stated length is of the compressed bytes, if they are compressed.
    const isEncoded = first?.headers.has('content-encoding');
    const stated = first ? (isEncoded ? null : first.headers.get('content-length')) : 0;
    this.total = stated === null ? 0 : pieces.length + Number(stated);
    if (pieces.length > 0) this.#report();
    if (!first) return;
    const isFromNetwork = this.#url !== undefined && first.type !== 'default';
    for (let reader = first.body?.getReader(), retries = 0; reader;) {
      let chunk: Uint8Array | undefined;
      try {
        chunk = (await reader.read()).value;
        this.#stop.signal.throwIfAborted();
      } catch (cause) {
        void reader.cancel().catch(() => undefined);
        let rest: Response | undefined | null = null;
        while (
          rest === null &&
          this.#url &&
          version &&
          !isEncoded &&
          !this.#stop.signal.aborted &&
          retries < MOST_RETRIES
        ) {
          await sleep(250 * 4 ** retries++);
          rest = await this.#rest(this.#url, pieces.length, version).catch(() => null);
        }
        if (!rest) throw this.#explained('is truncated, because its download broke off', cause);
        reader = rest.body?.getReader();
        continue;
      }
      if (!chunk) break;
      retries = 0;
      pieces.push(chunk);
      this.#report();
      // Reads of what has already come never end the task.
      if (pieces.length - this.#paged >= PAGE_BYTES) await Promise.all([this.#store(isFromNetwork), nextTask()]);
    }
    if (pieces.length > this.#paged) await this.#store(isFromNetwork);
    await this.#entry?.finish();
  }

  #report(): void {
    const [name, loaded, { total }] = [this.#name, this.pieces.length, this];
    this.#transfer.onProgress?.(loaded <= total ? { name, loaded, total } : { name, loaded });
  }

  async #store(isFromNetwork: boolean): Promise<void> {
    const { pieces } = this;
    const start = this.#paged;
    this.#paged = pieces.length;
    if (!this.#entry && !this.isPaged) return;
    // Joining the page and storing it each copy it into new memory, so each has a task of its own.
    await nextTask();
    const bytes = pieces.subarray(start, pieces.length) as Uint8Array<ArrayBuffer>;
    await nextTask();
    const page = await this.#entry?.add(bytes);
    if (!this.isPaged) return;
    const chunks = pieces.pageOut(start, page ?? new Blob([bytes]));
    // A response that a script has made may give out buffers that it goes on using.
    if (isFromNetwork) discard([bytes, ...chunks]);
  }
}
