// A photo or a camera frame as a tensor of the type that a function takes.
import { Tensor } from 'weft';
import type { Normalisation } from '../protocol.js';

/** `zeros` has the wanted type. It is filled and given back, unless it is f32, which stays on the device. */
export async function pictureTensor(
  picture: ImageBitmap,
  zeros: Tensor,
  { mean, std }: Normalisation,
): Promise<Tensor> {
  const { dtype, shape } = zeros;
  const toUnit = (pixels: number): number => pixels / 255;
  const floats = Tensor.fromImage(picture, { shape, mean: mean.map(toUnit), std: std.map(toUnit) });
  if (dtype === 'f32') return floats;
  const values = await floats.data().finally(() => {
    floats.dispose();
  });
  if (dtype === 'f16' && 'Float16Array' in globalThis)
    return new Tensor(dtype, new Uint16Array(Float16Array.from(values).buffer), shape);
  if (dtype !== 'u8' && dtype !== 'i8' && dtype !== 'i32') throw new Error(`A picture cannot be made into ${dtype}`);
  const [low, high] = ({ u8: [0, 255], i8: [-128, 127], i32: [-(2 ** 31), 2 ** 31 - 1] } as const)[dtype];
  const whole = (await zeros.data()) as Uint8Array | Int8Array | Int32Array;
  whole.set(values.map((value) => Math.min(Math.max(Math.round(value), low), high)));
  return zeros;
}
