// The way to one session inside the compiler, which is C++ built to WebAssembly, on this thread or in a Worker.
import type { FileBytes } from '../io/sources.js';
import type { Message, Reply, RequestKind } from './messages.js';

export const DISPOSED = 'The model was disposed.';

export interface Port {
  readonly isClosed: boolean;
  /** The sources whose bytes it reads from the caller's own arrays, if its compiler is on another thread. */
  readonly lent?: readonly number[];
  /** Finds a file in the model's folder. */
  findFile: ((name: string) => Promise<FileBytes | undefined>) | undefined;
  /** Hears of the first plan's shaders while that is made, if the compiler is on another thread. */
  onShader?: ((text: string) => void) | undefined;

  /** The port may take the bytes for itself, unless they are borrowed. */
  add(file: FileBytes): Message<'File'> | Promise<Message<'File'>>;
  /** Ends a load: it frees the pages in memory and copies what is borrowed, or lets go of the files altogether. */
  settle(needsFiles: boolean): void | Promise<void>;
  /** Starts the session again from its files, as it was before its first `Aim`. Requests that are under way reject. */
  restart(): Promise<void>;
  /** Without `lent`, they hold only while `use` has the reply that names it. */
  bytesOf(weight: Message<'Weight'>): Uint8Array;
  /** Fetches the `cpu` device, unless it is there. */
  openCpu(threads: number | undefined): Promise<Message<'Cpu'>>;

  /** Answers once the files and the bytes that it needs have come. A fault rejects. */
  send<Kind extends RequestKind>(kind: Kind, request: Message<Kind>): Promise<Reply<Kind>>;
  /** Gives what `use` makes of the reply, whose bytes may hold only until `use` returns. */
  send<Kind extends RequestKind, T>(kind: Kind, request: Message<Kind>, use: (reply: Reply<Kind>) => T): Promise<T>;
  /** A request that has not been answered rejects. */
  close(): void;
}
