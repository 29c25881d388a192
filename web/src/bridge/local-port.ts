// Carries messages to the compiler on this thread. src/hosts/wasm/exports.cpp is the other end.
import { present, WeftError } from '../base/errors.js';
import { isAbortable, once, shouldYield, yieldThread } from '../base/waiting.js';
import { kernelsName, Machine } from '../drivers/cpu/machine.js';
import { Pieces, type Bytes } from '../io/pieces.js';
import type { FileBytes } from '../io/sources.js';
import type { Supplier } from '../io/supplier.js';
import { decode, encode, type Encoded, type Incoming, type Message, type Reply, type RequestKind } from './messages.js';
import { DISPOSED, type Port } from './port.js';
import { replies } from './schema.js';

/** For how long a loop keeps the thread before it lets other tasks run. */
const LOOP_SLICE_MS = 50;

interface Exports extends WebAssembly.Exports {
  memory: WebAssembly.Memory;
  _initialize: () => void;
  allocate: (size: number) => number;
  release: (address: number) => void;
  open_session: () => number;
  close_session: (session: number) => void;
  await_part: () => never;
  exchange: (session: number, words: number, count: number) => number;
}

/** JavaScript promise integration, with which WebAssembly can wait for a promise. Some engines lack it. */
const { promising, Suspending } = WebAssembly as {
  promising?: (run: Exports['exchange']) => (...args: Parameters<Exports['exchange']>) => Promise<number>;
  Suspending?: new (wait: () => Promise<unknown>) => () => void;
};

/** What the module's imports work on while it answers one request. */
interface Exchange {
  port: LocalPort;
  attachments: readonly Uint8Array[];
  maySuspend: boolean;
  /** Set by the first iteration of a loop. */
  pauseAt?: number;
}

/** The one instance of the module, which all ports share. */
class Core {
  exports!: Exports;
  exchange: Exchange | undefined;
  /** That of the session which is at work. */
  machine: Machine | undefined;
  /** The part that the last request came to, and lacked. */
  lacked: string | undefined;
  /** The module's `exchange`, in the form that may be suspended. */
  suspendable: ReturnType<NonNullable<typeof promising>> | undefined;
  /** Set while the module is suspended, or work waits for that to end. */
  #last: Promise<unknown> | undefined;

  async instantiate(module: WebAssembly.Module): Promise<this> {
    this.exports = (await WebAssembly.instantiate(module, this.#imports(module))).exports as Exports;
    this.exports._initialize();
    this.suspendable = promising?.(this.exports.exchange);
    return this;
  }

  /** The module has one stack, so work enters it in order. It starts at once unless earlier work is suspended. */
  inOrder<T>(work: () => T | Promise<T>): T | Promise<T> {
    const result = this.#last ? this.#last.then(work) : work();
    if (!(result instanceof Promise)) return result;
    const end = (): void => {
      if (this.#last === last) this.#last = undefined;
    };
    const last = (this.#last = result.then(end, end));
    return result;
  }

  // Addresses come back as signed integers.
  memory(address: number, size: number): Uint8Array {
    return new Uint8Array(this.exports.memory.buffer, address >>> 0, size >>> 0);
  }

  #imports(module: WebAssembly.Module): WebAssembly.Imports {
    const imports: WebAssembly.Imports = {};
    const machine = (): Machine => present(this.machine);
    const exchange = (): Exchange => present(this.exchange);
    const placeholder = (part: string) => (): never => {
      this.lacked = part;
      return this.exports.await_part();
    };
    // The C library asks for a few system calls, none of which has anything to do here.
    for (const { module: space, name } of WebAssembly.Module.imports(module))
      (imports[space] ??= {})[name] = space === 'part' ? placeholder(name) : () => 0;
    const resumes = async (): Promise<boolean> => {
      await yieldThread();
      return !exchange().port.isClosed;
    };
    imports.host = {
      read_attachment: (position: number, address: number, size: number): void => {
        this.memory(address, size).set(present(exchange().attachments[position]));
      },
      has_bytes: (source: number, start: number, end: number): boolean => {
        const file = exchange().port.files[source];
        return !(file instanceof Pieces) || file.has(start, end);
      },
      read_source: (source: number, offset: number, address: number, size: number): void => {
        const [file, out] = [present(exchange().port.files[source]), this.memory(address, size)];
        if (file instanceof Pieces) file.copyTo(out, offset);
        else out.set(file.subarray(offset, offset + out.length));
      },
      write_file: (address: number, size: number): void => {
        exchange().port.written.push(this.memory(address, size).slice());
      },
      offer_shader: (address: number, size: number): void => {
        exchange().port.offerShader?.(new TextDecoder().decode(this.memory(address, size)));
      },
      should_pause: (): boolean => performance.now() > (exchange().pauseAt ??= performance.now() + LOOP_SLICE_MS),
      should_yield: (): boolean => exchange().maySuspend && shouldYield(),
      yield: Suspending ? new Suspending(resumes) : () => true,
    };
    imports.Math = Math as unknown as WebAssembly.ModuleImports;
    imports.cpu = {
      allocate: (size: number): number => machine().heap.allocate(size >>> 0),
      release: (address: number): void => {
        machine().heap.release(address >>> 0);
      },
      write: (to: number, from: number, size: number): void => {
        machine().bytes(to, size).set(this.memory(from, size));
      },
      read: (from: number, to: number, size: number): void => {
        this.memory(to, size).set(machine().bytes(from, size));
      },
      run: (program: number, tensors: number, threads: number): void => {
        machine().run(program, tensors, threads);
      },
    };
    return imports;
  }
}

class ReplyReader implements Incoming {
  readonly lends: boolean;
  readonly #words: Float64Array;
  #at = 0;

  constructor(memory: ArrayBuffer, address: number, lends: boolean) {
    this.lends = lends;
    this.#words = new Float64Array(memory, address >>> 0);
  }

  word(): number {
    return present(this.#words[this.#at++]);
  }

  view(): Uint8Array {
    return new Uint8Array(this.#words.buffer, this.word(), this.word());
  }
}

const started = new Map<string, Promise<unknown>>();

export class LocalPort implements Port {
  /** They stay here, and the module reads the parts that it needs. */
  readonly files: Bytes[] = [];
  findFile: Port['findFile'];
  /** It is called from inside the module. */
  offerShader: Port['onShader'];
  /** The pieces of the file that `Store` made. */
  readonly written: Uint8Array<ArrayBuffer>[] = [];
  readonly #core: Core;
  readonly #supplier: Supplier;
  readonly #borrowed = new Set<Bytes>();
  /** The requests that have opened the model, in the order of their answers. */
  readonly #opening = new Map<Encoded, RequestKind>();
  #machine: Machine | undefined;
  #session: number;
  #restarts = 0;

  static async open(supplier: Supplier): Promise<LocalPort> {
    const core = await once(started, 'main', async () => new Core().instantiate(await supplier.module('main')));
    return new LocalPort(core as Core, supplier);
  }

  private constructor(core: Core, supplier: Supplier) {
    this.#core = core;
    this.#supplier = supplier;
    this.#session = core.exports.open_session();
  }

  get isClosed(): boolean {
    return this.#session === 0;
  }

  close(): void {
    this.#replaceSession(0);
    this.files.length = 0;
  }

  async restart(): Promise<void> {
    this.#checkOpen();
    this.#restarts++;
    this.#replaceSession(this.#core.exports.open_session());
    for (const [request, kind] of this.#opening) await this.sendEncoded(kind, request);
  }

  add({ name, bytes, size, borrowed }: FileBytes): Message<'File'> {
    if (borrowed && bytes instanceof Uint8Array) this.#borrowed.add(bytes);
    return { source: this.files.push(bytes) - 1, name, size };
  }

  settle(needsFiles: boolean): void {
    this.findFile = undefined;
    this.#trim(true);
    if (!needsFiles) this.files.length = 0;
    this.files.forEach((bytes, i) => {
      if (this.#borrowed.has(bytes)) this.files[i] = bytes.subarray(0, bytes.length).slice();
    });
    this.#borrowed.clear();
  }

  bytesOf(weight: Message<'Weight'>): Uint8Array {
    if (weight.kind === 'Packed') return weight.bytes;
    return present(this.files[weight.source]).subarray(weight.offset, weight.offset + weight.size);
  }

  async openCpu(threads: number | undefined): Promise<Message<'Cpu'>> {
    const name = kernelsName(threads);
    const opening = once(started, name, () => Machine.open(this.#supplier, name)) as Promise<Machine>;
    [this.#machine] = await Promise.all([opening, this.#join('cpu')]);
    return this.#machine.settings(threads);
  }

  send<Kind extends RequestKind>(kind: Kind, request: Message<Kind>): Promise<Reply<Kind>>;
  send<Kind extends RequestKind, T>(kind: Kind, request: Message<Kind>, use: (reply: Reply<Kind>) => T): Promise<T>;
  async send(kind: RequestKind, request: never, use?: (reply: never) => unknown): Promise<unknown> {
    return this.sendEncoded(kind, encode(kind, request), use);
  }

  async sendEncoded(kind: RequestKind, request: Encoded, use?: (reply: never) => unknown): Promise<unknown> {
    const read = (address: number): { reply: unknown } | Message<'AwaitsBytes' | 'AwaitsFile'> | { part: string } => {
      this.#checkOpen();
      const reader = new ReplyReader(this.#core.exports.memory.buffer, address, use !== undefined);
      const outcome = decode('Outcome', reader);
      if (outcome.kind === 'Fault') throw new WeftError(outcome.code, outcome.message);
      if (outcome.kind === 'AwaitsBytes' || outcome.kind === 'AwaitsFile') return outcome;
      if (outcome.kind === 'AwaitsPart') return { part: present(this.#core.lacked) };
      const reply = decode(replies[kind], reader);
      if (kind === 'Open' || kind === 'Attach' || kind === 'Describe') this.#opening.set(request, kind);
      return { reply: use ? use(reply as never) : reply };
    };
    const restarts = this.#restarts;
    for (const fetched = new Set<string>(); ;) {
      const answering = this.#core.inOrder(() => {
        if (restarts !== this.#restarts) throw new WeftError('device', 'The model has left this device.');
        const address = this.#exchange(request);
        return typeof address === 'number' ? read(address) : address.then(read);
      });
      const answer = answering instanceof Promise ? await answering : answering;
      if (shouldYield()) await yieldThread();
      if ('reply' in answer) return answer.reply;
      if ('end' in answer) {
        const reaching = (this.files[answer.source] as Pieces | undefined)?.reach(answer.start, answer.end);
        this.#trim();
        await reaching;
      } else if ('name' in answer) {
        const found = await this.findFile?.(answer.name);
        await this.send('Attach', { name: answer.name, file: found && this.add(found) });
      } else {
        if (fetched.has(answer.part))
          throw new WeftError('internal', `internal error: ${answer.part} lacks a function`);
        fetched.add(answer.part);
        await this.#join(answer.part);
      }
    }
  }

  #replaceSession(next: number): void {
    const session = this.#session;
    void this.#core.inOrder(() => {
      this.#core.machine = this.#machine;
      this.#core.exports.close_session(session);
    });
    this.#session = next;
  }

  /** A part puts its functions in the main module's table, in place of the placeholders. */
  #join(part: string): Promise<unknown> {
    return once(started, part, async () =>
      WebAssembly.instantiate(await this.#supplier.module(part), { primary: this.#core.exports }),
    );
  }

  #trim(all = false): void {
    for (const file of this.files) if (file instanceof Pieces) file.trim(all);
  }

  #checkOpen(): void {
    if (this.isClosed) throw new WeftError('invalid-input', DISPOSED);
  }

  /** Gives the address of the reply. */
  #exchange({ words, attachments }: Encoded): number | Promise<number> {
    this.#checkOpen();
    const core = this.#core;
    const { exports } = core;
    const address = exports.allocate(8 * words.length);
    if (address === 0) throw new WeftError('device', 'out of memory');
    new Float64Array(exports.memory.buffer, address >>> 0, words.length).set(words);
    const suspendable = isAbortable() ? core.suspendable : undefined;
    core.machine = this.#machine;
    core.exchange = { port: this, attachments, maySuspend: suspendable !== undefined };
    const end = (): void => {
      core.exchange = undefined;
      exports.release(address);
    };
    if (suspendable) return suspendable(this.#session, address, words.length).finally(end);
    try {
      return exports.exchange(this.#session, address, words.length);
    } finally {
      end();
    }
  }
}
