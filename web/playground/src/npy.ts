// NumPy's .npy files, in Weft's types.
import { dump, parse, type DType as Descr } from 'npyjs';
import type { DataOf, DType } from 'weft';
import { numbersOf } from './numbers.js';
import type { Output } from './protocol.js';

const DTYPES: Partial<Record<Descr, DType>> = {
  b1: 'bool',
  f2: 'f16',
  f4: 'f32',
  f8: 'f64',
  i1: 'i8',
  i2: 'i16',
  i4: 'i32',
  i8: 'i64',
  u1: 'u8',
  u2: 'u16',
  u4: 'u32',
  u8: 'u64',
};

export function readNpy(bytes: ArrayBuffer): Pick<Output, 'dtype' | 'shape' | 'data'> {
  const array = parse(bytes, { convertFloat16: false });
  const dtype = DTYPES[array.dtype];
  if (!dtype) throw new Error(`its elements are '${array.dtype}', which is not a tensor type`);
  if (array.fortranOrder) throw new Error('it is in Fortran order; save np.ascontiguousarray(x)');
  const data = dtype === 'bool' ? Uint8Array.from(array.data as Uint8Array) : (array.data as DataOf[DType]);
  return { dtype, shape: array.shape, data };
}

/** NumPy has no bf16, so that is widened to f32. */
export function writeNpy(output: Output): Blob {
  const dtype = (Object.keys(DTYPES) as Descr[]).find((descr) => DTYPES[descr] === output.dtype);
  const data = dtype ? output.data : Float32Array.from(numbersOf(output));
  return new Blob([dump(data, [...output.shape], { dtype: dtype ?? 'f4' })]);
}
