// A file in pieces: one that is too long for an array, that is still arriving, or that lies outside memory.
import { discard } from '../base/discard.js';
import { present, WeftError } from '../base/errors.js';
import { nextTask } from '../base/waiting.js';

/** Longer files stay in pieces. Joining them would hold each byte twice. */
export const MAX_JOINED_BYTES = 1 << 28;
/** Of a piece that can leave memory. */
export const PAGE_BYTES = 1 << 23;

/** What Weft asks of a file's bytes. A Uint8Array will do. */
export interface Bytes {
  readonly length: number;
  subarray(start: number, end: number): Uint8Array;
}

/** Bytes outside memory. A Blob will do. */
export interface Page {
  readonly size: number;
  /** A new one each time. */
  arrayBuffer(): Promise<ArrayBuffer>;
}

interface Piece {
  start: number;
  end: number;
  bytes?: Uint8Array | undefined;
  page?: Page | undefined;
  /** It has been asked for since the last `trim`. */
  isUsed?: boolean;
}

interface Wait {
  start: number;
  end: number;
  wake?: () => void;
}

export class Pieces implements Bytes {
  /** So far. */
  length = 0;
  /** Rejects if the download breaks off. */
  finished: Promise<unknown> = Promise.resolve();
  cancel: () => void = () => undefined;
  readonly #name: string;
  readonly #pieces: Piece[] = [];
  readonly #waits = new Set<Wait>();
  #isSettled = false;

  constructor(name: string) {
    this.#name = name;
  }

  push(more: Uint8Array | Page): void {
    const start = this.length;
    if (more instanceof Uint8Array) this.#pieces.push({ start, end: (this.length += more.length), bytes: more });
    else this.#pieces.push({ start, end: (this.length += more.size), page: more });
    for (const { end, wake } of this.#waits) if (end <= this.length) wake?.();
  }

  /** All from `start` on, which was pushed as bytes, is now also in this page. Gives those bytes. */
  pageOut(start: number, page: Page): Uint8Array[] {
    const pushed = this.#pieces.splice(this.#find(start), Infinity, { start, end: this.length, page });
    return pushed.map(({ bytes }) => present(bytes));
  }

  /** The page at `start` has these bytes, which stay in memory. */
  keep(start: number, bytes: Uint8Array): void {
    Object.assign(present(this.#pieces[this.#find(start)]), { bytes, page: undefined });
  }

  /** Whether `subarray` can give them now. */
  has(start: number, end: number): boolean {
    const pieces = this.#within(start, end);
    for (const piece of pieces) piece.isUsed = true;
    return end <= this.length && pieces.every(({ bytes }) => bytes);
  }

  /** Settles when it has so many bytes, or has ended. */
  async arrival(end: number): Promise<void> {
    if (end <= this.length) return;
    const wait: Wait = { start: end, end };
    this.#waits.add(wait);
    await Promise.race([this.finished, new Promise<void>((wake) => (wait.wake = wake))]).finally(() =>
      this.#waits.delete(wait),
    );
  }

  /** Waits for them to arrive, and brings them into memory. */
  async reach(start: number, end: number): Promise<void> {
    const wait: Wait = { start, end };
    this.#waits.add(wait);
    try {
      await this.arrival(end);
      // More may be paged out meanwhile.
      while (!this.has(start, end)) {
        if (end > this.length)
          throw new WeftError('invalid-model', `${this.#name} is truncated: it has ${String(this.length)} bytes.`);
        await this.#load(present(this.#within(start, end).find(({ bytes }) => !bytes)));
      }
    } finally {
      this.#waits.delete(wait);
    }
  }

  /**
   * Lets go of the pages that have not been used since the last call, or all. A request that lacks bytes starts again, so
   * it keeps those that it had, and lets go of them only once it no longer needs them.
   */
  trim(all = false): void {
    for (const piece of this.#pieces) {
      const isWanted = [...this.#waits].some(({ start, end }) => start < piece.end && piece.start < end);
      if (piece.page && piece.bytes && !isWanted && (all || !piece.isUsed)) {
        discard([piece.bytes]);
        piece.bytes = undefined;
      }
      piece.isUsed = false;
    }
  }

  copyTo(out: Uint8Array, start: number): void {
    const end = start + out.length;
    for (const piece of this.#within(start, end)) {
      const from = Math.max(start, piece.start);
      out.set(present(piece.bytes).subarray(from - piece.start, end - piece.start), from - start);
    }
  }

  /** A copy, unless one piece has it all. A view of a page holds until that is trimmed. */
  subarray(start: number, end: number): Uint8Array {
    const first = this.#pieces[this.#find(start)];
    if (first && end <= first.end) return present(first.bytes).subarray(start - first.start, end - first.start);
    const joined = new Uint8Array(end - start);
    this.copyTo(joined, start);
    return joined;
  }

  /** All in memory, and as one array if it is short. */
  async settled(): Promise<Bytes> {
    await this.finished;
    await this.reach(0, this.length);
    for (const piece of this.#pieces) delete piece.page;
    this.#isSettled = true;
    if (this.length > MAX_JOINED_BYTES) return this;
    if (this.#pieces.length === 1) return this.subarray(0, this.length);
    const joined = new Uint8Array(this.length);
    for (let at = 0; at < joined.length; at += PAGE_BYTES) {
      if (at > 0) await nextTask();
      this.copyTo(joined.subarray(at, at + PAGE_BYTES), at);
    }
    return joined;
  }

  /** The arrays of a file that has `settled`. */
  held(): Uint8Array[] | undefined {
    return this.#isSettled ? this.#pieces.map(({ bytes }) => present(bytes)) : undefined;
  }

  async #load(piece: Piece): Promise<void> {
    const buffer = await present(piece.page)
      .arrayBuffer()
      .catch((cause: unknown) => {
        if (cause instanceof WeftError) throw cause;
        throw new WeftError('io', `${this.#name} can no longer be read. It may have changed or moved.`, { cause });
      });
    piece.bytes ??= new Uint8Array(buffer);
  }

  #find(offset: number): number {
    let first = 0;
    for (let after = this.#pieces.length; after - first > 1;) {
      const middle = (first + after) >>> 1;
      if (present(this.#pieces[middle]).start <= offset) first = middle;
      else after = middle;
    }
    return first;
  }

  #within(start: number, end: number): Piece[] {
    return start < end ? this.#pieces.slice(this.#find(start), this.#find(end - 1) + 1) : [];
  }
}
