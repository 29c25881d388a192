// Tensors in textures, `into`, and WebGL2's own failures.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { page } from './page.ts';

for (const device of ['webgpu', 'webgl2']) {
  const evaluate = (work) => page.evaluate(work, device);

  test(`${device}: a tensor goes to a texture and back unchanged, at every width`, async () => {
    const wrong = await evaluate(async (device) => {
      const shapes = [[], [0], [20000], [9000, 2], [2, 40000], ...Array.from({ length: 70 }, (_, i) => [3, i + 1])];
      const trips = ['r32float', 'rgba32float'].flatMap((storage) =>
        shapes.map(async (shape) => {
          const x = counting(shape);
          using held = await x.to(device, { storage });
          const isTexture = device === 'webgl2' || (held.texture.format === storage && !held.buffer);
          return isTexture && (await same(held, x)) ? [] : `${storage} [${shape}]`;
        }),
      );
      return (await Promise.all(trips)).flat();
    });
    assert.deepEqual(wrong, []);
  });

  test(`${device}: a product takes and gives each kind of storage`, async () => {
    const wrong = await evaluate(async (device) => {
      using model = await weft.load(models.product, { device });
      using cpu = await weft.load(models.product, { device: 'cpu' });
      const kinds = ['r32float', 'rgba32float', ...(device === 'webgpu' ? ['buffer'] : [])];
      const found = [];
      for (const [m, k, n] of [
        [6, 8, 12],
        [5, 7, 3],
      ]) {
        const [a, b] = [counting([m, k]), counting([k, n])];
        const expected = (await cpu.run([a, b])).y;
        for (const [i, storage] of kinds.entries()) {
          const y = await counting([m, n]).to(device, { storage: kinds[(i + 1) % kinds.length] });
          const inputs = [await a.to(device, { storage }), await b.to(device, { storage })];
          if (!(await same((await model.run(inputs, { into: { y } })).y, expected))) found.push(`${m} ${storage}`);
        }
      }
      return found;
    });
    assert.deepEqual(wrong, []);
  });

  test(`${device}: runs and reads that came before a write through \`into\` keep the old elements`, async () => {
    assert.deepEqual(
      await evaluate(async (device) => {
        using negate = await weft.load(models.negate, { device });
        using cold = await weft.load(models.negate, { device });
        using x = await counting([3]).to(device);
        const { buffer } = x;
        await negate.run([x], { into: { y: x } });
        const earlier = cold.run([x]);
        await Promise.all([negate.run([x], { into: { y: x } }), negate.run([counting([3])])]);
        return [[...(await x.data())], [...(await (await earlier).y.data())], x.buffer === buffer];
      }),
      [[1, 2, 3], [1, 2, 3], true],
    );
  });
}

for (const device of ['webgpu', 'webgl2', 'cpu']) {
  test(`${device}: \`into\` writes a tensor on any device, and leaves it to the caller`, async () => {
    assert.deepEqual(
      await page.evaluate(async (device) => {
        const seen = [];
        for (const place of ['webgpu', 'webgl2', 'cpu']) {
          using y = await new weft.Tensor('f32', new Float32Array(3), [3]).to(place);
          {
            using model = await weft.load(models.negate, { device });
            using results = await model.run([counting([3])], { into: { y } });
            seen.push(results.y === y);
          }
          seen.push(await y.text());
        }
        return seen;
      }, device),
      Array(3).fill([true, '3xf32=-1 -2 -3']).flat(),
    );
  });

  test(`${device}: a destination that does not fit is named, and keeps its elements`, async () => {
    assert.deepEqual(
      await page.evaluate(async (device) => {
        using model = await weft.load(models.pair, { device });
        using y = await counting([2]).to(device);
        using z = await counting([3]).to(device);
        const messages = [];
        for (const into of [{ y, z }, { y, z: y }, { w: y }, { y: new Float32Array(2) }])
          messages.push(await failure(() => model.run([counting([2])], { into })));
        return [...messages, await y.text()];
      }, device),
      [
        "invalid-input: The output 'z' is f32[2], so it cannot go into f32[3].",
        'invalid-input: Two outputs cannot go into one tensor.',
        "invalid-input: The model has no output 'w'. It gives 'y', 'z'.",
        "invalid-input: The destination of 'y' is not a Tensor. Wrap an array, a GPUBuffer or a GPUTexture in one.",
        '2xf32=1 2',
      ],
    );
  });
}

test("the caller's GPUTexture or GPUBuffer is an input and an output", async () => {
  assert.deepEqual(
    await page.evaluate(async () => {
      using model = await weft.load(models.negate, { device: 'webgpu' });
      const { gpu } = model;
      const { COPY_SRC, COPY_DST, STORAGE_BINDING } = GPUTextureUsage;
      const texture = (format, size, usage) => gpu.createTexture({ format, size, usage });
      const source = texture('r32float', [5, 3], COPY_SRC | COPY_DST);
      gpu.queue.writeTexture({ texture: source }, await counting([15]).data(), { bytesPerRow: 20 }, [5, 3]);
      const x = new weft.Tensor('f32', source, [3, 5]);
      const expected = (await model.run([counting([3, 5])])).y;
      const seen = [];
      for (const memory of [
        texture('r32float', [5, 3], STORAGE_BINDING | COPY_SRC),
        texture('rgba32float', [3, 2], COPY_DST | COPY_SRC),
        source,
        gpu.createBuffer({ size: 64, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC }),
        gpu.createBuffer({ size: 60, usage: GPUBufferUsage.COPY_DST | GPUBufferUsage.COPY_SRC }),
      ]) {
        const y = new weft.Tensor('f32', memory, [3, 5]);
        await model.run([x], { into: { y } });
        seen.push(await same(y, expected));
        if (memory === source) await model.run([x], { into: { y } });
      }
      const sealed = new weft.Tensor('f32', texture('r32float', [5, 3], GPUTextureUsage.TEXTURE_BINDING), [3, 5]);
      return [
        ...seen,
        await failure(() => model.run([sealed])),
        await failure(() => model.run([x], { into: { y: sealed } })),
        await failure(() => new weft.Tensor('f32', source, [2, 5])),
        await failure(() => new weft.Tensor('f32', texture('r8unorm', [5, 3], COPY_SRC), [3, 5])),
      ];
    }),
    [
      ...Array(5).fill(true),
      'invalid-input: A GPUTexture must have the usage COPY_SRC to be read.',
      'invalid-input: A GPUTexture must have the usage STORAGE_BINDING or COPY_DST to be written.',
      'invalid-input: f32[2, 5] fills 2 rows of 5 r32float texels, but the texture has 3.',
      'invalid-input: A texture holds f32 as r32float, rgba32float or rgba8unorm, not f32 as r8unorm.',
    ],
  );
});
