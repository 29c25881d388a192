// WebGL2's driver. Each test has a Worker, and so a context, of its own.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inWorker } from './page.ts';

test('`auto` takes hardware WebGL2 where there is no WebGPU', async () => {
  const reply = await inWorker(async (weft, url) => {
    delete WorkerNavigator.prototype.gpu;
    const { getParameter } = WebGL2RenderingContext.prototype;
    WebGL2RenderingContext.prototype.getParameter = function (name) {
      return name === this.RENDERER ? 'A GPU' : getParameter.call(this, name);
    };
    const model = await weft.load(url, { dims: { batch: 200 } });
    const { probabilities } = await model.run([await weft.Tensor.parse('200x1x12x12xf32')]);
    return [model.device, (await probabilities.data()).length];
  });
  assert.deepEqual(reply, ['webgl2', 2000]);
});

test('without EXT_color_buffer_float, `auto` moves on and `webgl2` says why not', async () => {
  const [auto, named] = await inWorker(async (weft, url) => {
    delete WorkerNavigator.prototype.gpu;
    WebGL2RenderingContext.prototype.getExtension = () => null;
    WebGL2RenderingContext.prototype.getParameter = () => 'A GPU';
    return [
      (await weft.load(url, { dims: { batch: 200 } })).device,
      await weft.load(url, { device: 'webgl2' }).catch((e) => `${e.code}: ${e.message}`),
    ];
  });
  assert.equal(auto, 'cpu');
  assert.match(named, /^device: .*lacks EXT_color_buffer_float/);
});

test('a steady run creates nothing and asks nothing that stalls, and dispose deletes everything', async () => {
  const reply = await inWorker(async (weft, url) => {
    const prototype = WebGL2RenderingContext.prototype;
    const live = new Set();
    let calls = [];
    const watch = (name, see) => {
      const original = prototype[name];
      prototype[name] = function (...args) {
        const result = original.apply(this, args);
        see(result, ...args);
        return result;
      };
    };
    for (const kind of ['Texture', 'Framebuffer', 'Buffer', 'Program', 'Shader']) {
      watch(`create${kind}`, (made) => live.add(made) && calls.push(kind));
      watch(`delete${kind}`, (_, gone) => live.delete(gone));
    }
    for (const name of ['getError', 'finish', 'getParameter', 'getProgramParameter'])
      watch(name, () => calls.push(name));
    watch('readPixels', (_, ...args) => typeof args[6] === 'number' || calls.push('readPixels into an array'));
    watch('clientWaitSync', (_, ...args) => args[2] === 0 || calls.push('a wait'));
    const model = await weft.load(url, { device: 'webgl2' });
    const inputs = await Promise.all(['1x1x12x12xf32', '3x1x12x12xf32'].map((text) => weft.Tensor.parse(text)));
    for (let i = 0; i < 10; i++) {
      if (i === 2) calls = [];
      for (const x of inputs) {
        using results = await model.run([x]);
        await results.probabilities.data();
      }
    }
    const steady = [...calls];
    await model.run([inputs[0]]);
    model.dispose();
    return [steady, live.size];
  });
  assert.deepEqual(reply, [[], 0]);
});

test('running out of memory is an error, never zeros, and the next run is right', async () => {
  const [message, total] = await inWorker(async (weft, url) => {
    const model = await weft.load(url, { device: 'webgl2' });
    const run = async (batch) =>
      (await model.run([await weft.Tensor.parse(`${batch}x1x12x12xf32`)])).probabilities.data();
    await run(1);
    const { getError } = WebGL2RenderingContext.prototype;
    WebGL2RenderingContext.prototype.getError = function () {
      WebGL2RenderingContext.prototype.getError = getError;
      return this.OUT_OF_MEMORY;
    };
    return [await run(9).catch((e) => `${e.code}: ${e.message}`), (await run(9)).reduce((a, b) => a + b)];
  });
  assert.equal(message, 'device: WebGL2 failed: out of memory.');
  assert.ok(Math.abs(total - 9) < 1e-4);
});

test('a lost context fails reads and runs, resolves `lost`, and loading again works', async () => {
  const [read, lost, run, again] = await inWorker(async (weft, url) => {
    const { getContext } = OffscreenCanvas.prototype;
    let gl;
    OffscreenCanvas.prototype.getContext = function (...args) {
      return (gl = getContext.apply(this, args));
    };
    const x = await weft.Tensor.parse('1x1x12x12xf32');
    const model = await weft.load(url, { device: 'webgl2' });
    const reading = (await model.run([x])).probabilities.data().catch((e) => e.message);
    gl.getExtension('WEBGL_lose_context').loseContext();
    const replies = [await reading, (await model.lost).code, await model.run([x]).catch((e) => e.message)];
    const next = await weft.load(url, { device: 'webgl2' });
    return [...replies, (await (await next.run([x])).probabilities.data()).reduce((a, b) => a + b)];
  }, /CONTEXT_LOST_WEBGL/);
  for (const message of [read, run]) assert.match(message, /^The GPU device was lost/);
  assert.equal(lost, 'device');
  assert.ok(Math.abs(again - 1) < 1e-5);
});
