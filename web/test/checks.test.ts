// An index out of range, wherever the index is.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gathering, gatheringBesideTheCpu } from './graphs.ts';
import { devices, gpus, needsWebGpu, page } from './page.ts';

await page.evaluate((gathering) => {
  globalThis.gathering = gathering;
  globalThis.at = (...values) => new weft.Tensor('i64', BigInt64Array.from(values, BigInt), [values.length]);
}, gathering);

const GIVEN = /^invalid-input: .*Gather 'y': an index must be from -3 to 2, but got 7\.$/;
const COMPUTED = /^invalid-input: .*Gather 'z': an index must be from -3 to 2\.$/;

for (const device of devices) {
  test(`${device}: a call with a bad index fails, and the model and its state go on`, async () => {
    const [given, resident, computed, ...after] = await page.evaluate(async (device) => {
      using model = await weft.load(gathering, { device });
      const x = counting([3]);
      const read = async (i, options) => (await model.run({ x, i }, options)).z.text();
      const { negated } = await model.run({ x: counting([9]), i: at(1, -7) });
      const faults = [await failure(() => model.run({ x, i: at(1, 7) })), await failure(() => read(negated))];
      faults.push(await failure(() => read(at(-3))));
      using state = model.state({ y: 'x' });
      await model.run({ x, i: at(2, 1, 0) }, { state });
      await failure(() => model.run({ i: at(0, 0, 7) }, { state }));
      return [...faults, await read(at(1, 0)), await (await model.run({ i: at(0, 1) }, { state })).z.text()];
    }, device);
    assert.match(given, GIVEN);
    assert.match(resident, GIVEN);
    assert.match(computed, COMPUTED);
    assert.deepEqual(after, ['2xf32=3 1', '2xf32=3 1']);
  });
}

for (const device of gpus) {
  test(`${device}: what is computed from a failed call's result fails too`, async () => {
    const message = await page.evaluate(async (device) => {
      using model = await weft.load(gathering, { device });
      using negate = await weft.load(models.negate, { device });
      const { z } = await model.run({ x: counting([3]), i: at(-3) });
      return await failure(async () => (await negate.run([z])).y.data());
    }, device);
    assert.match(message, COMPUTED);
  });
}

test("a failed call's empty result does not fail a later call's empty input", needsWebGpu, async () => {
  const [fault, text] = await page.evaluate(async (file) => {
    using model = await weft.load(file, { device: 'webgpu' });
    const wide = new weft.Tensor('f64', new Float64Array(), [0]);
    const call = (i) => model.run({ x: counting([3]), more: counting([0]), i, wide });
    using failed = await call(at(-3));
    return [await failure(() => failed.z.data()), await (await call(at(1))).z.text()];
  }, gatheringBesideTheCpu);
  assert.match(fault, COMPUTED);
  assert.equal(text, '1xf32=3');
});

test('a check comes back in the same transfer as the result', needsWebGpu, async () => {
  const maps = await page.evaluate(async () => {
    using model = await weft.load(gathering, { device: 'webgpu' });
    const call = async () => (await model.run({ x: counting([3]), i: at(1) })).z.data();
    await call();
    const { mapAsync } = GPUBuffer.prototype;
    let maps = 0;
    GPUBuffer.prototype.mapAsync = function (...given) {
      maps++;
      return mapAsync.apply(this, given);
    };
    await call().finally(() => (GPUBuffer.prototype.mapAsync = mapAsync));
    return maps;
  });
  assert.equal(maps, 1);
});
