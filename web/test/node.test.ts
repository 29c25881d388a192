// The package in Node, with nothing set up for it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { load, Tensor } from '../dist/index.js';
import { requestAdapter } from './dawn.ts';
import { addingExternal, stepping } from './graphs.ts';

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

/** A new folder of files, and of links where the content is a string. */
function folderOf(context, entries: Record<string, Uint8Array | string>): string {
  const folder = mkdtempSync(join(tmpdir(), 'weft 模型 #1%-'));
  context.after(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(entries)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof content === 'string') symlinkSync(content, path);
    else writeFileSync(path, content);
  }
  return folder;
}

const weights = new Uint8Array(Float32Array.of(1, 2, 3, 4).buffer);

test("weights may be links within the model's folder, or in a cache that is made of links", async (context) => {
  const folder = folderOf(context, {
    'plain/model.onnx': addingExternal('w.bin'),
    'plain/w.bin': 'parts/real.bin',
    'plain/parts/real.bin': weights,
    alias: 'plain',
    'cache/blobs/1a': addingExternal('model.onnx_data'),
    'cache/blobs/2b': weights,
    'cache/snapshots/3c/onnx/model.onnx': '../../../blobs/1a',
    'cache/snapshots/3c/onnx/model.onnx_data': '../../../blobs/2b',
    'hub/blobs/4d/4d5e': addingExternal('w.bin'),
    'hub/blobs/6f/6f70': weights,
    'hub/models--a--b/blobs/4d5e': '../../blobs/4d/4d5e',
    'hub/models--a--b/blobs/6f70': '../../blobs/6f/6f70',
    'hub/models--a--b/snapshots/3c/model.onnx': '../../blobs/4d5e',
    'hub/models--a--b/snapshots/3c/w.bin': '../../blobs/6f70',
  });
  for (const path of ['plain', 'alias', 'cache/snapshots/3c/onnx', 'hub/models--a--b/snapshots/3c']) {
    using model = await load(join(folder, path, 'model.onnx'));
    assert.equal(await (await model.run([await Tensor.parse('4xf32=10')])).y.text(), '4xf32=11 12 13 14');
  }
});

test("no link leads out of the model's folder", async (context) => {
  const folder = folderOf(context, {
    'model-private/w.bin': weights,
    'model/file.onnx': addingExternal('w.bin'),
    'model/w.bin': '../model-private/w.bin',
    'model/folder.onnx': addingExternal('parts/w.bin'),
    'model/parts': '../model-private',
    'real.onnx': addingExternal('w.bin'),
    'model/linked.onnx': '../real.onnx',
  });
  for (const name of ['file.onnx', 'folder.onnx', 'linked.onnx'])
    await assert.rejects(load(join(folder, 'model', name)), {
      code: 'invalid-model',
      message: /a link out of its folder/,
    });
});

test('an endless loop ends on its signal', async () => {
  using model = await load(stepping);
  const scalars = (...values) => values.map((value) => new Tensor('f32', Float32Array.of(value), []));
  await assert.rejects(model.run(scalars(0, 0, 1), { signal: AbortSignal.timeout(200) }), { name: 'TimeoutError' });
  assert.equal(await (await model.run(scalars(1, 3, 8))).y.text(), 'f32=10');
});

test('so does one that reads only constants', async () => {
  const text = `func.func @main(%x: tensor<f32>) -> tensor<f32> {
    %one = stablehlo.constant dense<1.0> : tensor<f32>
    %last = stablehlo.while(%i = %one) : tensor<f32> cond {
      %more = stablehlo.compare GE, %i, %one : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %next = stablehlo.add %i, %one : tensor<f32>
      stablehlo.return %next : tensor<f32>
    }
    %y = stablehlo.add %x, %last : tensor<f32>
    return %y : tensor<f32>
  }`;
  using model = await load(new Blob([text]));
  const running = model.run([await Tensor.parse('f32=0')], { signal: AbortSignal.timeout(200) });
  await assert.rejects(running, { name: 'TimeoutError' });
});
