// Large inputs and results travel in parts.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { onnxModel } from '../bench/onnx.ts';
import { gpus, page } from './page.ts';

const model = [
  ...onnxModel(
    { x: null },
    [
      ['Neg', ['x'], 'y'],
      ['Identity', ['x'], 'z'],
    ],
    ['y', 'z'],
  ),
];

for (const device of gpus)
  test(`${device}: tensors of every size come back whole, however many are on their way`, async () => {
    const wrong = await page.evaluate(
      async ({ device, model }) => {
        using negate = await weft.load(Uint8Array.from(model), { device });
        const valueAt = (run, i) => run + (i % 8191);
        const lengths = [65535, 65536, 65537, 262145, 700001, ...Array(9).fill(600003)];
        const faults = [];
        // The second time, the staging buffers are there.
        for (let round = 0; round < 2; round++) {
          const reads = lengths.map(async (length, run) => {
            const x = Float32Array.from({ length }, (_, i) => valueAt(run, i));
            using results = await negate.run([new weft.Tensor('f32', x, [length])]);
            const [y, z] = await Promise.all([results.y.data(), results.z.data()]);
            const isRight = y.length === length && x.every((value, i) => y[i] === -value && z[i] === value);
            if (!isRight) faults.push(run);
          });
          await Promise.all(reads);
        }
        return faults;
      },
      { device, model },
    );
    assert.deepEqual(wrong, []);
  });
