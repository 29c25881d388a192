// The package in Node, with nothing set up for it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { relative } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { load, Tensor } from '../dist/index.js';
import { requestAdapter } from './dawn.ts';

const digits = new URL('../../samples/digits/digits.onnx', import.meta.url);
const seven = await Tensor.parse(readFileSync(new URL('digit.txt', digits), 'utf8'));

async function readsSeven(source, options, device) {
  using model = await load(source, options);
  assert.equal(model.device, device);
  assert.ok((await (await model.run([seven])).probabilities.data())[7] > 0.99);
}

test('a model comes from a path, a file URL or bytes, and runs on the CPU', async () => {
  const path = fileURLToPath(digits);
  for (const source of [path, relative('.', path), digits, digits.href, readFileSync(digits)])
    await readsSeven(source, {}, 'cpu');
  await assert.rejects(load('no such.onnx'), { code: 'io', message: /^no such.onnx .*ENOENT/ });
});

test('it runs on a GPUDevice that it is given', async () => {
  const device = await (await requestAdapter()).requestDevice();
  await readsSeven(digits, { device }, 'webgpu').finally(() => device.destroy());
});

test('its threads start, give the same bits as one, and let the process end', () => {
  const script = `
    import { load, Tensor } from ${JSON.stringify(new URL('../dist/index.js', import.meta.url))};
    const [online, awake] = [[], setInterval(() => undefined, 1000)];
    process.on('worker', (worker) => online.push(new Promise((resolve) => worker.on('online', resolve))));
    const x = new Tensor('f32', Float32Array.from({ length: 144 * 64 }, (_, i) => Math.sin(i)), [64, 1, 12, 12]);
    const results = new Set();
    for (const threads of [1, 3]) {
      const model = await load(${JSON.stringify(digits)}, { threads });
      for (let run = 0; run < 10; run++) {
        results.add(String(await (await model.run([x])).probabilities.data()));
        await Promise.all([...online, new Promise((resolve) => setTimeout(resolve, 30))]);
      }
    }
    clearInterval(awake);
    console.log(online.length, results.size);`;
  const printed = execFileSync(process.execPath, ['--input-type=module', '--eval', script], { timeout: 60000 });
  assert.equal(String(printed), '2 1\n');
});
