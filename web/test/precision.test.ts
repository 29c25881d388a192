// precision: 'f16', with and without the features that it can use.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { relativeError } from '../bench/check.ts';
import { load, Tensor, verify } from '../dist/index.js';
import { requestAdapter } from './dawn.ts';

const [M, K, N] = [384, 64, 128];
const noise = (length, scale = 1) => Float32Array.from({ length }, (_, i) => Math.sin(i * i + length) * scale);
const layer = (weights) =>
  new TextEncoder().encode(`func.func @main(%x: tensor<${M}x${K}xf32>) -> tensor<${M}x${N}xf32> {
    %w = stablehlo.constant dense<"0x${Buffer.from(weights.buffer).toString('hex')}"> : tensor<${K}x${N}xf32>
    %y = stablehlo.dot %x, %w : (tensor<${M}x${K}xf32>, tensor<${K}x${N}xf32>) -> tensor<${M}x${N}xf32>
    return %y : tensor<${M}x${N}xf32>
  }`);
const file = layer(noise(K * N));
const inputs = [new Tensor('f32', noise(M * K), [M, K])];

const devices = [];
after(() => {
  for (const device of devices) device.destroy();
});

async function open(...requiredFeatures) {
  devices.push(await (await requestAdapter()).requestDevice({ requiredFeatures }));
  return devices.at(-1);
}

async function resultOf(options) {
  using model = await load(file, options);
  const [y] = Object.values(await model.run(inputs));
  return { y: await y.data(), plan: await model.inspect(inputs, { budget: 0 }) };
}

const exact = (await resultOf({ device: 'cpu' })).y;
const ALL = ['shader-f16', 'subgroups', 'chromium-experimental-subgroup-matrix'];

for (const [name, features, code] of [
  ['with subgroup matrices', ALL, /subgroupMatrixMultiply/],
  ['with f16 alone', ['shader-f16'], /fma\(vec4<f16>/],
]) {
  test(`${name}, weights take half the room, and results are close`, async () => {
    const { y, plan } = await resultOf({ device: await open(...features), precision: 'f16' });
    assert.match(plan.shaders[0], code);
    assert.equal(plan.weightBytes, K * N * 2);
    assert.ok(relativeError(y, exact) < 2e-3);
  });
}

test('it is f32 unless f16 is both asked for and there', async () => {
  for (const options of [{ device: await open(...ALL) }, { device: await open(), precision: 'f16' }])
    assert.ok(relativeError((await resultOf(options)).y, exact) < 1e-6);
});

test('verify runs at that precision, and allows for it', async () => {
  const options = { device: await open('shader-f16'), precision: 'f16' };
  assert.equal((await verify(file, inputs, options)).agrees, true);
  assert.equal((await verify(file, inputs, { ...options, tolerance: 1e-5 })).agrees, false);
});

test('a weight that f16 cannot hold is refused, and so is another precision', async () => {
  const device = await open('shader-f16');
  await assert.rejects(load(layer(noise(K * N, 1e5)), { device, precision: 'f16' }), {
    code: 'unsupported',
    message: /which f16 cannot hold. Use precision f32/,
  });
  await assert.rejects(load(file, { device, precision: 'half' }), { code: 'invalid-input', message: /not "half"/ });
});
