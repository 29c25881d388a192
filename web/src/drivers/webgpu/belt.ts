// Staging buffers that are mapped ahead of time. In Chromium an input goes through them in half of writeBuffer's time.
import { COPY_SRC, MAP_WRITE } from './flags.js';
import type { Pass } from './submits.js';

/** A smaller write does not repay a submit of its own. */
const LEAST_BYTES = 1 << 18;
/** The GPU process takes one part while the page fills the next. */
const PART_BYTES = 1 << 20;
/** Unmapping sends all of a buffer, so it is little larger than its part. */
const GRAIN = 1 << 16;
const MOST_BYTES = 16 << 20;

export class StagingBelt {
  readonly #device: GPUDevice;
  readonly #pass: Pass;
  /** The longest idle first. */
  readonly #mapped: GPUBuffer[] = [];
  /** Of those and of the ones in use. */
  #bytes = 0;

  constructor(device: GPUDevice, pass: Pass) {
    this.#device = device;
    this.#pass = pass;
  }

  /** Writes as many of the first bytes as it has room for, and says how many. */
  write(to: GPUBuffer, bytes: Uint8Array): number {
    const whole = bytes.length < LEAST_BYTES ? 0 : bytes.length - (bytes.length % 4);
    const size = Math.ceil(whole / Math.ceil(whole / PART_BYTES) / GRAIN) * GRAIN;
    for (let at = 0; at < whole; at += size) {
      const part = bytes.subarray(at, Math.min(at + size, whole));
      const staging = this.#filled(size, part);
      if (!staging) return at;
      staging.unmap();
      this.#pass.copy((encoder) => {
        encoder.copyBufferToBuffer(staging, 0, to, at, part.length);
      });
      staging.mapAsync(MAP_WRITE).then(
        () => this.#mapped.push(staging),
        () => {
          this.#drop(staging);
        },
      );
    }
    return whole;
  }

  /** Frees the idle ones. */
  clear(): void {
    for (const buffer of this.#mapped.splice(0)) this.#drop(buffer);
  }

  /** Mapping throws on a device that is destroyed or out of memory, which the usual way then reports. */
  #filled(size: number, part: Uint8Array): GPUBuffer | undefined {
    let staging: GPUBuffer | undefined;
    try {
      staging = this.#take(size);
      if (staging) new Uint8Array(staging.getMappedRange()).set(part);
      return staging;
    } catch {
      if (staging) this.#drop(staging);
      return undefined;
    }
  }

  #take(size: number): GPUBuffer | undefined {
    const at = this.#mapped.findLastIndex((buffer) => buffer.size === size);
    if (at >= 0) return this.#mapped.splice(at, 1)[0];
    while (this.#bytes + size > MOST_BYTES) {
      const oldest = this.#mapped.shift();
      if (!oldest) return undefined;
      this.#drop(oldest);
    }
    const made = this.#device.createBuffer({ size, usage: MAP_WRITE | COPY_SRC, mappedAtCreation: true });
    this.#bytes += size;
    return made;
  }

  #drop(buffer: GPUBuffer): void {
    this.#bytes -= buffer.size;
    buffer.destroy();
  }
}
