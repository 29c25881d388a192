// Model.state, and a model's own variables.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { encode, onnxModel } from '../bench/onnx.ts';
import { devices, page } from './page.ts';

const running = `func.func @main(%x: tensor<2xf32>, %sum: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %next = stablehlo.add %x, %sum : tensor<2xf32>
  %shown = stablehlo.negate %next : tensor<2xf32>
  return %shown, %next : tensor<2xf32>, tensor<2xf32>
}`;

const growing = `func.func @main(%x: tensor<1xf32>, %past: tensor<?xf32>) -> tensor<?xf32> {
  %all = stablehlo.concatenate %past, %x, dim = 0 : (tensor<?xf32>, tensor<1xf32>) -> tensor<?xf32>
  return %all : tensor<?xf32>
}`;

// Its own variable is the random counter.
const drawing = onnxModel({ x: [2, 2] }, [['RandomUniformLike', ['x'], 'y']], ['y']);

for (const device of devices) {
  test(`${device}: overlapping runs take a state in turn, each with the input that it was given`, async () => {
    const found = await page.evaluate(
      async ({ device, running }) => {
        using model = await weft.load(new Blob([running]), { device });
        using state = model.state({ output1: 'input1' });
        using other = model.state({ output1: 'input1' });
        const values = new Float32Array([1, 10]);
        const input0 = new weft.Tensor('f32', values, [2]);
        const runs = [model.run({ input0 }, { state })];
        values.set([2, 20]);
        runs.push(model.run({ input0 }, { state: other }), model.run([input0], { state }));
        state.reset();
        runs.push(model.run({ input0 }, { state }), model.run([input0], { state }));
        state.dispose();
        const all = await Promise.all(runs);
        return { keys: Object.keys(all[0]), texts: await Promise.all(all.map(({ output0 }) => output0.text())) };
      },
      { device, running },
    );
    assert.deepEqual(found.keys, ['output0']);
    assert.deepEqual(found.texts, ['2xf32=-1 -10', '2xf32=-2 -20', '2xf32=-3 -30', '2xf32=-2 -20', '2xf32=-4 -40']);
  });

  test(`${device}: a state can be set, read, and outlives a failed run and what was read of it`, async () => {
    const texts = await page.evaluate(
      async ({ device, running }) => {
        using model = await weft.load(new Blob([running]), { device });
        using state = model.state({ output1: 'input1' });
        const x = await weft.Tensor.parse('2xf32=1 2');
        const { output1 } = await model.run([x, await weft.Tensor.parse('2xf32=100 200')], {
          state,
          outputs: ['output1'],
        });
        const texts = [await output1.text()];
        await model.run([x, x], { into: { output1 } });
        output1.dispose();
        await model.run([counting([3])], { state }).catch(({ code }) => texts.push(code));
        return [...texts, await (await model.run([x], { state })).output0.text()];
      },
      { device, running },
    );
    assert.deepEqual(texts, ['2xf32=101 202', 'invalid-input', '2xf32=-102 -204']);
  });

  test(`${device}: a state that grows starts empty`, async () => {
    const text = await page.evaluate(
      async ({ device, growing }) => {
        using model = await weft.load(new Blob([growing]), { device });
        using state = model.state({ output0: 'input1' });
        for (const x of [5, 6]) await model.run([await weft.Tensor.parse(`1xf32=${x}`)], { state });
        return (await model.run([await weft.Tensor.parse('1xf32=7')], { state, outputs: ['output0'] })).output0.text();
      },
      { device, growing },
    );
    assert.equal(text, '3xf32=5 6 7');
  });

  test(`${device}: a state grows rightly by even steps, and by the uneven ones after them`, async () => {
    const steps = [1, 1, 1, 1, 1, 3, 1, 2, 2, 2, 2, 2, 0, 0, 0, 0, 1];
    const found = await page.evaluate(
      async ({ device, text, steps }) => {
        using model = await weft.load(new Blob([text]), { device });
        using state = model.state({ output0: 'input1' });
        const all = [];
        for (const [i, length] of steps.entries()) {
          const x = new weft.Tensor('f32', new Float32Array(length).fill(i), [length]);
          using results = await model.run([x], { state, outputs: ['output0'] });
          all.push([...(await results.output0.data())]);
        }
        return all;
      },
      { device, text: growing.replaceAll('<1x', '<?x'), steps },
    );
    const grown = (count: number) => steps.slice(0, count).flatMap((length, i) => Array(length).fill(i));
    assert.deepEqual(
      found,
      steps.map((_, i) => grown(i + 1)),
    );
  });

  test(`${device}: a state that has grown is as it was after a run whose results are refused`, async () => {
    const texts = await page.evaluate(
      async ({ device, growing }) => {
        using model = await weft.load(new Blob([growing]), { device });
        using state = model.state({ output0: 'input1' });
        const [five, six, seven] = await Promise.all([5, 6, 7].map((x) => weft.Tensor.parse(`1xf32=${x}`)));
        await model.run([five], { state });
        const refused = await model.run([six], { state, into: { output0: counting([9]) } }).catch(({ code }) => code);
        const runs = [seven, five].map((x) => model.run([x], { state, outputs: ['output0'] }));
        return [refused, ...(await Promise.all(runs.map(async (run) => (await run).output0.text())))];
      },
      { device, growing },
    );
    assert.deepEqual(texts, ['invalid-input', '2xf32=5 7', '3xf32=5 7 5']);
  });

  test(`${device}: a model's own variables carry on until a reset, and each state has a copy`, async () => {
    const found = await page.evaluate(
      async ({ device, drawing }) => {
        using model = await weft.load(new Blob([drawing]), { device, seed: 5 });
        using state = model.state();
        const x = counting([2, 2]);
        const runs = [model.run([x]), model.run([x], { state })];
        const plan = model.inspect([x], { budget: 0 });
        runs.push(model.run([x]), model.run([x]));
        model.reset();
        runs.push(model.run([x], { state }), model.run([x]));
        state.reset();
        runs.push(model.run([x], { state }));
        const all = await Promise.all(runs);
        await plan;
        const texts = await Promise.all(all.map(({ y }) => y.text()));
        return { order: texts.map((text) => texts.indexOf(text)), keys: Object.keys(all[0]), ...model.functions[0] };
      },
      { device, drawing },
    );
    const declared = (name) => [{ name, dtype: 'f32', shape: [2, 2] }];
    const order = [0, 0, 2, 3, 2, 0, 0];
    assert.deepEqual(found, { order, keys: ['y'], name: 'main', inputs: declared('x'), outputs: declared('y') });
  });

  test(`${device}: a run advances a state and the model's variables if and only if it resolves`, async () => {
    const { outcomes, wrong } = await page.evaluate(
      async ({ device, drawing, running }) => {
        const throwing = () => {
          throw new Error('from the callback');
        };
        const taken = new OffscreenCanvas(2, 2);
        taken.getContext('bitmaprenderer');
        const abortingAfter = (microtasks) => {
          const controller = new AbortController();
          void (async () => {
            for (let i = 0; i <= microtasks; i++) await undefined;
            controller.abort();
          })();
          return { signal: controller.signal };
        };
        const outcomes = new Set();
        const wrong = [];
        for (const [source, carried, x, name] of [
          [drawing, undefined, counting([2, 2]), 'y'],
          [running, { output1: 'input1' }, counting([2]), 'output0'],
        ]) {
          using model = await weft.load(new Blob([source]), { device, seed: 5 });
          const state = carried && model.state(carried);
          const run = async (options) => (await model.run([x], { state, ...options }))[name];
          const series = [];
          for (let i = 0; i < 3; i++) series.push(await (await run()).text());
          const troubles = [() => ({ onTiming: throwing }), () => ({ into: { [name]: taken } })];
          for (let microtasks = 0; microtasks < 80; microtasks++) troubles.push(() => abortingAfter(microtasks));
          for (const [i, trouble] of troubles.entries()) {
            (state ?? model).reset();
            await run();
            // The last is asked for before the troubled one has ended.
            const [troubled, next] = await Promise.allSettled([run(trouble()), run()]);
            outcomes.add(`${Math.min(i, 2)} ${troubled.status}`);
            if ((await next.value.text()) !== series[troubled.status === 'rejected' ? 1 : 2]) wrong.push(i);
          }
        }
        return { outcomes: [...outcomes], wrong };
      },
      { device, drawing, running },
    );
    assert.deepEqual(wrong, []);
    assert.deepEqual(outcomes, ['0 rejected', '1 rejected', '2 rejected', '2 fulfilled']);
  });
}

test('without a seed, each load and each state draws its own numbers, which a reset repeats', async () => {
  const order = await page.evaluate(async (drawing) => {
    const [model, other] = await Promise.all([0, 1].map(() => weft.load(new Blob([drawing]), { device: 'cpu' })));
    const draw = async (from, state) => (await from.run([counting([2, 2])], { state })).y.text();
    const texts = [
      await draw(model),
      await draw(other),
      await draw(model, model.state()),
      await draw(model, model.state()),
    ];
    model.reset();
    texts.push(await draw(model));
    return texts.map((text) => texts.indexOf(text));
  }, drawing);
  assert.deepEqual(order, [0, 1, 2, 3, 0]);
});

test('a seed must be an integer', async () => {
  const message = await page.evaluate(() => failure(() => weft.load('digits.onnx', { seed: 0.5 })));
  assert.equal(message, 'invalid-input: The seed must be an integer, not 0.5.');
});

test("verify gives a model its variables' first values, and does not list them", async () => {
  const { agrees, outputs } = await page.evaluate(
    (drawing) => weft.verify(new Blob([drawing]), [counting([2, 2])], { device: 'webgl2' }),
    drawing,
  );
  assert.deepEqual([agrees, outputs.map(({ name }) => name)], [true, ['y']]);
});

test('a state starts empty if it grows, though the file gives both its lengths one name', async () => {
  const floats = (name, dim) => [
    [1, name],
    [
      2,
      [
        [
          1,
          [
            [1, 1],
            [2, [[1, [dim]]]],
          ],
        ],
      ],
    ],
  ];
  const axis = [
    [1, 'axis'],
    [3, 0],
    [20, 2],
  ];
  const graph = [
    [
      1,
      [
        [1, 'past'],
        [1, 'x'],
        [2, 'present'],
        [4, 'Concat'],
        [5, axis],
      ],
    ],
    [11, floats('x', [1, 1])],
    [11, floats('past', [2, 'length'])],
    [12, floats('present', [2, 'length'])],
  ];
  const text = await page.evaluate(
    async (bytes) => {
      using model = await weft.load(new Blob([Uint8Array.from(bytes)]), { device: 'cpu' });
      using state = model.state({ present: 'past' });
      return (await model.run([await weft.Tensor.parse('1xf32=7')], { state, outputs: ['present'] })).present.text();
    },
    encode([
      [1, 8],
      [7, graph],
      [8, [[2, 17]]],
    ]),
  );
  assert.equal(text, '1xf32=7');
});

test("a state gives the CPU's memory back when it is reset or disposed of", async () => {
  const grown = await page.evaluate(async (growing) => {
    using model = await weft.load(new Blob([growing]), { device: 'cpu' });
    const [x, past] = [counting([1]), counting([1 << 20])];
    const { grow } = WebAssembly.Memory.prototype;
    let grown = 0;
    for (let round = 0; round < 40; round++) {
      using state = model.state({ output0: 'input1' });
      await model.run([x, past], { state });
      state.reset();
      await model.run([x, past], { state });
      await model.run([x], { state });
      WebAssembly.Memory.prototype.grow = function (pages) {
        grown += pages;
        return grow.call(this, pages);
      };
    }
    WebAssembly.Memory.prototype.grow = grow;
    return grown;
  }, growing);
  assert.equal(grown, 0);
});

test('a misused state says how', async () => {
  const messages = await page.evaluate(async (running) => {
    using model = await weft.load(new Blob([running]), { device: 'cpu' });
    using other = await weft.load(new Blob([running]), { device: 'cpu' });
    const ended = model.state({ output1: 'input1' });
    ended.dispose();
    const attempts = [
      () => model.state({ nothing: 'input1' }),
      () => model.state({ output1: 'nothing' }),
      () => model.state({ output0: 'input1', output1: 'input1' }),
      () => model.state('output1'),
      () => model.run([counting([2])], { state: ended }),
      () => model.run([counting([2])], { state: other.state({ output1: 'input1' }) }),
      () => model.run([counting([2])], { state: {} }),
    ];
    return Promise.all(attempts.map(async (attempt) => attempt()).map((done) => done.catch(({ message }) => message)));
  }, running);
  const expected = [
    /no output 'nothing'/,
    /no input 'nothing'/,
    /Two outputs/,
    /in an object/,
    /disposed/,
    /another model/,
    /model\.state\(\)/,
  ];
  expected.forEach((pattern, i) => assert.match(messages[i], pattern));
});
