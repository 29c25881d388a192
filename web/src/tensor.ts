// A dense, row-major array, on the host or on a GPU.
import { Session, type Span } from './core.js';
import { chooseGpu, sharedGpu, type Device } from './devices.js';
import {
  arrayClasses,
  byteLength,
  bytesOf,
  elementCount,
  typeName,
  type DataOf,
  type DType,
  type TensorType,
} from './dtype.js';
import { present, refuse } from './errors.js';
import type { Gpu } from './gpu.js';
import { Snapshot, type ImageOptions } from './images.js';
import { Lease } from './pool.js';
import { texelCount, type Texels } from './texels.js';

/** A buffer, or a texture with one f32 or four to a texel. */
export type StorageKind = 'buffer' | 'r32float' | 'rgba32float';

/** Host bytes; or Weft's memory on a GPU; or, with a lease alone, the caller's own; or an image on its way. */
interface Storage {
  host?: Uint8Array;
  gpu?: Gpu;
  lease?: Lease;
  image?: Snapshot;
}

// `using` needs this symbol. Where a browser lacks it, compilers that lower `using` take the registered one.
(Symbol as { dispose?: symbol }).dispose ??= Symbol.for('Symbol.dispose');

const forgotten = new FinalizationRegistry<Lease>((lease) => {
  lease.release();
});
const tagOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

function inBuffer(type: TensorType, buffer: GPUBuffer): Storage {
  const needed = Math.ceil(byteLength(type) / 4) * 4;
  if (buffer.size < needed)
    refuse(`${typeName(type)} needs a buffer of ${String(needed)} bytes, but got ${String(buffer.size)}.`);
  return { lease: new Lease(buffer) };
}

function inTexture(type: TensorType, texture: GPUTexture): Storage {
  const { format, width, height } = texture;
  if (type.dtype !== 'f32' || (format !== 'r32float' && format !== 'rgba32float' && format !== 'rgba8unorm'))
    refuse(`A texture holds f32 as r32float, rgba32float or rgba8unorm, not ${type.dtype} as ${format}.`);
  if (texture.dimension !== '2d' || texture.depthOrArrayLayers !== 1 || texture.sampleCount !== 1)
    refuse('A texture must be 2-D, with one layer and one sample.');
  const rows = Math.ceil(texelCount(type, format) / width);
  if (rows !== height)
    refuse(
      `${typeName(type)} fills ${String(rows)} rows of ${String(width)} ${format} texels, but the texture has ${String(height)}.`,
    );
  return { lease: new Lease(texture, { format, width, height }) };
}

function inArray(type: TensorType, array: DataOf[DType]): Storage {
  const [tag, expected] = [tagOf(array), arrayClasses[type.dtype].name];
  const alike =
    (type.dtype === 'u8' && tag === 'Uint8ClampedArray') || (type.dtype === 'f16' && tag === 'Float16Array');
  if (tag !== expected && !alike) refuse(`${typeName(type)} needs a ${expected} or a GPUBuffer, but got ${tag}.`);
  if (array.length !== elementCount(type.shape))
    refuse(`${typeName(type)} needs ${String(elementCount(type.shape))} elements, but got ${String(array.length)}.`);
  return { host: bytesOf(array) };
}

/** @internal The texture for such a tensor, or none for a buffer. */
export function texelsOfKind(gpu: Gpu, type: TensorType, kind: StorageKind | undefined): Texels | undefined {
  if (kind === undefined) return gpu.usualTexels(type, true);
  if (kind === 'buffer')
    return gpu.name === 'webgpu' ? undefined : refuse('WebGL2 holds tensors in textures, not buffers.');
  if (!['r32float', 'rgba32float'].includes(kind))
    refuse(`The storage must be 'buffer', 'r32float' or 'rgba32float', not '${kind}'.`);
  if (type.dtype !== 'f32') refuse(`The storage '${kind}' holds f32, not ${type.dtype}.`);
  return gpu.texelsFor(type, kind);
}

/** @internal */
export function checkedType({ dtype, shape }: TensorType): TensorType {
  if (!Object.hasOwn(arrayClasses, dtype))
    refuse(`'${dtype}' is not a dtype. Use one of ${Object.keys(arrayClasses).join(', ')}.`);
  const sizes: unknown = shape;
  if (!Array.isArray(sizes) || !sizes.every((size) => Number.isSafeInteger(size) && size >= 0))
    refuse(`A shape must be an array of whole numbers, not ${String(sizes)}.`);
  return { dtype, shape: Object.freeze([...shape]) };
}

export class Tensor<T extends DType = DType> implements Disposable {
  readonly dtype: T;
  readonly shape: readonly number[];
  #storage: Storage | undefined;
  /** The device that the caller's own memory was last used on. It does not say itself. */
  #home: Gpu | undefined;
  #prefetched: DataOf[T] | undefined;

  /** Refers to `data` without copying it. A GPUBuffer or GPUTexture stays the caller's to destroy. */
  constructor(dtype: T, data: DataOf[T] | GPUBuffer | GPUTexture, shape: readonly number[]) {
    this.dtype = dtype;
    this.shape = checkedType({ dtype, shape }).shape;
    const tag = tagOf(data);
    if (tag === 'GPUBuffer') this.#storage = inBuffer(this, data as GPUBuffer);
    else if (tag === 'GPUTexture') this.#storage = inTexture(this, data as GPUTexture);
    else if (data !== UNFILLED) this.#storage = inArray(this, data as DataOf[T]);
  }

  /** Reads tensor text, such as `2x2xf32=[1 2][3 4]`. */
  static parse(text: string): Promise<Tensor> {
    return Session.borrow((session) => {
      const parsed = session.json('parse_text', text) as TensorType & Span;
      return Tensor.copyOf(parsed, session.bytes(parsed));
    });
  }

  /** Takes the image as it is now. It is resized and normalised on the device of whatever uses the tensor. */
  static fromImage(source: ImageBitmapSource, options: ImageOptions = {}): Tensor<'f32'> {
    const image = new Snapshot(source, options);
    return Tensor.#holding(image, { image }) as Tensor<'f32'>;
  }

  /** @internal */
  static copyOf({ dtype, shape }: TensorType, bytes: Uint8Array): Tensor {
    return new Tensor(dtype, new arrayClasses[dtype](bytes.slice().buffer), shape);
  }

  /** @internal Takes over the lease. */
  static onGpu(type: TensorType, gpu: Gpu, lease: Lease): Tensor {
    return Tensor.#holding(type, { gpu, lease });
  }

  static #holding({ dtype, shape }: TensorType, storage: Storage): Tensor {
    const tensor = new Tensor(dtype, UNFILLED, shape);
    tensor.#hold(storage);
    return tensor;
  }

  /** The WebGPU buffer that has the elements, if one does. It holds for as long as the tensor does. */
  get buffer(): GPUBuffer | undefined {
    this.#leaveRoom();
    const memory = this.storage.lease?.memory;
    return tagOf(memory) === 'GPUBuffer' ? (memory as GPUBuffer) : undefined;
  }

  /** The WebGPU texture that has the elements, if one does. It holds for as long as the tensor does. */
  get texture(): GPUTexture | undefined {
    const memory = this.storage.lease?.memory;
    return tagOf(memory) === 'GPUTexture' ? (memory as GPUTexture) : undefined;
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

  /** A copy on a device, made by way of the host. */
  async to(device: Device, { storage }: { storage?: StorageKind } = {}): Promise<Tensor<T>> {
    const [bytes, gpu] = await Promise.all([this.snapshot(), chooseGpu(device)]);
    if (!gpu) return Tensor.copyOf(this, bytes) as Tensor<T>;
    return Tensor.onGpu(this, gpu, gpu.capture(bytes, this, texelsOfKind(gpu, this, storage))) as Tensor<T>;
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
    this.#storage?.image?.dispose();
    this.#hold(undefined);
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

  /** @internal */
  isOn(gpu: Gpu): boolean {
    const { gpu: own, lease } = this.storage;
    return own ? own === gpu : lease !== undefined && gpu.name === 'webgpu';
  }

  /** @internal The same elements under another shape. */
  viewedAs(shape: readonly number[]): Tensor {
    const { storage } = this;
    const view = Tensor.#holding({ dtype: this.dtype, shape }, { ...storage, lease: storage.lease?.retain() });
    view.#home = this.#home;
    return view;
  }

  /** @internal The same elements, which stay as they are whatever becomes of this tensor. */
  share(): Tensor {
    const { host, gpu, lease } = this.storage;
    if (host) return Tensor.copyOf(this, host);
    const home = present(gpu ?? this.#home);
    return Tensor.onGpu(this, home, gpu ? present(lease).retain() : this.#duplicate(home, present(lease)));
  }

  /** @internal A copy of the bytes as they are at this moment. */
  async snapshot(): Promise<Uint8Array> {
    const { host, gpu, lease, image } = this.storage;
    if (image) return (await image.anywhere()).snapshot();
    if (!lease) return present(host).slice();
    if (gpu) return gpu.read(lease, byteLength(this));
    const home = this.#home ?? (await sharedGpu('webgpu'));
    const copy = this.#duplicate(home, lease);
    return home.read(copy, byteLength(this)).finally(() => {
      copy.release();
    });
  }

  /** @internal The elements as they are at this moment, in memory that the caller releases. */
  async captureOn(gpu: Gpu, hasFixedRows: boolean): Promise<Lease> {
    const { host, gpu: own, lease, image } = this.storage;
    if (image) return (await image.on(gpu)).captureOn(gpu, hasFixedRows);
    if (!lease || !this.isOn(gpu))
      return gpu.capture(host ?? (await this.snapshot()), this, gpu.usualTexels(this, hasFixedRows));
    if (own) return lease.retain();
    this.#home = gpu;
    return this.#duplicate(gpu, lease);
  }

  /** @internal Its memory, to be written. The runs and reads that have captured it are moved to a copy. */
  claim(gpu: Gpu): Lease {
    this.#leaveRoom();
    const { gpu: own, lease } = this.storage;
    this.#prefetched = undefined;
    this.#home = gpu;
    if (!own || !lease?.isShared) return present(lease);
    const fresh = this.#duplicate(gpu, lease);
    fresh.swap(lease);
    lease.valid = fresh.valid;
    this.#hold({ gpu, lease: fresh });
    return fresh;
  }

  /** @internal */
  async write(bytes: Uint8Array): Promise<void> {
    const { host, gpu } = this.storage;
    if (host) {
      host.set(bytes);
      return;
    }
    const home = gpu ?? this.#home ?? (await sharedGpu('webgpu'));
    const lease = this.claim(home);
    await (lease.valid = home.guard(() => {
      home.write(lease, bytes);
    }));
  }

  /** @internal Reads now what the next `data()` will give. */
  async prefetch(): Promise<void> {
    // The caller's own memory may change before then.
    if (this.storage.gpu) this.#prefetched = await this.data();
  }

  #duplicate(gpu: Gpu, lease: Lease): Lease {
    return gpu.capture(lease, this, lease.texels);
  }

  /** Moves a cache to a buffer that has its elements alone. */
  #leaveRoom(): void {
    const { gpu, lease } = this.storage;
    if (gpu && lease?.room) this.#hold({ gpu, lease: this.#duplicate(gpu, lease) });
  }

  #hold(storage: Storage | undefined): void {
    forgotten.unregister(this);
    this.#storage?.lease?.release();
    this.#storage = storage;
    this.#prefetched = undefined;
    if (storage?.lease) forgotten.register(this, storage.lease, this);
  }
}

/** Given in place of data by the factories above, which then supply the storage. */
const UNFILLED = new Uint8Array();
