// Carries messages to the compiler in a Worker, which all such ports share, so that its work never holds up a page.
import { proxy, transfer, wrap, type Remote } from 'comlink';
import { present, WeftError } from '../base/errors.js';
import { ownFiles } from '../io/package.js';
import { Pieces } from '../io/pieces.js';
import type { FileBytes } from '../io/sources.js';
import { startWorker } from '../io/supplier.js';
import { Loan, type Part } from './loan.js';
import { encode, type Message, type Reply, type RequestKind } from './messages.js';
import { DISPOSED, type Port } from './port.js';
import type { ServedPort, service } from './served-port.js';
import { keepErrorCodes, type PageSide } from './threads.js';

type Opener = Remote<Omit<typeof service, 'ports'>> & { ports: Record<number, Remote<ServedPort>> };

let opener: Promise<{ remote: Opener } | undefined> | undefined;

/** Nothing off a window's main thread, or where no Worker can start. */
export function compilerWorker(): Promise<{ remote: Opener } | undefined> {
  return (opener ??= new Promise<{ remote: Opener } | undefined>((resolve, reject) => {
    if (!('document' in globalThis)) throw new Error();
    keepErrorCodes();
    const worker = startWorker(ownFiles);
    worker.onerror = (event) => {
      event.preventDefault();
      reject(new Error());
    };
    const remote = wrap(worker) as unknown as Opener;
    void remote.isThere().then(() => {
      resolve({ remote });
    });
  }).catch(() => undefined));
}

const isWhole = (bytes: Uint8Array): boolean => bytes.length === bytes.buffer.byteLength;

export class RemotePort implements Port {
  isClosed = false;
  findFile: Port['findFile'];
  onShader: Port['onShader'];
  #served!: Remote<ServedPort>;
  #close!: () => Promise<void>;
  readonly #mirrored = new Map<number, Pieces>();
  /** By key, and by source. */
  readonly #loans = new Map<number, Loan>();
  readonly #lent = new Map<number, Loan>();
  readonly #waiting = new Set<(error: WeftError) => void>();
  #keys = 0;

  static async open(): Promise<RemotePort | undefined> {
    const worker = await compilerWorker();
    if (!worker) return undefined;
    const port = new RemotePort();
    const page: PageSide = {
      module: (name) => ownFiles.module(name),
      find: async (name) => {
        const file = await port.findFile?.(name);
        return file && port.#give(file);
      },
      arrival: async (key, end) => {
        const pieces = present(port.#mirrored.get(key));
        await pieces.arrival(end);
        return pieces.length;
      },
      offerShader: (text) => port.onShader?.(text),
      read: (key, start, end) => port.#read(key, start, end),
    };
    const id = await worker.remote.open(proxy(page), ownFiles.workerUrl());
    port.#served = present(worker.remote.ports[id]);
    port.#close = () => worker.remote.close(id);
    return port;
  }

  get lent(): number[] {
    return [...this.#lent.keys()];
  }

  async add(file: FileBytes): Promise<Message<'File'>> {
    const key = await this.#give(file);
    const added = await this.#ask((served) => served.add(key));
    const loan = this.#loans.get(key);
    if (loan) this.#lent.set(added.source, loan);
    return added;
  }

  async settle(needsFiles: boolean): Promise<void> {
    this.findFile = undefined;
    for (const loan of this.#loans.values()) if (needsFiles) await loan.finish();
    this.#endLoans();
    for (const pieces of this.#mirrored.values()) pieces.trim(true);
    if (!needsFiles) this.#mirrored.clear();
    this.#ask((served) => served.settle(needsFiles)).catch(() => undefined);
  }

  restart(): Promise<void> {
    return this.#ask((served) => served.restart());
  }

  bytesOf(weight: Message<'Weight'>): Uint8Array {
    if (weight.kind === 'Packed') return weight.bytes;
    return present(this.#lent.get(weight.source)).view(weight.offset, weight.offset + weight.size);
  }

  openCpu(threads: number | undefined): Promise<Message<'Cpu'>> {
    return this.#ask((served) => served.openCpu(threads));
  }

  send<Kind extends RequestKind>(kind: Kind, request: Message<Kind>): Promise<Reply<Kind>>;
  send<Kind extends RequestKind, T>(kind: Kind, request: Message<Kind>, use: (reply: Reply<Kind>) => T): Promise<T>;
  async send(kind: RequestKind, request: never, use?: (reply: never) => unknown): Promise<unknown> {
    const { words, attachments } = encode(kind, request);
    // A view would take all of its buffer along.
    const encoded = { words, attachments: attachments.map((bytes) => (isWhole(bytes) ? bytes : bytes.slice())) };
    for (const loan of this.#loans.values()) {
      if (kind === 'PackWeights') loan.pause();
      else void loan.resume();
    }
    const reply = await this.#ask((served) => served.send(kind, encoded));
    return use ? use(reply as never) : reply;
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.#mirrored.clear();
    this.#endLoans();
    for (const reject of this.#waiting) reject(new WeftError('invalid-input', DISPOSED));
    void this.#close();
  }

  #ask<T>(call: (served: Remote<ServedPort>) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.isClosed) throw new WeftError('invalid-input', DISPOSED);
      this.#waiting.add(reject);
      void call(this.#served)
        .then(resolve, reject)
        .finally(() => this.#waiting.delete(reject));
    });
  }

  #endLoans(): void {
    for (const loan of this.#loans.values()) loan.pause();
    this.#loans.clear();
    this.#lent.clear();
  }

  async #give({ name, size, bytes, borrowed }: FileBytes): Promise<number> {
    const key = this.#keys++;
    const give = (parts: Part[] | undefined, ...buffers: ArrayBuffer[]): Promise<void> =>
      this.#ask((served) => served.give(key, name, size, parts && transfer(parts, buffers)));
    const held = bytes instanceof Pieces ? bytes.held() : [bytes as Uint8Array];
    if (!held && bytes instanceof Pieces) {
      this.#mirrored.set(key, bytes);
      await give(undefined);
    } else if (borrowed && !(bytes instanceof Pieces)) {
      const loan = new Loan(bytes as Uint8Array, give);
      this.#loans.set(key, loan);
      await loan.begin();
    } else {
      let start = 0;
      for (const each of held?.length ? held : [new Uint8Array()]) {
        const part = {
          start,
          size: each.length,
          bytes: !borrowed && isWhole(each) && each.length > 0 ? each : each.slice(),
        };
        start += part.size;
        await give([part], part.bytes.buffer as ArrayBuffer);
      }
    }
    return key;
  }

  async #read(key: number, start: number, end: number): Promise<ArrayBuffer> {
    const [pieces, bytes] = [this.#mirrored.get(key), new Uint8Array(end - start)];
    const reaching = pieces?.reach(start, end);
    pieces?.trim(true);
    await reaching;
    if (pieces) pieces.copyTo(bytes, start);
    else bytes.set(present(this.#loans.get(key)).view(start, end));
    return transfer(bytes.buffer, [bytes.buffer]);
  }
}
