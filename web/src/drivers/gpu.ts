// What the rest of Weft needs of a GPU, whichever API drives it. The models on it share one.
import { byteLength, withFixedLength, type TensorType } from '../base/dtype.js';
import { messageOf, present, WeftError } from '../base/errors.js';
import { Backlog } from './backlog.js';
import type { Executor, Resources } from './commands.js';
import { allSound, Pool, type Lease } from './pool.js';
import { foldIntoTexture, fromUnorm, texelsText, toUnorm, type Format, type Texels } from './texels.js';

/** As in src/backends/gpu/target.h. */
export interface F16Support {
  matrix: number;
  subgroup: number;
}

/** What the compiler must know of a device. */
export type Target =
  | {
      kind: 'WebGpu';
      vendor: string;
      storageBuffers: number;
      bindingBytes: number;
      workgroupBytes: number;
      workgroupThreads: number;
    }
  | { kind: 'WebGl2'; textureSize: number };

export interface Read<Memory> {
  lease: Lease<Memory>;
  /** As they lie on the device. */
  bytes: number;
}

interface WaitingRead<Memory> extends Read<Memory> {
  resolve(data: Uint8Array<ArrayBuffer>): void;
  reject(error: unknown): void;
}

/** Each holds a buffer, and runs may follow one another with no task between them. */
const MAX_WAITING_READS = 64;

export abstract class Gpu<Memory = unknown> {
  abstract readonly name: 'webgpu' | 'webgl2';
  abstract readonly isSoftware: boolean;
  abstract readonly maxTensorBytes: number;
  abstract readonly maxTextureSize: number;
  readonly pool = new Pool(() => {
    this.flush();
  });
  readonly backlog = new Backlog(() => this.idle());
  readonly lost: Promise<WeftError>;
  /** Whether `auto` has moved a model off it. */
  hasFailed = false;
  protected loss: WeftError | undefined;
  #tellLoss!: (loss: WeftError) => void;
  #reads: WaitingRead<Memory>[] = [];

  protected constructor(lost: Promise<string>) {
    this.lost = new Promise((resolve) => (this.#tellLoss = resolve));
    void lost.then((reason) => this.noteLoss(reason));
  }

  get isLost(): boolean {
    return this.loss !== undefined;
  }

  checkLoss(): void {
    if (this.loss) throw this.loss;
  }

  freeIdleMemory(): void {
    this.pool.clear();
  }

  abstract target(): Target;
  /** What it offers for precision f16, if anything. */
  abstract f16Support(): Promise<F16Support | undefined>;
  abstract executor(resources: Resources): Executor<Memory>;
  /** The texture that it holds such a tensor in unless told otherwise, if it does not use a buffer. */
  abstract usualTexels(type: TensorType, hasFixedRows: boolean): Texels | undefined;

  /** Runs `work` now. The promise rejects if the device finds fault with any of it, and need not be awaited. */
  abstract guard(work: () => void): Promise<void>;
  /**
   * As `guard`, for a run of so many dispatches and nothing else. The device may keep it until more come, or
   * for the read that follows a decoder's step.
   */
  abstract guardRun(dispatches: number, work: () => void, isDecoding?: boolean): Promise<void>;
  /** Submits what it has kept. */
  abstract flush(): void;
  /** Starts the writes so far. Settles in a later task, once more of them would not hold up the page. */
  abstract passOn(): Promise<unknown>;
  /** Settles when the device has finished all that it was given. */
  abstract idle(): Promise<unknown>;

  /** Whether `acquire` would surely make nothing. */
  protected abstract hasIdle(bytes: number, texels: Texels | undefined): boolean;

  // These five belong inside `guard`.
  protected abstract acquire(bytes: number, texels: Texels | undefined): Lease<Memory>;
  protected abstract upload(to: Lease<Memory>, source: Uint8Array | ImageBitmap): void;
  /** Between two that are laid out alike, but for the room after their rows. */
  abstract copy(from: Lease<Memory>, to: Lease<Memory>, bytes: number): void;
  /** Whether a kernel can write straight to it. Throws if not even `copy` can. */
  abstract isWritable(lease: Lease<Memory>, bytes: number): boolean;
  /** Gives a canvas that shows an rgba8unorm texture, premultiplied, until the caller next awaits. */
  abstract show(lease: Lease<Memory>): CanvasImageSource;

  /** Starts all of the reads before it first awaits. */
  protected abstract transfer(reads: Read<Memory>[]): Promise<Uint8Array<ArrayBuffer>[]>;

  texelsFor(type: TensorType, format: Format): Texels {
    return foldIntoTexture(type, format, this.maxTextureSize, 1);
  }

  allocate(bytes: number, texels: Texels | undefined): Lease<Memory> {
    const limit = this.maxTextureSize;
    if (texels ? Math.max(texels.width, texels.height) > limit : bytes > this.maxTensorBytes) {
      const most = texels ? `textures of ${String(limit)}x${String(limit)}` : `${String(this.maxTensorBytes)} bytes`;
      const needed = texels ? `a texture of ${texelsText(texels)}` : `${String(bytes)} bytes`;
      throw new WeftError('unsupported', `A tensor needs ${needed}, and this GPU binds at most ${most}.`);
    }
    return this.acquire(bytes, texels);
  }

  write(to: Lease<Memory>, source: Uint8Array | ImageBitmap): void {
    this.backlog.add(source instanceof Uint8Array ? source.length : 4 * source.width * source.height);
    if (!(source instanceof Uint8Array)) this.upload(to, source);
    else if (to.texels?.format !== 'rgba8unorm') this.upload(to, withFixedLength(source));
    else this.upload(to, new Uint8Array(toUnorm(new Float32Array(source.slice().buffer)).buffer));
  }

  /** Memory of Weft's own, with what `source` holds at this moment. */
  capture(
    source: Uint8Array | ImageBitmap | Lease<Memory> | undefined,
    type: TensorType,
    texels?: Texels,
  ): Lease<Memory> {
    // Taking idle memory cannot fail.
    const takesNothing = !source || (source instanceof Uint8Array && source.length === 0);
    if (takesNothing && this.hasIdle(byteLength(type), texels)) return this.acquire(byteLength(type), texels);
    let lease!: Lease<Memory>;
    const valid = this.guard(() => {
      lease = this.allocate(byteLength(type), texels);
      try {
        if (source && 'memory' in source) this.copy(source, lease, byteLength(type));
        else if (source) this.write(lease, source);
      } catch (error) {
        lease.release();
        throw error;
      }
    });
    lease.valid = source && 'memory' in source ? allSound([source.valid, valid]) : valid;
    return lease;
  }

  /** The same elements, lying together. The caller releases it. */
  dense(lease: Lease<Memory>, bytes: number): Lease<Memory> {
    return lease.room ? this.capture(lease, { dtype: 'u8', shape: [bytes] }) : lease.retain();
  }

  /** Reads asked for in one tick share one transfer. One that is only wanted `soon` waits a task for such a transfer. */
  async read(lease: Lease<Memory>, bytes: number, when: 'now' | 'soon' = 'now'): Promise<Uint8Array<ArrayBuffer>> {
    const widens = lease.texels?.format === 'rgba8unorm';
    const data = await new Promise<Uint8Array<ArrayBuffer>>((resolve, reject) => {
      const read = { lease: this.dense(lease, bytes), bytes: widens ? bytes / 4 : bytes, resolve, reject };
      const start = (): void => {
        while (this.#reads.length > 0) this.#readBatch();
      };
      if (this.#reads.push(read) >= MAX_WAITING_READS || when === 'now') queueMicrotask(start);
      else if (this.#reads.length === 1) setTimeout(start);
    });
    return widens ? new Uint8Array(fromUnorm(data).buffer) : data;
  }

  protected noteLoss(reason: string): WeftError {
    const why = reason.trim().replace(/\.$/, '') || 'the browser gave no reason';
    this.loss ??= new WeftError('device', `The GPU device was lost: ${why}. Load the model again.`);
    this.#tellLoss(this.loss);
    return this.loss;
  }

  #readBatch(): void {
    // Rows are padded on the way, so a batch stays well under the limit.
    let total = 0;
    const over = this.#reads.findIndex(({ bytes }) => (total += bytes) > this.maxTensorBytes / 2);
    const batch = this.#reads.splice(0, over < 0 ? Infinity : Math.max(over, 1));
    const verdicts = batch.map(({ lease }) => lease.valid);
    const transfer = this.transfer(batch);
    void this.backlog.clearBy(transfer);
    for (const { lease } of batch) lease.release();
    // Each waits for its own verdict alone, which may depend on another read of the batch.
    batch.forEach((read, i) => {
      void Promise.allSettled([verdicts[i], transfer]).then(([verdict, outcome]) => {
        // The first fault says the most, so the work that made the tensor is asked before the copy.
        const failure = [verdict, outcome].find((each) => each.status === 'rejected');
        if (!failure && outcome.status === 'fulfilled') {
          read.resolve(present(outcome.value[i]));
          return;
        }
        const cause: unknown = failure?.reason;
        const message = `Reading from the GPU failed: ${messageOf(cause)}`;
        read.reject(this.loss ?? (cause instanceof WeftError ? cause : new WeftError('device', message, { cause })));
      });
    });
  }
}
