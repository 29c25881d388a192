// transformers.js on `weft/ort` against itself on ONNX Runtime Web, with the tiny models of tests/transformers/twins.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertClose, onOnnxRuntime, onWeft, shareOfRounding } from './pipelines.ts';
import { classify, embed, generate, transcribe } from './tasks.ts';

/** One test for each device. `check` gets Weft's result and ONNX Runtime's. */
function compare(name: string, task, options, check): void {
  let expected;
  for (const device of ['webgpu', 'wasm']) {
    test(`${device}: ${name}`, async () => {
      expected ??= await onOnnxRuntime(task, options);
      await check(await onWeft(task, { ...options, device }), expected);
    });
  }
}

const sentences = { model: 'twins/bert', texts: ['a short one.', 'and one that pads the other?'] };
compare('feature extraction in fp32', embed, { ...sentences, dtype: 'fp32' }, (found, expected) => {
  assert.deepEqual(found.dims, expected.dims);
  assertClose(found.values, expected.values, 1e-5);
});

compare('feature extraction in q8', embed, { ...sentences, dtype: 'q8' }, async (found, expected) => {
  const share = await shareOfRounding(embed, sentences, found.values, expected.values);
  assert.ok(share < 0.25, `The results differ by ${share} of what quantising changes.`);
});

compare('image classification', classify, { model: 'twins/resnet', dtype: 'fp32' }, (found, expected) => {
  assert.deepEqual(found.labels, expected.labels);
  assertClose(found.scores, expected.scores, 1e-5);
});

// Forty tokens take the cache past a length of 64, for which Weft makes another plan.
for (const [dtype, count] of Object.entries({ fp32: 40, q4: 24 })) {
  const options = { model: 'twins/llama', dtype, prompt: 'why is the sky blue?', count };
  compare(`text generation in ${dtype}`, generate, options, (found, expected) => {
    assert.equal(expected.tokens.length, count);
    assert.ok(new Set(expected.tokens).size > 4, `The twin says too little to test a cache: ${expected.text}`);
    assert.deepEqual([found.tokens, found.text], [expected.tokens, expected.text]);
    assertClose(found.logits, expected.logits, 1e-3);
  });
}

compare('speech recognition', transcribe, { model: 'twins/whisper', dtype: 'fp32', count: 12 }, (found, expected) => {
  assert.ok(new Set(expected.text).size > 4, `The twin says too little to test a cache: ${expected.text}`);
  assert.equal(found.text, expected.text);
  assertClose(found.logits, expected.logits, 1e-3);
});

test("the small models that are transformers.js's own tensor functions", async () => {
  const task = async () => {
    const { Tensor, interpolate_4d, matmul, rfft, slice, topk } = transformers;
    const values = Float32Array.from({ length: 64 }, (_, i) => Math.sin(i * i));
    const x = new Tensor('float32', values, [1, 4, 4, 4]);
    const results = [await matmul(x, x), ...(await topk(x, 3)), await slice(x, [1], [4], [3], [2])];
    results.push(await rfft(x.view(1, 64), new Tensor('int64', [1n], [])));
    for (const mode of ['nearest', 'bilinear', 'bicubic'])
      results.push(await interpolate_4d(x, { size: [7, 5], mode }));
    return {
      types: results.map(({ type, dims }) => [type, dims]),
      values: results.flatMap(({ data }) => Array.from(data, Number)),
    };
  };
  const [found, expected] = [await onWeft(task, {}), await onOnnxRuntime(task, {})];
  assert.deepEqual(found.types, expected.types);
  assertClose(found.values, expected.values, 1e-5);
});
