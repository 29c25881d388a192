// Model.inspect and compile, against the command line.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { page } from './page.ts';

const [cli, digits] = ['../../build/native/weft', '../../samples/digits/digits.onnx'].map(
  (path) => new URL(path, import.meta.url).pathname,
);

const mixed = `func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.abs %x : tensor<2xf32>
  %1 = stablehlo.exponential %0 : tensor<2xf32>
  %2 = stablehlo.convert %1 : (tensor<2xf32>) -> tensor<2xf64>
  %3 = stablehlo.sine %2 : tensor<2xf64>
  %4 = stablehlo.convert %3 : (tensor<2xf64>) -> tensor<2xf32>
  %5 = stablehlo.dot %4, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  %6 = stablehlo.broadcast_in_dim %5, dims = [] : (tensor<f32>) -> tensor<2xf32>
  return %6 : tensor<2xf32>
}`;

for (const [device, language] of [
  ['webgpu', /@compute/],
  ['webgl2', /^#version 300 es/],
]) {
  test(`${device}: inspect gives the command line's plan, timed, and leaves the model as it was`, async () => {
    const { plan, isRight } = await page.evaluate(async (device) => {
      using model = await weft.load('digits.onnx', { device });
      return { plan: await model.inspect([seven]), isRight: await readsSeven(await model.run([seven])) };
    }, device);
    const expected = JSON.parse(
      execFileSync(cli, ['inspect', digits, '--json', '--plan', `--device=${device}`], { stdio: 'pipe' }),
    ).plan;
    const outline = ({ steps }) =>
      steps.map(({ device, result, origin, flops, bytes }) => [device, result, origin, flops, bytes]);
    assert.deepEqual(outline(plan), outline(expected));
    assert.equal(plan.weightBytes, expected.weightBytes);
    assert.equal(plan.activationBytes, expected.activationBytes);
    // The model's first layer is a convolution with a bias, and a ReLU.
    assert.deepEqual(plan.steps.find(({ ops }) => ops.includes('conv')).ops.slice(-3), ['conv', 'add', 'max']);
    for (const { shader, time } of plan.steps) {
      assert.match(plan.shaders[shader], language);
      assert.ok(time > 0);
    }
    assert.ok(isRight);
  });

  test(`${device}: inspect marks a CPU step, and writes no destination`, async () => {
    const { steps, kept } = await page.evaluate(
      async ({ device, mixed }) => {
        using model = await weft.load(new Blob([mixed]), { device });
        using output0 = await counting([2]).to(device);
        const { steps } = await model.inspect([counting([2])], { budget: 0, into: { output0 } });
        return { steps, kept: await output0.text() };
      },
      { device, mixed },
    );
    assert.deepEqual(steps[0].ops, ['abs', 'exp']);
    const others = steps.filter((step) => step.device !== device);
    assert.deepEqual(
      others.map(({ device, shader, ops }) => [device, shader, ops]),
      [['cpu', null, ['cast', 'sin', 'cast']]],
    );
    assert.equal(kept, '2xf32=1 2');
  });
}

test('cpu: inspect gives one step', async () => {
  const plan = await page.evaluate(async () => (await weft.load('digits.onnx', { device: 'cpu' })).inspect([seven]));
  assert.deepEqual(
    plan.steps.map(({ device, result, shader }) => [device, result, shader]),
    [['cpu', 'f32[1, 10]', null]],
  );
});

test('inspect and retiling refuse what makes no sense, and inspect can be stopped', async () => {
  const messages = await page.evaluate(async () => {
    using model = await weft.load('digits.onnx', { device: 'webgpu' });
    return [
      await failure(() => model.inspect([])),
      await failure(() => model.inspect([seven], { budget: NaN })),
      await failure(() => model.inspect([seven], { budget: 300, signal: AbortSignal.timeout(50) })),
      await failure(() => weft.load('digits.onnx', { retiling: true })),
    ];
  });
  assert.match(messages[0], /^invalid-input: Input 'image' is missing/);
  assert.equal(messages[1], 'invalid-input: The budget cannot be NaN milliseconds.');
  assert.match(messages[2], /timed out/);
  assert.match(messages[3], /^invalid-input: The option retiling must be/);
});

test("compile gives the command line's file, and is not in weft/runtime", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'weft-'));
  execFileSync(cli, ['compile', digits, '--dim=batch=1', '-o', join(folder, 'digits.weft')]);
  const expected = [...readFileSync(join(folder, 'digits.weft'))];
  rmSync(folder, { recursive: true });
  const found = await page.evaluate(async () => {
    const file = await weft.compile('digits.onnx', { dims: { batch: 1 } });
    using model = await weft.load(file);
    return {
      bytes: [...(await file.bytes())],
      isRight: await readsSeven(await model.run([seven])),
      refusal: (await failure(() => weft.compile('short.onnx'))).split(':')[0],
      inRuntime: 'compile' in (await import('/runtime.js')),
    };
  });
  assert.deepEqual(found, { bytes: expected, isRight: true, refusal: 'invalid-model', inRuntime: false });
});
