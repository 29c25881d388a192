// transformers.js on `weft/ort` against itself on ONNX Runtime Web, with the models of tests/transformers/export.py.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { test } from 'node:test';
import { classify, embed, generate, transcribe } from './tasks.ts';

const root = resolve(import.meta.dirname, '../..');
const models = process.env.WEFT_TRANSFORMERS;
const media = resolve(root, process.env.WEFT_SHARED ?? '../shared', 'media');
const { assertClose, folders, onOnnxRuntime, onWeft, shareOfRounding } = models ? await import('./pipelines.ts') : {};
if (models) Object.assign(folders, { models: resolve(root, models), media });

/** One test for each device. `check` gets Weft's result and ONNX Runtime's, and gives a line for the report. */
function compare(name: string, task, options, check): void {
  const lacksMedia = (options.photo || options.recording) && !existsSync(media);
  const skip = models ? lacksMedia && `${media} is missing` : '$WEFT_TRANSFORMERS does not name the exported models';
  let expected;
  for (const device of ['wasm', 'webgpu']) {
    test(`${device}: ${name}`, { skip }, async (t) => {
      expected ??= await onOnnxRuntime(task, options);
      t.diagnostic(await check(await onWeft(task, { ...options, device }), expected));
    });
  }
}

const texts = ['The weather is lovely today.', 'A compiler turns a network into a few fused kernels for the GPU.'];
const sentences = { model: 'models/all-MiniLM-L6-v2', texts };
compare('MiniLM in fp32', embed, { ...sentences, dtype: 'fp32' }, (found, expected) => {
  assert.deepEqual(found.dims, expected.dims);
  return `The embeddings differ by ${assertClose(found.values, expected.values, 1e-5)}.`;
});

compare('MiniLM in q8', embed, { ...sentences, dtype: 'q8' }, async (found, expected) => {
  const share = await shareOfRounding(embed, sentences, found.values, expected.values);
  const report = `The embeddings differ by ${share} of what quantising changes.`;
  assert.ok(share < 1, report);
  return report;
});

const cat = { model: 'models/resnet-50', dtype: 'fp32', photo: '/media/chelsea.png' };
compare('ResNet-50', classify, cat, (found, expected) => {
  assert.deepEqual(found.labels, expected.labels);
  return `${found.labels[0]}; the scores differ by ${assertClose(found.scores, expected.scores, 1e-4)}.`;
});

const speech = {
  model: 'models/whisper-tiny',
  dtype: 'fp32',
  recording: '/media/speech.wav',
  count: 64,
  watched: 8192,
};
compare('Whisper', transcribe, speech, (found, expected) => {
  assert.match(expected.text, /\w+ \w+/);
  assert.equal(found.text, expected.text);
  return `The logits differ by ${assertClose(found.logits, expected.logits, 1e-2)}: ${found.text}`;
});

const story = { model: 'models/SmolLM2-135M-Instruct', prompt: 'Tell me a long story about a weaver.', watched: 8192 };
for (const [dtype, count, tolerance] of [
  ['fp32', 64, 1e-3],
  ['q4', 8, 1e-2],
]) {
  compare(`SmolLM2 in ${dtype}, for ${count} tokens`, generate, { ...story, dtype, count }, (found, expected) => {
    assert.equal(expected.tokens.length, count);
    assert.deepEqual([found.tokens, found.text], [expected.tokens, expected.text]);
    return `The logits differ by ${assertClose(found.logits, expected.logits, tolerance)}: ${found.text}`;
  });
}
