// The Worker's end of a RemotePort.
import { transfer } from 'comlink';
import { present } from '../base/errors.js';
import { PAGE_BYTES, Pieces } from '../io/pieces.js';
import type { FileBytes } from '../io/sources.js';
import type { Part } from './loan.js';
import { LocalPort } from './local-port.js';
import type { Encoded, Message, Reply, RequestKind } from './messages.js';
import type { PageSide } from './threads.js';

/** The page uploads one reply while the next is packed. */
const MOST_REPLY_BYTES = 1 << 23;

/** A file that stays with the page, which may still be downloading it. */
class Mirror extends Pieces {
  readonly #page: PageSide;
  readonly #key: number;

  constructor(name: string, page: PageSide, key: number) {
    super(name);
    [this.#page, this.#key] = [page, key];
  }

  override async arrival(end: number): Promise<void> {
    const arrived = end > this.length ? await this.#page.arrival(this.#key, end) : 0;
    while (this.length < arrived) {
      const [first, last] = [this.length, Math.min(this.length + PAGE_BYTES, arrived)];
      this.push({ size: last - first, arrayBuffer: () => this.#page.read(this.#key, first, last) });
    }
  }
}

function buffersIn(value: unknown, found: ArrayBuffer[] = []): ArrayBuffer[] {
  if (value instanceof Uint8Array) found.push(value.buffer as ArrayBuffer);
  else if (typeof value === 'object' && value) for (const each of Object.values(value)) buffersIn(each, found);
  return found;
}

export class ServedPort {
  readonly #port: LocalPort;
  readonly #page: PageSide;
  readonly #given = new Map<number, FileBytes>();

  constructor(port: LocalPort, page: PageSide) {
    this.#port = port;
    this.#page = page;
    port.findFile = async (name) => this.#given.get((await page.find(name)) ?? -1);
    port.offerShader = (text) => {
      page.offerShader(text);
    };
  }

  /** A file's parts come in turn, and those without bytes again later. With none at all, it is read from the page. */
  give(key: number, name: string, size: number, parts?: Part[]): void {
    const pieces = (this.#given.get(key)?.bytes ??
      (parts ? new Pieces(name) : new Mirror(name, this.#page, key))) as Pieces;
    this.#given.set(key, { name, size, bytes: pieces });
    for (const { start, size, bytes } of parts ?? []) {
      if (bytes && start < pieces.length) pieces.keep(start, bytes);
      else pieces.push(bytes ?? { size, arrayBuffer: () => this.#page.read(key, start, start + size) });
    }
  }

  add(key: number): Message<'File'> {
    return this.#port.add(present(this.#given.get(key)));
  }

  settle(needsFiles: boolean): void {
    this.#given.clear();
    this.#port.settle(needsFiles);
  }

  restart(): Promise<void> {
    return this.#port.restart();
  }

  openCpu(threads: number | undefined): Promise<Message<'Cpu'>> {
    return this.#port.openCpu(threads);
  }

  async send(kind: RequestKind, request: Encoded): Promise<object> {
    const reply = (await this.#port.sendEncoded(
      kind,
      request,
      kind === 'PackWeights' ? this.#copied : undefined,
    )) as object;
    if (kind === 'Plan') this.#port.offerShader = undefined;
    return transfer(reply, buffersIn(reply));
  }

  close(): void {
    this.#given.clear();
    this.#port.close();
  }

  readonly #copied = ({ weights }: Reply<'PackWeights'>): Reply<'PackWeights'> => {
    const some: Message<'Weight'>[] = [];
    let total = 0;
    for (const weight of weights) {
      const bytes = weight.kind === 'InFile' && weight.isLent ? undefined : this.#port.bytesOf(weight).slice();
      some.push(bytes ? { kind: 'Packed', bytes } : weight);
      if ((total += bytes?.length ?? 0) >= MOST_REPLY_BYTES) break;
    }
    return { weights: some };
  };
}

const ports: Record<number, ServedPort> = {};
let opened = 0;

/** All ports answer through the Worker's own channel. Chromium moves a buffer there, and copies it through any other. */
export const service = {
  ports,
  isThere: (): boolean => true,
  async open(page: PageSide, workerUrl: string): Promise<number> {
    const port = await LocalPort.open({ module: (name) => page.module(name), workerUrl: () => workerUrl });
    ports[++opened] = new ServedPort(port, page);
    return opened;
  },
  close(id: number): void {
    ports[id]?.close();
    Reflect.deleteProperty(ports, id);
  },
};
