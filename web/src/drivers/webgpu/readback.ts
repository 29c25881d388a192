// Reads buffers and textures back. A large read goes in parts, so that the page copies one while the next comes.
import { present } from '../../base/errors.js';
import { nextTask } from '../../base/waiting.js';
import type { Read } from '../gpu.js';
import type { Lease } from '../pool.js';
import { MAP_READ } from './flags.js';
import { copyUnpadded, stagedBytes, stagedRowBytes, wholeWords, type Memory } from './staging.js';
import type { Pass } from './submits.js';

const LEAST_PART_BYTES = 1 << 19;
const MOST_PARTS = 4;
const PAGE_BYTES = 4096;
/** Between two questions. */
const LEAST_TOUCHED_BYTES = 1 << 17;
const MOST_QUESTIONS = 32;

/** So many bytes of one read, from `start`. */
interface Span extends Read<Memory> {
  position: number;
  start: number;
}

/** The first part has all that is small. */
function partsOf(reads: readonly Read<Memory>[]): Span[][] {
  const parts: Span[][] = [];
  reads.forEach(({ lease, bytes }, position) => {
    const count = lease.texels ? 1 : Math.max(Math.min(Math.floor(bytes / LEAST_PART_BYTES), MOST_PARTS), 1);
    const step = wholeWords(bytes / count);
    for (let i = 0; i < count; i++)
      (parts[i] ??= []).push({ lease, position, start: i * step, bytes: Math.min(step, bytes - i * step) });
  });
  return parts;
}

/** New memory is given out a page at a time, as it is first written. */
function touch(bytes: Uint8Array): void {
  for (let at = 0; at < bytes.length; at += PAGE_BYTES) bytes[at] = 1;
}

/** One long copy into new memory takes up to three times as long, as it goes round the cache that the new pages are in. */
function copyInBlocks(from: Uint8Array, to: Uint8Array): void {
  for (let at = 0; at < to.length; at += LEAST_PART_BYTES) {
    const block = to.subarray(at, at + LEAST_PART_BYTES);
    touch(block);
    block.set(from.subarray(at, at + block.length));
  }
}

export class Readback {
  readonly #reads: readonly Read<Memory>[];
  readonly #parts: { spans: (Span & { offset: number })[]; staging: Lease<GPUBuffer>; mapping: Promise<unknown> }[] =
    [];

  constructor(reads: readonly Read<Memory>[]) {
    this.#reads = reads;
  }

  /** Of the buffers that it needs. */
  get sizes(): number[] {
    return partsOf(this.#reads).map((part) => part.reduce((total, span) => total + stagedBytes(span), 0));
  }

  /** Settles when all has come, or a part has failed. */
  get mapped(): Promise<unknown> {
    return Promise.all(this.#parts.map(({ mapping }) => mapping));
  }

  start(pass: Pass, acquire: (bytes: number) => Lease<GPUBuffer>): void {
    for (const part of partsOf(this.#reads)) {
      let total = 0;
      const spans = part.map((span) => ({ ...span, offset: (total += stagedBytes(span)) - stagedBytes(span) }));
      const staging = acquire(total);
      const buffer = staging.memory;
      pass.copy((encoder) => {
        for (const { lease, start, bytes, offset } of spans) {
          const { memory, texels } = lease;
          const rows = texels && { buffer, offset, bytesPerRow: stagedRowBytes(texels) };
          if (rows) encoder.copyTextureToBuffer({ texture: memory as GPUTexture }, rows, [texels.width, texels.height]);
          else encoder.copyBufferToBuffer(memory as GPUBuffer, start, buffer, offset, wholeWords(bytes));
        }
      });
      const mapping = buffer.mapAsync(MAP_READ);
      mapping.catch(() => undefined);
      this.#parts.push({ spans, staging, mapping });
    }
  }

  /** `valid` is the verdict on `start`, and `ask` a round trip that has the browser look for finished work. */
  async finish(valid: Promise<void>, ask: () => Promise<unknown>): Promise<Uint8Array<ArrayBuffer>[]> {
    const results = this.#reads.map(({ bytes }) => new Uint8Array(bytes));
    await this.#touch(results, ask);
    await valid;
    for (const { spans, staging, mapping } of this.#parts) {
      await mapping;
      const mapped = new Uint8Array(staging.memory.getMappedRange());
      for (const { lease, position, start, bytes, offset } of spans) {
        const [from, to] = [mapped.subarray(offset), present(results[position]).subarray(start, start + bytes)];
        if (lease.texels) copyUnpadded(from, lease.texels, to);
        else copyInBlocks(from, to);
      }
    }
    return results;
  }

  release(): void {
    for (const { staging } of this.#parts) {
      staging.memory.unmap();
      staging.release();
    }
  }

  /** Touching is best done while the GPU works. It may take longer than the GPU, so the browser is asked along the way. */
  async #touch(results: readonly Uint8Array[], ask: () => Promise<unknown>): Promise<void> {
    for (const bytes of results) {
      const step = Math.max(LEAST_TOUCHED_BYTES, Math.ceil(bytes.length / MOST_QUESTIONS));
      for (let start = 0; start < bytes.length; start += step) {
        if (start > 0) {
          void ask();
          // The question is sent at an await. Its answer is not waited for, as the browser may be busy.
          await (step > LEAST_TOUCHED_BYTES ? nextTask() : undefined);
          if (this.#parts[0]?.staging.memory.mapState !== 'pending') return;
        }
        touch(bytes.subarray(start, start + step));
      }
    }
  }
}
