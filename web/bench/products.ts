// The matmul lab's contenders: A[M, K] times B[N, K] transposed, in each form of storage.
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
export type Measure = (repeat: Repeat) => Promise<number>;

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
  time(measure: Measure): Promise<Times>;
  result(): Promise<ArrayLike<number>>;
}

/** Of a new result, once the GPU and the browser are at rest. */
async function timeReadback(call: Repeat, read: () => Promise<unknown>): Promise<number> {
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
      time: async (measure) => {
        const parts = { retiling: 0, product: 0 };
        await model.run(inputs, {
          into: { c },
          onSteps: async (steps) => {
            for (const step of steps)
              parts[step.description.startsWith('matmul') ? 'product' : 'retiling'] += await measure((count) =>
                step.repeat(count),
              );
          },
        });
        return { ...parts, call: await measure(call), readback: await timeReadback(call, () => c.data()) };
      },
    };
  };
}

function tfjs(backend: 'webgpu' | 'webgl') {
  return async ({ m, k, n, a, b }: Problem): Promise<Product> => {
    const tf = await import('@tensorflow/tfjs-core');
    await (backend === 'webgl' ? import('@tensorflow/tfjs-backend-webgl') : import('@tensorflow/tfjs-backend-webgpu'));
    if (!(await tf.setBackend(backend))) throw new Error(`TF.js has no ${backend}`);
    const [left, right] = [tf.tensor(a, [m, k]), tf.tensor(b, [n, k])];
    const one = tf.ones([4, 4]);
    let c = tf.matMul(left, right, false, true);
    const call: Repeat = async (count) => {
      for (let i = 0; i < count; i++) {
        c.dispose();
        c = tf.matMul(left, right, false, true);
      }
      // A product always runs on the GPU, where TF.js would slice a small tensor on the CPU.
      const marker = tf.matMul(one, one);
      await marker.data();
      marker.dispose();
    };
    await call(1);
    return {
      result: () => c.data(),
      time: async (measure) => ({ call: await measure(call), readback: await timeReadback(call, () => c.data()) }),
    };
  };
}

export const products: Record<string, Record<string, (problem: Problem) => Promise<Product>>> = {
  webgl2: {
    'one float a texel': weft('webgl2', 'r32float', 'never'),
    'four floats a texel': weft('webgl2', 'rgba32float', 'never'),
    '4x4 re-tiled': weft('webgl2', 'rgba32float', 'always'),
    'as Weft chooses': weft('webgl2', 'rgba32float'),
    'TF.js': tfjs('webgl'),
  },
  webgpu: {
    'one float a texel': weft('webgpu', 'r32float'),
    'four floats a texel': weft('webgpu', 'rgba32float'),
    'buffers, re-tiled': weft('webgpu', 'buffer', 'always'),
    buffers: weft('webgpu', 'buffer'),
    'TF.js': tfjs('webgpu'),
  },
};
