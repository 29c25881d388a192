// The matmul lab's contenders: Weft's forms of storage, and TF.js.
import { forms, timeCall, timeReadback, type Problem, type Product, type Repeat } from './matmul.js';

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
      time: async (budget) => ({
        call: await timeCall(call, budget),
        readback: await timeReadback(call, () => c.data()),
      }),
      dispose: () => {
        tf.dispose([left, right, one, c]);
      },
    };
  };
}

export const products: Record<string, Record<string, (problem: Problem) => Promise<Product>>> = {
  webgl2: { ...forms.webgl2, 'TF.js': tfjs('webgl') },
  webgpu: { ...forms.webgpu, 'TF.js': tfjs('webgpu') },
};
