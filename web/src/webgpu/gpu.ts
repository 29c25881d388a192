// One WebGPU device, shared by the models on it: its errors, and transfers to and from it.
import { messageOf, WeftError } from '../errors.js';
import { COPY_DST, MAP_READ, TENSOR_USAGE } from './flags.js';
import { bufferSize, Pool, type Lease } from './pool.js';

interface Read {
  lease: Lease;
  bytes: number;
  resolve(data: ArrayBuffer): void;
  reject(error: unknown): void;
}

const FILTERS = ['validation', 'out-of-memory', 'internal'] as const;
const HURRY_MS = 8;
const MAX_QUESTIONS = 64;
const wrappers = new WeakMap<GPUDevice, Gpu>();
let shared: Promise<Gpu> | undefined;

/** New memory is given out a page at a time as it is written, which is best done while the GPU works. */
function touchedBytes(length: number): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(length);
  for (let at = 0; at < length; at += 4096) bytes[at] = 1;
  return bytes;
}

export class Gpu {
  readonly device: GPUDevice;
  readonly pool: Pool;
  readonly lost: Promise<WeftError>;
  #loss: WeftError | undefined;
  #reads: Read[] = [];

  static of(device: GPUDevice): Gpu {
    const gpu = wrappers.get(device) ?? new Gpu(device);
    wrappers.set(device, gpu);
    return gpu;
  }

  /** The device that models share unless they are given one, so that tensors can pass between them. */
  static async shared(): Promise<Gpu> {
    const known = (shared ??= Gpu.#request());
    const gpu = await known.catch((error: unknown) => {
      shared = undefined;
      throw error;
    });
    if (!gpu.#loss) return gpu;
    if (shared === known) shared = undefined;
    return Gpu.shared();
  }

  static async #request(): Promise<Gpu> {
    const api = (globalThis as { navigator?: { gpu?: GPU } }).navigator?.gpu;
    if (!api)
      throw new WeftError(
        'device',
        'WebGPU is not available here. It needs a recent browser, and a page on https or localhost.',
      );
    const adapter = await api.requestAdapter({ powerPreference: 'high-performance' });
    if (!adapter)
      throw new WeftError('device', 'WebGPU found no adapter. The browser may have turned it off for this GPU.');
    const { maxBufferSize, maxStorageBufferBindingSize, maxStorageBuffersPerShaderStage } = adapter.limits;
    const requiredLimits = { maxBufferSize, maxStorageBufferBindingSize, maxStorageBuffersPerShaderStage };
    try {
      return Gpu.of(await adapter.requestDevice({ requiredLimits }));
    } catch (cause) {
      throw new WeftError('device', `WebGPU could not open its adapter: ${messageOf(cause)}`, { cause });
    }
  }

  private constructor(device: GPUDevice) {
    this.device = device;
    this.pool = new Pool(device);
    this.lost = device.lost.then(({ message }) => {
      this.#loss = new WeftError('device', `The GPU device was lost: ${message} Load the model again.`);
      return this.#loss;
    });
  }

  get #info(): Partial<GPUAdapterInfo> {
    return (this.device as Partial<GPUDevice>).adapterInfo ?? {};
  }

  get vendor(): string {
    return this.#info.vendor ?? '';
  }

  get isSoftware(): boolean {
    return this.#info.isFallbackAdapter === true || this.#info.architecture === 'swiftshader';
  }

  get maxTensorBytes(): number {
    return Math.min(this.device.limits.maxStorageBufferBindingSize, this.device.limits.maxBufferSize);
  }

  /** Runs `work` now. The promise rejects if WebGPU finds fault with any of it, and need not be awaited. */
  guard(work: () => void): Promise<void> {
    if (this.#loss) throw this.#loss;
    for (const filter of FILTERS) this.device.pushErrorScope(filter);
    let errors: Promise<GPUError | null>[];
    try {
      work();
    } finally {
      errors = FILTERS.map(() => this.device.popErrorScope());
    }
    const verdict = Promise.all(errors).then((found) => {
      const error = found.find((each) => each !== null);
      if (!error) return;
      // A buffer that failed to be made must not be used again.
      this.pool.clear();
      throw new WeftError('device', `WebGPU failed: ${error.message}`);
    });
    verdict.catch(() => undefined);
    return verdict;
  }

  write(buffer: GPUBuffer, bytes: Uint8Array): void {
    // Writes are in whole words.
    const whole = bytes.length - (bytes.length % 4);
    this.device.queue.writeBuffer(buffer, 0, bytes, 0, whole);
    if (whole === bytes.length) return;
    const tail = new Uint8Array(4);
    tail.set(bytes.subarray(whole));
    this.device.queue.writeBuffer(buffer, whole, tail);
  }

  /** A buffer of Weft's own, with the bytes that `source` has at this moment. */
  capture(source: Uint8Array | GPUBuffer, bytes: number): Lease {
    if (bufferSize(bytes) > this.maxTensorBytes) {
      throw new WeftError(
        'unsupported',
        `A tensor has ${String(bytes)} bytes, and this GPU binds at most ${String(this.maxTensorBytes)}.`,
      );
    }
    let lease!: Lease;
    const valid = this.guard(() => {
      lease = this.pool.acquire(bytes, TENSOR_USAGE);
      if (source instanceof Uint8Array) {
        this.write(lease.buffer, source);
        return;
      }
      const encoder = this.device.createCommandEncoder();
      encoder.copyBufferToBuffer(source, 0, lease.buffer, 0, Math.ceil(bytes / 4) * 4);
      this.device.queue.submit([encoder.finish()]);
    });
    lease.valid = valid;
    return lease;
  }

  /** Reads asked for in one tick share one transfer. */
  read(lease: Lease, bytes: number): Promise<ArrayBuffer> {
    return new Promise((resolve, reject) => {
      if (this.#reads.push({ lease: lease.retain(), bytes, resolve, reject }) === 1)
        queueMicrotask(() => {
          this.#flushReads();
        });
    });
  }

  #flushReads(): void {
    while (this.#reads.length > 0) {
      let total = 0;
      const over = this.#reads.findIndex(
        (read) => (total += bufferSize(read.bytes)) > this.device.limits.maxBufferSize,
      );
      const batch = this.#reads.splice(0, over < 0 ? Infinity : Math.max(over, 1));
      this.#transfer(batch).catch((cause: unknown) => {
        const error =
          cause instanceof WeftError
            ? cause
            : new WeftError('device', `Reading from the GPU failed: ${messageOf(cause)}`, { cause });
        for (const read of batch) read.reject(this.#loss ?? error);
      });
    }
  }

  /**
   * Left alone, Chromium first looks for finished work after 2 ms, and then each millisecond. It also looks
   * whenever it is asked something, so a short wait asks. Each question sleeps until its answer comes.
   */
  async #hurry(wait: Promise<unknown>): Promise<void> {
    let deadline = performance.now() + HURRY_MS;
    const stop = (): void => {
      deadline = 0;
    };
    wait.then(stop, stop);
    for (let asked = 0; asked < MAX_QUESTIONS && performance.now() < deadline; asked++) {
      this.device.pushErrorScope('validation');
      await this.device.popErrorScope().catch(stop);
    }
  }

  async #transfer(reads: Read[]): Promise<void> {
    let total = 0;
    const placed = reads.map((read) => ({
      ...read,
      offset: (total += bufferSize(read.bytes)) - bufferSize(read.bytes),
    }));
    let staging!: Lease;
    let mapping!: Promise<void>;
    const copied = this.guard(() => {
      staging = this.pool.acquire(total, MAP_READ | COPY_DST);
      const encoder = this.device.createCommandEncoder();
      for (const { lease, bytes, offset } of placed) {
        encoder.copyBufferToBuffer(lease.buffer, 0, staging.buffer, offset, bufferSize(bytes));
      }
      this.device.queue.submit([encoder.finish()]);
      mapping = staging.buffer.mapAsync(MAP_READ);
      mapping.catch(() => undefined);
    });
    for (const { lease } of reads) lease.release();
    try {
      const copies = placed.map((read) => ({ read, bytes: touchedBytes(read.bytes) }));
      void this.#hurry(mapping);
      // The first fault says the most, so the work that made the tensors is asked before the copy.
      for (const { lease } of reads) await lease.valid;
      await copied;
      await mapping;
      const mapped = staging.buffer.getMappedRange();
      for (const { read, bytes } of copies) {
        bytes.set(new Uint8Array(mapped, read.offset, read.bytes));
        read.resolve(bytes.buffer);
      }
    } finally {
      staging.buffer.unmap();
      staging.release();
    }
  }
}
