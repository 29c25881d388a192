// Recycles buffers, so that a steady stream of runs creates none.

/** Every buffer holds whole vectors, and at least one. */
export const bufferSize = (bytes: number): number => Math.max(Math.ceil(bytes / 16), 1) * 16;

const MAX_IDLE_BUFFERS = 256;
const MAX_IDLE_BYTES = 256 << 20;

/** A buffer with a count of its owners. */
export class Lease {
  readonly buffer: GPUBuffer;
  /** Settles once the work that fills it is known to be valid. */
  valid: Promise<void> | undefined;
  readonly #onFree: (() => void) | undefined;
  #owners = 1;

  constructor(buffer: GPUBuffer, onFree?: () => void) {
    this.buffer = buffer;
    this.#onFree = onFree;
  }

  retain(): this {
    this.#owners++;
    return this;
  }

  release(): void {
    if (--this.#owners === 0) this.#onFree?.();
  }
}

export class Pool {
  readonly #device: GPUDevice;
  #idle: GPUBuffer[] = [];
  #idleBytes = 0;
  #generation = 0;

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  acquire(bytes: number, usage: number): Lease {
    const size = bufferSize(bytes);
    const at = this.#idle.findLastIndex((idle) => idle.size === size && idle.usage === usage);
    const buffer = this.#take(at) ?? this.#device.createBuffer({ size, usage });
    const generation = this.#generation;
    return new Lease(buffer, () => {
      if (generation === this.#generation) this.#keep(buffer);
      else buffer.destroy();
    });
  }

  /** Destroys the idle buffers, and those in use as they come back. */
  clear(): void {
    for (const buffer of this.#idle) buffer.destroy();
    this.#idle = [];
    this.#idleBytes = 0;
    this.#generation++;
  }

  #take(at: number): GPUBuffer | undefined {
    const [buffer] = at < 0 ? [] : this.#idle.splice(at, 1);
    this.#idleBytes -= buffer?.size ?? 0;
    return buffer;
  }

  #keep(buffer: GPUBuffer): void {
    this.#idle.push(buffer);
    this.#idleBytes += buffer.size;
    while (this.#idle.length > MAX_IDLE_BUFFERS || this.#idleBytes > MAX_IDLE_BYTES) this.#take(0)?.destroy();
  }
}
