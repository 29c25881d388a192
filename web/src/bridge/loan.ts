// Copies a caller's bytes to the Worker. The weights come last, while the compiler works, as a GPU may take them from here.
import { present, refuse } from '../base/errors.js';
import { nextTask } from '../base/waiting.js';
import { onnxWeights, type Span } from '../io/onnx-weights.js';

/** Set by the build: false for `weft/runtime`. */
declare const HAS_IMPORTERS: boolean;

/** Of one message. The compiler's replies wait while one is copied. */
const BATCH_BYTES = 1 << 21;

/** A part of a file, with its bytes unless they come later. */
export interface Part {
  start: number;
  size: number;
  bytes?: Uint8Array;
}

function partsOf([start, end]: Span): Part[] {
  const count = Math.ceil((end - start) / BATCH_BYTES);
  return Array.from({ length: count }, (_, i) => ({
    start: start + i * BATCH_BYTES,
    size: Math.min(BATCH_BYTES, end - start - i * BATCH_BYTES),
  }));
}

export class Loan {
  readonly #bytes: Uint8Array;
  readonly #size: number;
  readonly #send: (parts: Part[], buffer: ArrayBuffer) => Promise<void>;
  /** The last comes first. */
  #owed: Part[] = [];
  #copying: Promise<void> | undefined;
  #isPaused = false;

  /** The parts' bytes lie in `buffer`, which `send` may move. */
  constructor(bytes: Uint8Array, send: (parts: Part[], buffer: ArrayBuffer) => Promise<void>) {
    this.#bytes = bytes;
    this.#size = bytes.length;
    this.#send = send;
  }

  view(start: number, end: number): Uint8Array {
    if (this.#bytes.length < this.#size) refuse("The model's array was transferred or resized while it loaded.");
    return this.#bytes.subarray(start, end);
  }

  /** Tells of every part in turn, with the bytes of all but the weights. */
  async begin(): Promise<void> {
    const all: Part[] = [];
    let end = 0;
    const weights = HAS_IMPORTERS ? onnxWeights(this.#bytes) : [];
    for (const span of [...weights, [this.#size, this.#size] as const]) {
      for (const part of partsOf([end, span[0]])) all.push(part);
      for (const part of partsOf(span)) this.#owed.push(present(all[all.push(part) - 1]));
      end = span[1];
    }
    const later = new Set(this.#owed.reverse());
    all.reverse();
    do await this.#sendBatch(all, later);
    while (all.length > 0);
  }

  /** Settles when all has been sent, or at a pause. */
  resume(): Promise<void> {
    this.#isPaused = false;
    const copy = async (): Promise<void> => {
      for (;;) {
        await nextTask();
        if (this.#owed.length === 0 || this.#isPaused) break;
        // It does not wait for the Worker, which is busy. That fails only once the port is closed.
        this.#sendBatch(this.#owed).catch(() => (this.#owed = []));
      }
      this.#copying = undefined;
    };
    // A failure stays, for `finish` to tell.
    (this.#copying ??= copy()).catch(() => undefined);
    return this.#copying;
  }

  async finish(): Promise<void> {
    do await this.resume();
    while (this.#owed.length > 0);
  }

  pause(): void {
    this.#isPaused = true;
  }

  /** Takes the parts from the end of `list`. */
  #sendBatch(list: Part[], later = new Set<Part>()): Promise<void> {
    const batch: Part[] = [];
    let total = 0;
    while (list.length > 0 && total < BATCH_BYTES) {
      const part = present(list.pop());
      if (!later.has(part)) total += part.size;
      batch.push(part);
    }
    const copies = new Uint8Array(total);
    let at = 0;
    const filled = batch.map((part) => {
      if (later.has(part)) return part;
      const bytes = copies.subarray(at, (at += part.size));
      bytes.set(this.view(part.start, part.start + part.size));
      return { ...part, bytes };
    });
    return this.#send(filled, copies.buffer);
  }
}
