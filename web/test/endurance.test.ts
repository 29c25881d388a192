// Many calls at once, and many in a row.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cubing, defineRunsRight, negating } from './graphs.ts';
import { javaScriptBytes, page } from './page.ts';

await page.evaluate(defineRunsRight);
await page.evaluate(
  async (more) => {
    Object.assign(models, more);
    const watch = (owner, name, see) => {
      const original = owner[name];
      owner[name] = function (...args) {
        const result = original.apply(this, args);
        see(result, this, ...args);
        return result;
      };
    };
    const live = new Set();
    for (const kind of ['Buffer', 'Texture']) {
      watch(GPUDevice.prototype, `create${kind}`, (made) => live.add(made));
      watch(globalThis[`GPU${kind}`].prototype, 'destroy', (_, gone) => live.delete(gone));
    }
    for (const kind of ['Buffer', 'Texture', 'Framebuffer', 'Program', 'Shader', 'Sync']) {
      watch(WebGL2RenderingContext.prototype, kind === 'Sync' ? 'fenceSync' : `create${kind}`, (made) =>
        live.add(made),
      );
      watch(WebGL2RenderingContext.prototype, `delete${kind}`, (_, gl, gone) => live.delete(gone));
    }
    let compiler, kernels;
    watch(WebAssembly, 'instantiate', async (instance, _, module, imports) => {
      kernels = imports.env?.memory ?? kernels;
      const { exports } = await instance;
      if (exports.allocate) compiler = exports;
    });
    // The page's first copy of the package started before this could see it.
    globalThis.weft = await import('/index.js?again');

    /** The memory's size hides a leak for as long as it has room, so this takes all of that room and counts it. */
    const compilerBytes = () => {
      const size = compiler.memory.buffer.byteLength;
      const blocks = [];
      while (compiler.memory.buffer.byteLength === size) blocks.push(compiler.allocate(60));
      blocks.forEach((block) => compiler.release(block));
      // Each has a header of four bytes.
      return size - 64 * blocks.length;
    };
    globalThis.levels = () => ({ objects: live.size, compiler: compilerBytes(), kernels: kernels?.buffer.byteLength });
  },
  { cubing, negating },
);

const levels = async () => ({ ...(await page.evaluate(() => levels())), script: await javaScriptBytes() });

/** Leaking the smallest block there is in each call would be more than this allows. */
function assertLevel(after, before, calls) {
  const figures = JSON.stringify({ before, after });
  assert.deepEqual([after.objects, after.kernels], [before.objects, before.kernels], figures);
  assert.ok(after.compiler - before.compiler < 16 * calls, figures);
  // The engine's own code and caches come and go.
  if (after.script !== undefined) assert.ok(after.script - before.script < 300_000, figures);
}

for (const device of ['webgpu', 'webgl2', 'cpu']) {
  const evaluate = (work) => page.evaluate(work, device);

  test(`${device}: 200 overlapping runs on two models are all right`, async () => {
    const outcomes = await evaluate(async (device) => {
      using cubing = await weft.load(models.cubing, { device });
      using negating = await weft.load(models.negating, { device });
      const names = Array.from({ length: 200 }, (_, i) => ((i * i) % 5 < 2 ? 'cubing' : 'negating'));
      return await Promise.all(names.map((name, i) => runsRight({ cubing, negating }[name], name, 1 + (i % 11), i)));
    });
    assert.deepEqual(outcomes, Array(200).fill(true));
  });

  test(`${device}: 10,000 runs with changing shapes leave memory at its level`, async () => {
    // A model keeps calls for fewer shapes than these, so each run pushes one out.
    const runThousands = (thousands) =>
      page.evaluate(async (thousands) => {
        for (let i = 1; i <= 1000 * thousands; i++) {
          const n = 1 + ((i * 7) % 40);
          if (i % 125 > 0) (await model.run([rows(n)])).y.dispose();
          else if (!(await runsRight(model, 'cubing', n, i))) throw new Error(`run ${i} is wrong`);
        }
      }, thousands);
    const { objects } = await levels();
    await evaluate(async (device) => void (globalThis.model = await weft.load(models.cubing, { device })));
    await runThousands(2);
    const warm = await levels();
    await runThousands(8);
    assertLevel(await levels(), warm, 8000);
    await page.evaluate(() => model.dispose());
    assert.equal((await levels()).objects, objects);
  });

  test(`${device}: 200 loads and disposals leave memory at its level`, async () => {
    const cycle = (count) =>
      page.evaluate(
        async ({ device, count }) => {
          for (let i = 0; i < count; i++) {
            using model = await weft.load(models.negating, { device });
            // This result is left for the model to free.
            await model.run([rows(2)]);
            if (!(await runsRight(model, 'negating', 2, i))) throw new Error(`load ${i} is wrong`);
          }
        },
        { device, count },
      );
    await cycle(5);
    const before = await levels();
    await cycle(200);
    assertLevel(await levels(), before, 200);
  });
}
