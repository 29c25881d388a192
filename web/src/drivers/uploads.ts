// Finds what of a command list an executor lacks, and sends the weights among it to the device.
import { withFixedLength } from '../base/dtype.js';
import { present } from '../base/errors.js';
import { phase } from '../base/phases.js';
import { shouldYield } from '../base/waiting.js';
import type { Binding, CommandList, Resources } from './commands.js';
import type { Gpu } from './gpu.js';
import { allSound, SOUND } from './pool.js';
import { texelBytes } from './texels.js';

/** An answer seldom has more. */
const WEIGHTS_ASKED = 128;
/** From twice this, Chromium maps new memory for each write, which takes three times as long as the copy. */
const SLICE_BYTES = 1 << 21;
/** With more on their way to the browser's GPU process, a write would block the page while that parses shaders. */
const MOST_SLICES = 3;
/** What the compiler may have packed ahead of the device. */
const AHEAD_BYTES = 64 << 20;

type Slice = [binding: Binding, bytes: Uint8Array, offset: number];

/** A texture is written in whole rows. */
function slicesOf(binding: Binding, bytes: Uint8Array): Slice[] {
  const row = binding.texels ? binding.texels.width * texelBytes(binding.texels.format) : 4;
  const step = Math.ceil(SLICE_BYTES / row) * row;
  const length = Math.max(Math.ceil(bytes.length / step), 1);
  return Array.from({ length }, (_, i) => [binding, bytes.subarray(i * step, (i + 1) * step), i * step]);
}

class Upload {
  readonly #gpu: Gpu;
  readonly #resources: Resources;
  readonly #pending: Binding[];
  readonly #write: (...slice: Slice) => void;
  readonly #verdicts = [SOUND];
  readonly #onTheirWay: Promise<unknown>[] = [];
  /** The bytes that have been written, and not yet passed on. */
  #kept = 0;

  constructor(gpu: Gpu, resources: Resources, pending: Binding[], write: (...slice: Slice) => void) {
    [this.#gpu, this.#resources, this.#pending, this.#write] = [gpu, resources, pending, write];
  }

  async run(): Promise<void> {
    try {
      await (this.#resources.release ? this.#whilePacking() : this.#asPacked());
    } finally {
      // After a failure nothing more is asked for, as the model may be leaving this device.
      this.#pending.length = 0;
    }
    await allSound(this.#verdicts);
  }

  async #asPacked(): Promise<void> {
    const sendSome = (weights: Iterable<Uint8Array>): void => {
      for (const bytes of weights) {
        for (const slice of slicesOf(present(this.#pending.shift()), bytes)) this.#send(slice);
        if (this.#gpu.backlog.isFull || shouldYield()) return;
      }
    };
    while (this.#pending.length > 0)
      await this.#whenRoom(() =>
        this.#ask((weights) => this.#verdicts.push(this.#gpu.guard(sendSome.bind(undefined, weights)))),
      );
  }

  async #whilePacking(): Promise<void> {
    const ready: Slice[] = [];
    const byLastSlice = new WeakMap<Slice, Uint8Array>();
    let [readyBytes, asking] = [0, undefined as Promise<void> | undefined];
    const keep = (weights: Iterable<Uint8Array>): void => {
      for (const bytes of weights) {
        const binding = this.#pending.shift();
        if (!binding) return;
        ready.push(...slicesOf(binding, bytes));
        byLastSlice.set(present(ready.at(-1)), bytes);
        readyBytes += bytes.length;
      }
    };
    const askAhead = (): void => {
      if (asking || this.#pending.length === 0 || readyBytes >= AHEAD_BYTES) return;
      asking = this.#ask(keep).then(() => {
        asking = undefined;
        askAhead();
      });
      asking.catch(() => undefined);
    };
    const sendSome = (): void => {
      for (let slice = ready.shift(); slice; slice = this.#kept > 0 ? ready.shift() : undefined) {
        readyBytes -= slice[1].length;
        this.#send(slice);
        const weight = byLastSlice.get(slice);
        if (weight) this.#resources.release?.(weight);
      }
    };
    while (ready.length > 0 || this.#pending.length > 0) {
      askAhead();
      await (ready.length > 0 ? this.#whenRoom(() => this.#verdicts.push(this.#gpu.guard(sendSome))) : asking);
      if (this.#onTheirWay.length > MOST_SLICES) await this.#onTheirWay.shift();
    }
  }

  #ask(use: (weights: Iterable<Uint8Array>) => void): Promise<void> {
    const ids = this.#pending.slice(0, WEIGHTS_ASKED).map(({ index }) => index);
    return this.#resources.weights(ids, use);
  }

  #send([binding, bytes, offset]: Slice): void {
    const { length } = bytes;
    this.#write(binding, withFixedLength(bytes), offset);
    this.#gpu.backlog.add(length);
    if ((this.#kept += length) < SLICE_BYTES) return;
    this.#kept = 0;
    this.#onTheirWay.push(this.#gpu.passOn());
  }

  async #whenRoom(work: () => unknown): Promise<void> {
    const { backlog } = this.#gpu;
    // A GPU that has run out of memory is given no more.
    if (backlog.isFull) await allSound(this.#verdicts);
    await backlog.whenRoom(work);
  }
}

export function missingWeights(list: CommandList, held: ReadonlyMap<number, unknown>): Binding[] {
  const all = list.dispatches.flatMap(({ bindings }) => bindings);
  const missing = all.filter(({ space, index }) => space === 'weight' && !held.has(index));
  return [...new Map(missing.map((binding) => [binding.index, binding])).values()];
}

/** Calls `write` for each slice of each weight, in turn, as soon as it has been downloaded. It empties the list. */
export async function uploadWeights(
  gpu: Gpu,
  pending: Binding[],
  resources: Resources,
  write: (...slice: Slice) => void,
): Promise<void> {
  if (pending.length > 0) await phase('upload', () => new Upload(gpu, resources, pending, write).run());
}

export function missingShaders(list: CommandList, held: ReadonlyMap<number, unknown>): number[] {
  return [...new Set(list.dispatches.map(({ shader }) => shader))].filter((id) => !held.has(id));
}
