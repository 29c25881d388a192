// A large model is compiled, and on the CPU run, in a Worker. Where none can start, it works all the same.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { encode } from '../bench/onnx.ts';
import { browser, devices, needsWebGpu, page as first, routes } from './page.ts';

// y = x · w, with 8 MB of weights in a file of their own, where w[i, j] = (i + j) % 7.
const [ROWS, COLUMNS] = [1024, 2048];
const weights = Float32Array.from(
  { length: ROWS * COLUMNS },
  (_, at) => (Math.floor(at / COLUMNS) + (at % COLUMNS)) % 7,
);
// prettier-ignore
const matrix = (name: string, width: number) => [[1, name], [2, [[1, [[1, 1], [2, [[1, [[2, 'rows']]], [1, [[1, width]]]]]]]]]];
// prettier-ignore
const graph = [
  [1, [[1, 'x'], [1, 'w'], [2, 'y'], [4, 'MatMul']]],
  [5, [[1, ROWS], [1, COLUMNS], [2, 1], [8, 'w'], [13, [[1, 'location'], [2, 'wide.data']]], [14, 1]]],
  [11, matrix('x', ROWS)], [12, matrix('y', COLUMNS)],
];
// prettier-ignore
routes['/wide.onnx'] = (response) => response.end(Buffer.from(encode([[1, 8], [7, graph], [8, [[2, 17]]]])));
routes['/wide.data'] = (response) => response.end(Buffer.from(weights.buffer));

const x = Array.from({ length: ROWS }, (_, i) => i % 3);
const expected = Array.from({ length: COLUMNS }, (_, j) => x.reduce((sum, each, i) => sum + each * ((i + j) % 7), 0));

/** A new page under that policy, which counts the WebAssembly instances of its own thread. */
async function open(t, policy = "script-src 'self' 'unsafe-eval'") {
  routes['/policed'] = (response) =>
    response
      .writeHead(200, { 'content-type': 'text/html', 'content-security-policy': policy })
      .end('<!doctype html><link rel="icon" href="data:,"><title>Test</title>');
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(new URL('/policed', first.url()).href);
  await page.evaluate(async (x) => {
    const { instantiate } = WebAssembly;
    globalThis.instances = 0;
    WebAssembly.instantiate = (...given) => (instances++, instantiate(...given));
    globalThis.weft = await import('/index.js');
    globalThis.row = () => new weft.Tensor('f32', Float32Array.from(x), [1, x.length]);
    globalThis.product = async (model) => [...(await (await model.run([row()])).y.data())];
    // Given, the weights count towards the model's size from the start.
    const data = new Uint8Array(await (await fetch('/wide.data')).arrayBuffer());
    globalThis.given = { externalData: { 'wide.data': data } };
  }, x);
  return page;
}

for (const device of devices)
  test(`a large model on ${device} is the Worker's, from a URL, from bytes and from a .weft file`, async (t) => {
    const page = await open(t);
    const found = await page.evaluate(async (device) => {
      const results = [];
      const stored = await weft.compile('/wide.onnx');
      for (const [source, options] of [['/wide.onnx'], ['/wide.onnx', given], [stored], [new Blob([stored])]]) {
        using model = await weft.load(source, { device, ...options });
        const before = instances;
        results.push(await product(model), instances - before);
      }
      const before = instances;
      using model = await weft.load(stored, { device });
      await product(model);
      return [results, instances - before, given.externalData['wide.data'].length];
    }, device);
    assert.deepEqual(found, [Array(4).fill([expected, 0]).flat(), 0, weights.byteLength]);
  });

// The same product in two halves of one file, of which one is stored transposed.
const HALF = (ROWS * COLUMNS) / 2;
const flipped = Float32Array.from({ length: HALF }, (_, at) => (Math.floor(at / ROWS) + COLUMNS / 2 + (at % ROWS)) % 7);
const left = weights.filter((_, at) => at % COLUMNS < COLUMNS / 2);
// prettier-ignore
const stored = (name, values) => [5, [[1, ROWS], [1, values.length / ROWS], [2, 1], [8, name], [9, new Uint8Array(values.buffer)]]];
// prettier-ignore
const halves = (rows) => Buffer.from(encode([[1, 8], [8, [[2, 17]]], [7, [
  [1, [[1, 'flipped'], [2, 'right'], [4, 'Transpose']]],
  [1, [[1, 'right'], [2, 'same'], [4, 'Abs']]],
  [1, [[1, 'x'], [1, 'left'], [2, 'a'], [4, 'MatMul']]],
  [1, [[1, 'a'], [2, 'first'], [4, 'Relu']]],
  [1, [[1, 'x'], [1, 'same'], [2, 'second'], [4, 'MatMul']]],
  [1, [[1, 'first'], [1, 'second'], [2, 'y'], [4, 'Concat'], [5, [[1, 'axis'], [3, 1], [20, 2]]]]],
  stored('left', left), stored('flipped', flipped),
  [11, [[1, 'x'], [2, [[1, [[1, 1], [2, [[1, [rows]], [1, [[1, ROWS]]]]]]]]]]], [12, matrix('y', COLUMNS)],
]]]));
routes['/fixed.onnx'] = (response) => response.end(halves([1, 1]));
routes['/open.onnx'] = (response) => response.end(halves([2, 'rows']));

for (const device of devices)
  test(`${device}: a large model's bytes are the caller's again once it has loaded`, async (t) => {
    const page = await open(t);
    const found = await page.evaluate(async (device) => {
      const results = [];
      for (const url of ['/fixed.onnx', '/open.onnx']) {
        const bytes = new Uint8Array(await (await fetch(url)).arrayBuffer());
        using model = await weft.load(bytes, { device });
        bytes.fill(0);
        results.push(await product(model));
      }
      return [results, instances];
    }, device);
    assert.deepEqual(found, [[expected, expected], 0]);
  });

for (const device of devices)
  test(`${device}: a model and an input may lie in resizable buffers, and a model that is taken away is refused`, async (t) => {
    const page = await open(t);
    const found = await page.evaluate(async (device) => {
      const faults = [];
      addEventListener('unhandledrejection', ({ reason }) => faults.push(String(reason)));
      const resizable = (array) => {
        const copy = new array.constructor(new ArrayBuffer(array.byteLength, { maxByteLength: 2 * array.byteLength }));
        copy.set(array);
        return copy;
      };
      const bytes = new Uint8Array(await (await fetch('/open.onnx')).arrayBuffer());
      using model = await weft.load(resizable(bytes), { device });
      const x = row();
      const { y } = await model.run([new weft.Tensor('f32', resizable(await x.data()), x.shape)]);
      const { postMessage } = Worker.prototype;
      Worker.prototype.postMessage = function (message, ...rest) {
        postMessage.call(this, message, ...rest);
        if (message.path?.at(-1) === 'add') bytes.buffer.transfer();
      };
      const refusal = await weft.load(bytes, { device }).catch(({ code, message }) => `${code}: ${message}`);
      return [[...(await y.data())], refusal, faults];
    }, device);
    assert.deepEqual(found, [
      expected,
      "invalid-input: The model's array was transferred or resized while it loaded.",
      [],
    ]);
  });

test('the shaders that start while the Worker plans are not compiled again', needsWebGpu, async (t) => {
  const page = await open(t);
  const [compiled, planned] = await page.evaluate(async () => {
    const texts = [];
    const { createShaderModule } = GPUDevice.prototype;
    GPUDevice.prototype.createShaderModule = function (given) {
      texts.push(given.code);
      return createShaderModule.call(this, given);
    };
    using model = await weft.load('/fixed.onnx', { device: 'webgpu' });
    return [texts.sort(), [...(await model.inspect([row()], { budget: 0 })).shaders].sort()];
  });
  assert.deepEqual(compiled, planned);
});

test("the Worker's errors keep their class and code, and disposing ends a call", async (t) => {
  const page = await open(t);
  const found = await page.evaluate(async () => {
    const model = await weft.load('/wide.onnx', { device: 'cpu' });
    const told = (error) => `${error instanceof weft.WeftError} ${error.code}: ${error.message}`;
    const wrong = await model.run([new weft.Tensor('f32', new Float32Array(3), [1, 3])]).catch(told);
    const right = await product(model);
    const running = product(model).catch(told);
    model.dispose();
    return [wrong, right, await running];
  });
  assert.match(found[0], /^true invalid-input: .*1024/);
  assert.deepEqual(found[1], expected);
  assert.match(found[2], /^true invalid-input: .*disposed/);
});

test('an abort while the Worker waits for bytes gives its own reason', async (t) => {
  const page = await open(t);
  const head = await page.evaluate(async () => [
    ...new Uint8Array(await new Blob([await weft.compile('/wide.onnx')]).slice(0, 50000).arrayBuffer()),
  ]);
  routes['/held.weft'] = (response) => response.writeHead(200).write(Buffer.from(head));
  const reason = await page.evaluate(() =>
    weft.load('/held.weft', { device: 'cpu', signal: AbortSignal.timeout(1500) }).catch(({ name }) => name),
  );
  assert.equal(reason, 'TimeoutError');
});

for (const [policy, isInWorker] of [
  ["require-trusted-types-for 'script'; trusted-types weft", true],
  ["require-trusted-types-for 'script'; trusted-types other", false],
  ["worker-src 'none'", false],
] as const)
  test(`under ${policy}, a large model runs ${isInWorker ? 'in the Worker' : 'on the page'}`, async (t) => {
    const page = await open(t, policy);
    const found = await page.evaluate(async () => {
      const stored = await weft.compile('/wide.onnx');
      const before = instances;
      return [await product(await weft.load(stored, { device: 'cpu' })), instances === before];
    });
    assert.deepEqual(found, [expected, isInWorker]);
  });

test('a small model starts no Worker', async (t) => {
  const page = await open(t);
  const found = await page.evaluate(async () => {
    let workers = 0;
    globalThis.Worker = new Proxy(Worker, { construct: (target, given) => (workers++, new target(...given)) });
    const model = await weft.load('/digits.onnx');
    const { probabilities } = await model.run([await weft.Tensor.parse(await (await fetch('/digit.txt')).text())]);
    return [(await probabilities.data())[7] > 0.99, workers];
  });
  assert.deepEqual(found, [true, 0]);
});
