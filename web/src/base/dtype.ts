// Element types, and the typed arrays that hold them.

/** Half floats are held as their bits, and bools as bytes of 0 or 1. */
export interface DataOf {
  f16: Uint16Array;
  bf16: Uint16Array;
  f32: Float32Array;
  f64: Float64Array;
  i8: Int8Array;
  i16: Int16Array;
  i32: Int32Array;
  i64: BigInt64Array;
  u8: Uint8Array;
  u16: Uint16Array;
  u32: Uint32Array;
  u64: BigUint64Array;
  bool: Uint8Array;
}

export type DType = keyof DataOf;

export interface TensorType {
  readonly dtype: DType;
  readonly shape: readonly number[];
}

interface ArrayClass<Data> {
  readonly name: string;
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBufferLike, byteOffset?: number, length?: number): Data;
}

export const arrayClasses: { readonly [T in DType]: ArrayClass<DataOf[T]> } = {
  f16: Uint16Array,
  bf16: Uint16Array,
  f32: Float32Array,
  f64: Float64Array,
  i8: Int8Array,
  i16: Int16Array,
  i32: Int32Array,
  i64: BigInt64Array,
  u8: Uint8Array,
  u16: Uint16Array,
  u32: Uint32Array,
  u64: BigUint64Array,
  bool: Uint8Array,
};

export const elementCount = (shape: readonly number[]): number => shape.reduce((count, size) => count * size, 1);

export const byteLength = ({ dtype, shape }: TensorType): number =>
  elementCount(shape) * arrayClasses[dtype].BYTES_PER_ELEMENT;

export const bytesOf = (view: ArrayBufferView): Uint8Array =>
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

export const sameType = (a: TensorType, b: TensorType): boolean =>
  a.dtype === b.dtype && a.shape.length === b.shape.length && a.shape.every((size, axis) => size === b.shape[axis]);

/** As in messages: `f32[2, 3]`. */
export const typeName = ({ dtype, shape }: { dtype: DType; shape: readonly (number | string)[] | null }): string =>
  `${dtype}[${shape?.join(', ') ?? '...'}]`;

/** As in tensor text: `2x3xf32`. */
export const typeText = ({ dtype, shape }: TensorType): string => [...shape, dtype].join('x');

/** A copy, if their buffer can change its length. Neither GPU API takes such a view. */
export function withFixedLength(bytes: Uint8Array): Uint8Array {
  const { resizable, growable } = bytes.buffer as { resizable?: boolean; growable?: boolean };
  return (resizable ?? growable) ? bytes.slice() : bytes;
}
