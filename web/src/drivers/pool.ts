// Recycles buffers and textures, so that a steady stream of runs creates none.
import type { Texels } from './texels.js';

/** Every buffer holds whole vectors, and at least one. */
export const bufferSize = (bytes: number): number => Math.max(Math.ceil(bytes / 16), 1) * 16;

const MAX_IDLE_COUNT = 256;
const MAX_IDLE_BYTES = 256 << 20;

/** The verdict on work that cannot have failed. */
export const SOUND: Promise<void> = Promise.resolve();

/** Rejects with the first of the verdicts that does, and need not be awaited. */
export function allSound(verdicts: Promise<void>[]): Promise<void> {
  return [...new Set(verdicts)].reduce((earlier, later) => {
    if (earlier === SOUND || later === SOUND) return earlier === SOUND ? later : earlier;
    const both = earlier.then(() => later);
    both.catch(() => undefined);
    return both;
  });
}

/** A buffer of `rows` rows, `pitch` bytes apart. Each tensor in it takes the start of every row. */
export interface Room {
  lease: Lease;
  rows: number;
  pitch: number;
  /** The bytes of each of those tensors. */
  prefixes: number[];
}

/** A buffer, or a texture with these `texels`, and a count of its owners. */
export class Lease<Memory = unknown> {
  memory: Memory;
  readonly texels: Texels | undefined;
  /** Settles once the work that fills it is known to be valid. */
  valid = SOUND;
  /** Set if the elements do not lie together. */
  room: Room | undefined;
  #onFree: (() => void) | undefined;
  #owners = 1;

  constructor(memory: Memory, texels?: Texels, onFree?: () => void) {
    this.memory = memory;
    this.texels = texels;
    this.#onFree = onFree;
  }

  get isShared(): boolean {
    return this.#owners > 1;
  }

  retain(): this {
    this.#owners++;
    return this;
  }

  release(): void {
    if (--this.#owners === 0) this.#onFree?.();
  }

  /** Each one's owners now have the other's memory. */
  swap(other: Lease<Memory>): void {
    [this.memory, other.memory] = [other.memory, this.memory];
    [this.#onFree, other.#onFree] = [other.#onFree, this.#onFree];
  }
}

interface Entry<Memory> {
  kind: string;
  bytes: number;
  memory: Memory;
}

export class Pool {
  #idle: Entry<{ destroy(): unknown }>[] = [];
  #idleBytes = 0;
  #generation = 0;
  readonly #beforeDestroying: () => void;

  constructor(beforeDestroying: () => void) {
    this.#beforeDestroying = beforeDestroying;
  }

  /** All that are made for one `kind` must be alike. */
  acquire<Memory extends { destroy(): unknown }>(
    kind: string,
    bytes: number,
    create: () => Memory,
    texels?: Texels,
  ): Lease<Memory> {
    const memory = (this.#take(this.#find(kind, bytes)) as Memory | undefined) ?? create();
    const generation = this.#generation;
    return new Lease(memory, texels, () => {
      if (generation !== this.#generation) {
        this.#destroy(memory);
        return;
      }
      this.#idle.push({ kind, bytes, memory });
      this.#idleBytes += bytes;
      while (this.#idle.length > MAX_IDLE_COUNT || this.#idleBytes > MAX_IDLE_BYTES) this.#destroy(this.#take(0));
    });
  }

  hasIdle(kind: string, bytes: number): boolean {
    return this.#find(kind, bytes) >= 0;
  }

  /** Destroys the idle ones, and those in use as they come back. */
  clear(): void {
    while (this.#idle.length > 0) this.#destroy(this.#take(0));
    this.#generation++;
  }

  #destroy(memory: { destroy(): unknown } | undefined): void {
    this.#beforeDestroying();
    memory?.destroy();
  }

  #find(kind: string, bytes: number): number {
    return this.#idle.findLastIndex((idle) => idle.kind === kind && idle.bytes === bytes);
  }

  #take(at: number): { destroy(): unknown } | undefined {
    const [entry] = at < 0 ? [] : this.#idle.splice(at, 1);
    this.#idleBytes -= entry?.bytes ?? 0;
    return entry?.memory;
  }
}
