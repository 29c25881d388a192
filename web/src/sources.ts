// Gets a file's bytes from a URL, a Blob or memory.
import { bytesOf } from './dtype.js';
import { messageOf, refuse, WeftError } from './errors.js';

export type Source = string | URL | Blob | ArrayBuffer | ArrayBufferView;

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
}

/** @internal */
export interface FileBytes {
  name: string;
  bytes: Uint8Array;
  url?: URL;
  /** The bytes are the caller's, who may change them. */
  borrowed?: boolean;
}

async function readBody(response: Response, name: string, onProgress: Transfer['onProgress']): Promise<Uint8Array> {
  if (!onProgress || !response.body) return new Uint8Array(await response.arrayBuffer());
  // The stated length is of the compressed bytes, if they are compressed.
  const stated = response.headers.has('content-encoding') ? 0 : Number(response.headers.get('content-length'));
  let loaded = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      loaded += chunk.length;
      onProgress(loaded <= stated ? { name, loaded, total: stated } : { name, loaded });
      controller.enqueue(chunk);
    },
  });
  return new Uint8Array(await new Response(response.body.pipeThrough(counter)).arrayBuffer());
}

async function download(address: string | URL, { signal, onProgress }: Transfer): Promise<FileBytes> {
  const name = String(address).replace(/^(data:).*|[?#].*/s, '$1');
  const explain =
    (what: string) =>
    (cause: unknown): never => {
      signal?.throwIfAborted();
      throw new WeftError('io', `${name} ${what}: ${messageOf(cause)}`, { cause });
    };
  const request = Promise.resolve().then(() => new Request(address, { signal }));
  const response = await request.then(fetch).catch(explain('could not be fetched'));
  if (!response.ok) {
    const page = response.headers.get('content-type')?.includes('html') ? ' with an HTML error page' : '';
    throw new WeftError(
      'io',
      `${name} could not be fetched: the server answered ${String(response.status)}${page}. Check the address.`,
    );
  }
  const bytes = await readBody(response, name, onProgress).catch(
    explain('is truncated, because its download broke off'),
  );
  return { name, bytes, url: new URL((await request).url) };
}

/** @internal `name` is for a source that has none of its own. */
export async function readSource(source: Source, name: string, transfer: Transfer): Promise<FileBytes> {
  if (typeof source === 'string' || source instanceof URL) return download(source, transfer);
  if (source instanceof Blob) {
    return { name: source instanceof File ? source.name : name, bytes: new Uint8Array(await source.arrayBuffer()) };
  }
  if (ArrayBuffer.isView(source)) return { name, bytes: bytesOf(source), borrowed: true };
  if (typeof (source as Partial<ArrayBuffer> | null)?.byteLength === 'number')
    return { name, bytes: new Uint8Array(source), borrowed: true };
  refuse(`${name} must be given as a URL, a Blob or bytes.`);
}
