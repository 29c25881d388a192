// A[M, K] times B[N, K] transposed, in each of Weft's forms of storage. The benchmark and the playground both run it.
import { load, Tensor, type LoadOptions, type StorageKind } from 'weft';
import { onnxModel } from './onnx.js';

export interface Problem {
  m: number;
  k: number;
  n: number;
  a: Float32Array<ArrayBuffer>;
  b: Float32Array<ArrayBuffer>;
}

/** Does a piece of work `count` times, and settles when the GPU has finished. */
export type Repeat = (count: number) => Promise<unknown>;

/** Milliseconds, with operands and result on the GPU. */
export interface Times {
  /** Weft's kernels alone. TF.js does not show its own apart. */
  retiling?: number;
  product?: number;
  /** One whole call: both of those, and the library's overhead. */
  call: number;
  readback: number;
}

export interface Product {
  /** Each part is repeated for `budget` milliseconds. */
  time(budget: number): Promise<Times>;
  result(): Promise<ArrayLike<number>>;
  dispose(): void;
}

/** `text` is MxKxN. */
export function problemOf(text: string): Problem {
  const [m = 0, k = 0, n = 0] = text.split('x').map(Number);
  let seed = 1;
  const random = (): number => (seed = (seed * 48271) % 0x7fffffff) / 0x40000000 - 1;
  return { m, k, n, a: Float32Array.from({ length: m * k }, random), b: Float32Array.from({ length: n * k }, random) };
}

export function onTheCpu({ m, k, n, a, b }: Problem): Float32Array {
  return Float32Array.from({ length: m * n }, (_, i) => {
    const [left, right] = [Math.floor(i / n) * k, (i % n) * k];
    let sum = 0;
    for (let step = 0; step < k; step++) sum += (a[left + step] ?? NaN) * (b[right + step] ?? NaN);
    return sum;
  });
}

/** Repeats the work until the wait at the end, which is a millisecond or two, is a small part of it. */
export async function timeCall(repeat: Repeat, budget: number): Promise<number> {
  for (let count = 1; ;) {
    const start = performance.now();
    await repeat(count);
    const elapsed = performance.now() - start;
    if (elapsed >= budget) return elapsed / count;
    count = Math.ceil(count * Math.min((1.3 * budget) / elapsed, 30));
  }
}

/** Of a new result, once the GPU and the browser are at rest. */
export async function timeReadback(call: Repeat, read: () => Promise<unknown>): Promise<number> {
  let best = Infinity;
  for (let i = 0; i < 3; i++) {
    await call(1);
    const start = performance.now();
    await read();
    best = Math.min(best, performance.now() - start);
  }
  return best;
}

function weft(device: 'webgpu' | 'webgl2', storage: StorageKind, retiling?: LoadOptions['retiling']) {
  return async ({ m, k, n, a, b }: Problem): Promise<Product> => {
    const file = onnxModel(
      { a: [m, k], b: [n, k] },
      [
        ['Transpose', ['b'], 't'],
        ['MatMul', ['a', 't'], 'c'],
      ],
      ['c'],
    );
    const model = await load(file, { device, retiling });
    const resident = (data: Float32Array, shape: number[]): Promise<Tensor> =>
      new Tensor('f32', data, shape).to(device, { storage });
    const inputs = [await resident(a, [m, k]), await resident(b, [n, k])];
    const c = await resident(new Float32Array(m * n), [m, n]);
    // Reading one element waits for all that came before it.
    const marker = await resident(new Float32Array(1), [1]);
    const call: Repeat = async (count) => {
      for (let i = 0; i < count; i++) await model.run(inputs, { into: { c } });
      await marker.data();
    };
    await call(1);
    return {
      result: async () => (await c.data()) as Float32Array,
      time: async (budget) => {
        const parts = { retiling: 0, product: 0 };
        for (const { ops, time } of (await model.inspect(inputs, { into: { c }, budget })).steps)
          parts[ops.includes('matmul') ? 'product' : 'retiling'] += time;
        return { ...parts, call: await timeCall(call, budget), readback: await timeReadback(call, () => c.data()) };
      },
      dispose: () => {
        for (const held of [...inputs, c, marker, model]) held.dispose();
      },
    };
  };
}

export const forms = {
  webgl2: {
    'one float a texel': weft('webgl2', 'r32float', 'never'),
    'four floats a texel': weft('webgl2', 'rgba32float', 'never'),
    '4x4 re-tiled': weft('webgl2', 'rgba32float', 'always'),
    'as Weft chooses': weft('webgl2', 'rgba32float'),
  },
  webgpu: {
    'one float a texel': weft('webgpu', 'r32float'),
    'four floats a texel': weft('webgpu', 'rgba32float'),
    'buffers, re-tiled': weft('webgpu', 'buffer', 'always'),
    buffers: weft('webgpu', 'buffer'),
  },
};
