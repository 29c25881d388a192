// The bounds on a GPU's unfinished work, as docs/javascript.md states them. Here a GPU finishes only when it is asked,
// and not while large uploads keep coming.
import assert from 'node:assert/strict';
import { afterEach, test } from 'node:test';
import { encode } from '../bench/onnx.ts';
import { page } from './page.ts';
import { defineTamper } from './tampering.ts';

const MIB = 1 << 20;
const [MOST_SUBMITS, MOST_BYTES] = [512, 128 * MIB];

// y = x + w0 + ... + w39, where all are 4 MiB of one file.
const WEIGHTS = 40;
// prettier-ignore
const vector = (name: string, length = MIB) => [[1, name], [2, [[1, [[1, 1], [2, [[1, [[1, length]]]]]]]]]];
// prettier-ignore
const adding = Uint8Array.from(encode([[1, 8], [8, [[2, 17]]], [7, [
  ...Array.from({ length: WEIGHTS }, (_, i) => [
    [1, [[1, `x${i}`], [1, `w${i}`], [2, `x${i + 1}`], [4, 'Add']]],
    [5, [[1, MIB], [2, 1], [8, `w${i}`], [14, 1],
      ...[['location', 'w'], ['offset', `${4 * i}`], ['length', `${4 * MIB}`]].map(([k, v]) => [13, [[1, k], [2, v]]])]],
  ]).flat(),
  [11, vector('x0')], [12, vector(`x${WEIGHTS}`)],
]]]));
// prettier-ignore
const addingMuch = Uint8Array.from(encode([[1, 8], [8, [[2, 17]]], [7, [
  [1, [[1, 'x'], [1, 'w'], [2, 'y'], [4, 'Add']]],
  [5, [[1, 5_000_003], [2, 1], [8, 'w'], [14, 1], [13, [[1, 'location'], [2, 'w']]]]],
  [11, vector('x', 1)], [12, vector('y', 5_000_003)],
]]]));

await page.evaluate(defineTamper);
await page.evaluate(
  (more) => {
    Object.assign(models, more);
    /** Gives what `work` gives, the most that was unfinished, all that was given, and how often the GPU was asked. */
    globalThis.watching = async (work) => {
      const [given, done, most] = [0, 1, 2].map(() => ({ submits: 0, bytes: 0 }));
      let [questions, busyUntil, largest] = [0, 0, 0];
      const isBusy = () => performance.now() < busyUntil;
      const quiet = async () => {
        while (isBusy()) await new Promise((resolve) => setTimeout(resolve, 10));
      };
      const count = (owner, name, what, amount) =>
        tamper(owner.prototype, name, (original, ...args) => {
          given[what] += amount(...args);
          largest = Math.max(largest, amount(...args));
          if (amount(...args) > 1 << 20) busyUntil = performance.now() + 200;
          most[what] = Math.max(most[what], given[what] - done[what]);
          return original(...args);
        });
      const mark = () => {
        const then = { ...given };
        return () => Object.keys(done).forEach((what) => (done[what] = Math.max(done[what], then[what])));
      };
      count(GPUQueue, 'submit', 'submits', (commands) => commands.length);
      count(GPUQueue, 'writeBuffer', 'bytes', (_, __, data, ___, size) => size ?? data.byteLength);
      count(GPUCommandEncoder, 'copyBufferToBuffer', 'bytes', (from, ...rest) =>
        from.usage & GPUBufferUsage.MAP_WRITE ? rest[3] : 0,
      );
      tamper(GPUQueue.prototype, 'onSubmittedWorkDone', (ask) => (questions++, ask().then(quiet).then(mark())));
      tamper(GPUBuffer.prototype, 'mapAsync', (map, mode) =>
        mode === GPUMapMode.READ ? map(mode).then(mark()) : map(mode),
      );
      count(WebGL2RenderingContext, 'drawArrays', 'submits', () => 1);
      count(WebGL2RenderingContext, 'texSubImage2D', 'bytes', (...args) => args.at(-1).byteLength);
      const fences = new Map();
      tamper(WebGL2RenderingContext.prototype, 'fenceSync', (make, ...args) => {
        const fence = make(...args);
        questions++;
        fences.set(fence, mark());
        return fence;
      });
      tamper(WebGL2RenderingContext.prototype, 'clientWaitSync', function (wait, fence, ...args) {
        const status = isBusy() ? this.TIMEOUT_EXPIRED : wait(fence, ...args);
        if (status !== this.TIMEOUT_EXPIRED) fences.get(fence)?.();
        return status;
      });
      return { value: await work(), most, given, questions, largest };
    };
    /** Once the caller has the device, every run is a submit of its own. */
    globalThis.negator = async (device) => {
      const model = await weft.load(models.negate, { device });
      void model.gpu;
      await (await model.run([counting([4])])).y.data();
      return model;
    };
  },
  { adding, addingMuch },
);
afterEach(() => page.evaluate(() => repair()));

for (const device of ['webgpu', 'webgl2']) {
  const evaluate = (work) => page.evaluate(work, device);

  test(`${device}: runs that nothing reads stay within the bound on submits`, async () => {
    const { value, most, given } = await evaluate(async (device) => {
      using model = await negator(device);
      let x = await counting([4]).to(device);
      return await watching(async () => {
        for (let i = 0; i < 1501; i++) {
          using last = x;
          x = (await model.run([last])).y;
        }
        return [...(await x.data())];
      });
    });
    assert.deepEqual(value, [-1, -2, -3, -4]);
    // The read may be one more.
    assert.ok(given.submits > 1500 && most.submits <= MOST_SUBMITS + 1, JSON.stringify({ most, given }));
  });

  test(`${device}: the inputs of overlapping runs stay within the bound on bytes, and are as they were`, async () => {
    const { value, most, given } = await evaluate(async (device) => {
      using model = await negator(device);
      const array = new Float32Array(1 << 20);
      const x = new weft.Tensor('f32', array, [array.length]);
      return await watching(async () => {
        const runs = Array.from({ length: 40 }, async (_, i) => {
          array[0] = i + 1;
          using results = await model.run([x]);
          return (await results.y.data())[0];
        });
        return await Promise.all(runs);
      });
    });
    assert.deepEqual(
      value,
      Array.from({ length: 40 }, (_, i) => -i - 1),
    );
    assert.ok(given.bytes >= 160 * MIB && most.bytes <= MOST_BYTES + 4 * MIB, JSON.stringify({ most, given }));
  });

  test(`${device}: weights stay within the bound on bytes`, async () => {
    const { value, most, given } = await evaluate((device) =>
      watching(async () => {
        const w = Float32Array.from({ length: (1 << 20) + 40 }, (_, i) => i % 1000);
        using model = await weft.load(models.adding, { device, externalData: { w } });
        const { x40 } = await model.run([new weft.Tensor('f32', new Float32Array(1 << 20), [1 << 20])]);
        return (await x40.data())[0];
      }),
    );
    assert.equal(value, (WEIGHTS * (WEIGHTS - 1)) / 2);
    assert.ok(given.bytes >= 160 * MIB && most.bytes <= MOST_BYTES + 4 * MIB, JSON.stringify({ most, given }));
  });

  test(`${device}: a large weight goes in slices`, async () => {
    const { value, largest } = await evaluate((device) =>
      watching(async () => {
        const w = Float32Array.from({ length: 5_000_003 }, (_, i) => i);
        using model = await weft.load(models.addingMuch, { device, externalData: { w } });
        const { y } = await model.run([new weft.Tensor('f32', Float32Array.of(1), [1])]);
        const sums = await y.data();
        return w.every((each, i) => sums[i] === each + 1);
      }),
    );
    assert.equal(value, true);
    assert.ok(largest > MIB && largest < 9 * MIB, `${largest} bytes at once`);
  });
}

test('webgpu: runs whose results are read never ask how far the GPU has come', async () => {
  const { given, questions } = await page.evaluate(async () => {
    using model = await negator('webgpu');
    return await watching(async () => {
      for (let i = 1; i <= 600; i++) {
        using results = await model.run([counting([4])]);
        if (i % 100 === 0) await results.y.data();
      }
    });
  });
  assert.ok(given.submits > MOST_SUBMITS);
  assert.equal(questions, 0);
});

test('webgpu: a run that waits for room ends on its signal, and on the loss of the device', async () => {
  const outcomes = await page.evaluate(async () => {
    using model = await negator('webgpu');
    const x = await counting([4]).to('webgpu');
    tamper(GPUQueue.prototype, 'onSubmittedWorkDone', (ask) => model.gpu.lost.then(ask));
    const controller = new AbortController();
    const runs = Array.from({ length: 600 }, (_, i) =>
      model.run([x], { outputs: [], signal: i === 598 ? controller.signal : undefined }).then(
        () => 'done',
        (error) => error.code ?? error,
      ),
    );
    await runs[400];
    await new Promise((resolve) => setTimeout(resolve, 50));
    controller.abort('enough');
    const aborted = await runs[598];
    model.gpu.destroy();
    return [await runs[400], aborted, await runs[599]];
  });
  assert.deepEqual(outcomes, ['done', 'enough', 'device']);
});
