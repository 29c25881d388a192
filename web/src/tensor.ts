// A dense, row-major array, on the host or on a GPU.
import { Session, type Span } from './core.js';
import { arrayClasses, byteLength, bytesOf, elementCount, type DataOf, type DType, type TensorType } from './dtype.js';
import { present, refuse } from './errors.js';
import { Gpu } from './webgpu/gpu.js';
import { Lease } from './webgpu/pool.js';

/** Host bytes; or a result on a GPU; or, with a lease alone, the caller's own buffer. */
interface Storage {
  host?: Uint8Array;
  gpu?: Gpu;
  lease?: Lease;
}

// `using` needs this symbol. Where a browser lacks it, compilers that lower `using` take the registered one.
(Symbol as { dispose?: symbol }).dispose ??= Symbol.for('Symbol.dispose');

const forgotten = new FinalizationRegistry<Lease>((lease) => {
  lease.release();
});
const tagOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

export class Tensor<T extends DType = DType> implements Disposable {
  readonly dtype: T;
  readonly shape: readonly number[];
  #storage: Storage | undefined;
  /** The device that the caller's own buffer was last used on. */
  #home: Gpu | undefined;
  #prefetched: DataOf[T] | undefined;

  /** Refers to `data` without copying it. A GPUBuffer needs the usage COPY_SRC, and stays the caller's to destroy. */
  constructor(dtype: T, data: DataOf[T] | GPUBuffer, shape: readonly number[]) {
    if (!Object.hasOwn(arrayClasses, dtype))
      refuse(`'${dtype}' is not a dtype. Use one of ${Object.keys(arrayClasses).join(', ')}.`);
    const sizes: unknown = shape;
    if (!Array.isArray(sizes) || !sizes.every((size) => Number.isSafeInteger(size) && size >= 0)) {
      refuse(`A shape must be an array of whole numbers, not ${String(sizes)}.`);
    }
    this.dtype = dtype;
    this.shape = Object.freeze([...shape]);
    const type = `${dtype}[${shape.join(', ')}]`;
    const tag = tagOf(data);
    if (tag === 'GPUBuffer') {
      const buffer = data as GPUBuffer;
      const needed = Math.ceil(byteLength(this) / 4) * 4;
      if (buffer.size < needed)
        refuse(`${type} needs a buffer of ${String(needed)} bytes, but got ${String(buffer.size)}.`);
      this.#storage = { lease: new Lease(buffer) };
      return;
    }
    const expected = arrayClasses[dtype].name;
    const alike = (dtype === 'u8' && tag === 'Uint8ClampedArray') || (dtype === 'f16' && tag === 'Float16Array');
    if (tag !== expected && !alike) refuse(`${type} needs a ${expected} or a GPUBuffer, but got ${tag}.`);
    const array = data as DataOf[T];
    if (array.length !== elementCount(shape))
      refuse(`${type} needs ${String(elementCount(shape))} elements, but got ${String(array.length)}.`);
    this.#storage = { host: bytesOf(array) };
  }

  /** Reads tensor text, such as `2x2xf32=[1 2][3 4]`. */
  static parse(text: string): Promise<Tensor> {
    return Session.borrow((session) => {
      const parsed = session.json('parse_text', text) as TensorType & Span;
      return Tensor.copyOf(parsed, session.bytes(parsed));
    });
  }

  /** @internal */
  static copyOf({ dtype, shape }: TensorType, bytes: Uint8Array): Tensor {
    return new Tensor(dtype, new arrayClasses[dtype](bytes.slice().buffer), shape);
  }

  /** @internal Takes over the lease. */
  static onGpu({ dtype, shape }: TensorType, gpu: Gpu, lease: Lease): Tensor {
    const tensor = new Tensor(dtype, lease.buffer, shape);
    tensor.#storage = { gpu, lease };
    forgotten.register(tensor, lease, tensor);
    return tensor;
  }

  /** Where the elements are on a GPU, if they are. It holds for as long as the tensor does. */
  get buffer(): GPUBuffer | undefined {
    return this.storage.lease?.buffer;
  }

  /** The elements. Those of a tensor on a GPU are copied to the host. */
  async data(): Promise<DataOf[T]> {
    const { host } = this.storage;
    const prefetched = this.#prefetched;
    this.#prefetched = undefined;
    if (prefetched) return prefetched;
    const bytes = host ?? (await this.snapshot());
    return new arrayClasses[this.dtype](bytes.buffer, bytes.byteOffset, elementCount(this.shape));
  }

  /** As tensor text, with `...` after `maxElements`. */
  async text(maxElements = 1024): Promise<string> {
    const bytes = await this.snapshot();
    return Session.borrow((session) => {
      session.pass([{ dtype: this.dtype, shape: this.shape, bytes }]);
      return session.text('print_text', Math.min(maxElements, 2 ** 32 - 1));
    });
  }

  /** Frees its memory. A run or a read that has been asked for still finishes. */
  dispose(): void {
    forgotten.unregister(this);
    this.#storage?.lease?.release();
    this.#storage = this.#prefetched = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  get storage(): Storage {
    const storage = this.#storage ?? refuse('The tensor was disposed.');
    if (storage.host && storage.host.length !== byteLength(this))
      refuse("The tensor's array was transferred or resized.");
    return storage;
  }

  /** @internal A copy of the bytes as they are at this moment. */
  async snapshot(): Promise<Uint8Array> {
    const { host, gpu, lease } = this.storage;
    if (!lease) return present(host).slice();
    const size = byteLength(this);
    if (gpu) return new Uint8Array(await gpu.read(lease, size));
    // A buffer does not say which device it is on.
    const home = this.#home ?? (await Gpu.shared());
    const copy = home.capture(lease.buffer, size);
    return new Uint8Array(
      await home.read(copy, size).finally(() => {
        copy.release();
      }),
    );
  }

  /** @internal */
  adopt(gpu: Gpu): void {
    this.#home = gpu;
  }

  /** @internal Reads now what the next `data()` will give. */
  async prefetch(): Promise<void> {
    this.#prefetched = await this.data();
  }
}
