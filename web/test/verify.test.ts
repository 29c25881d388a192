// verify().
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { page } from './page.ts';

// The sum has no bits left for its small terms in f32, and the reference adds in f64.
const cancelling = `func.func @main(%x: tensor<1x4xf32>, %y: tensor<4x1xf32>) -> tensor<1x1xf32> {
  %0 = stablehlo.negate %x : tensor<1x4xf32>
  %1 = stablehlo.dot %0, %y : (tensor<1x4xf32>, tensor<4x1xf32>) -> tensor<1x1xf32>
  %2 = stablehlo.abs %1 : tensor<1x1xf32>
  %3 = stablehlo.sqrt %2 : tensor<1x1xf32>
  return %3 : tensor<1x1xf32>
}`;

for (const device of ['webgpu', 'webgl2']) {
  test(`${device}: verify finds that a sound model agrees`, async () => {
    const verdict = await page.evaluate((device) => weft.verify('digits.onnx', [seven], { device }), device);
    assert.deepEqual([verdict.agrees, verdict.node, verdict.outputs.length], [true, null, 1]);
    assert.ok(verdict.outputs[0].error < 1e-5);
  });

  test(`${device}: verify names the node where the two part`, async () => {
    const [verdict, lenient] = await page.evaluate(
      async ({ device, cancelling }) => {
        const inputs = await Promise.all(['1x4xf32=1e9 1 1 -1e9', '4x1xf32=1'].map((text) => weft.Tensor.parse(text)));
        return Promise.all(
          [undefined, 2].map((tolerance) => weft.verify(new Blob([cancelling]), inputs, { device, tolerance })),
        );
      },
      { device, cancelling },
    );
    assert.equal(verdict.agrees, false);
    assert.match(verdict.node.name, /stablehlo\.dot/);
    assert.deepEqual([verdict.node.inputs, verdict.node.type], [['f32[1, 4]', 'f32[4, 1]'], 'f32[1, 1]']);
    assert.match(verdict.node.worst, /-2 on the reference/);
    assert.equal(lenient.agrees, true);
  });
}

test('verify needs a GPU', async () => {
  const message = await page.evaluate(() =>
    weft.verify('digits.onnx', [seven], { device: 'cpu' }).catch((error) => error.message),
  );
  assert.match(message, /no GPU to verify/);
});
