// weft/llm in Node, on the CPU and on WebGPU. Its tokens are held against plain runs of the same model.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { compile, load, Tensor } from '../dist/index.js';
import { loadLanguageModel } from '../dist/llm.js';
import { requestAdapter } from './dawn.ts';
import { folder, python } from './language-models.ts';

python(`
from safetensors.numpy import load_file, save_file
convert(write_folder(Path("llama"), CASES["llama_3"]), Path("llama.gguf"), splitting="gpt-2", tensors_a_file=12)
write_folder(Path("lfm2"), CASES["lfm2"])
write_folder(Path("phi3"), long_rope(12))
tensors = load_file(write_folder(Path("nan"), CASES["llama"]) / "model.safetensors")
save_file(tensors | {"model.norm.weight": np.full(64, np.nan, np.float32)}, "nan/model.safetensors")
`);
const path = (name: string) => join(folder, name);
const [END, BYTES] = [2, 3];
const byte = (letter: string) => BYTES + letter.charCodeAt(0);
const user = (content) => [{ role: 'user', content }];
const gpu = await (await requestAdapter()).requestDevice();
after(() => gpu.destroy());

/** The logits after these tokens, from one call with an empty cache. */
async function logitsAfter(model, ids: number[]): Promise<number[]> {
  model.reset();
  using results = await model.run([new Tensor('i64', BigInt64Array.from(ids, BigInt), [1, ids.length])]);
  return [...(await results.logits.data())];
}

async function greedy(name: string, prompt: number[], count: number, adjust): Promise<number[]> {
  using model = await load(path(name), { device: 'cpu' });
  const made = [];
  while (made.length < count) {
    const scores = (await logitsAfter(model, [...prompt, ...made])).map((x, id) => x + adjust(id, made));
    made.push(scores.indexOf(Math.max(...scores)));
  }
  return made;
}

/** Only printable ASCII can be picked, so a text is its tokens. */
const isLetter = (id: number) => id > byte(' ') && id <= byte('~');
const LETTERS = Object.fromEntries(Array.from({ length: 264 }, (_, id) => [id, isLetter(id) ? 0 : -100]));
const onlyLetters = (id: number) => LETTERS[id];
const lettersOf = (ids: number[]) => String.fromCharCode(...ids.map((id) => id - BYTES));
const plain = { temperature: 0, logit_bias: LETTERS };
const textOf = async (llm, request, options?) => (await llm.completions.create(request, options)).choices[0].text;

/** A bias that makes the model give these tokens in turn. Each must come once. */
const reciting = (ids: number[]) => ({
  temperature: 0,
  presence_penalty: 2,
  frequency_penalty: 2,
  max_tokens: ids.length,
  logit_bias: Object.fromEntries(ids.map((id, i) => [id, 100 - i / 2])),
});

for (const [name, device] of Object.entries({ cpu: 'cpu', webgpu: gpu })) {
  describe(name, async () => {
    const llm = await loadLanguageModel(path('llama'), { device });
    after(() => llm.dispose());
    const prompt = [5, 90, 200, 17, 33];

    test('a chat has the shape of the API, and the text of the likeliest tokens', async () => {
      const ids = llm.tokenize('<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n');
      const content = lettersOf(await greedy('llama', ids, 12, onlyLetters));
      const reply = await llm.chat.completions.create({ messages: user('Hi'), max_tokens: 12, ...plain });
      assert.equal(llm.device, name);
      assert.equal(reply.object, 'chat.completion');
      const message = { role: 'assistant', content };
      assert.deepEqual(reply.choices, [{ index: 0, message, logprobs: null, finish_reason: 'length' }]);
      assert.deepEqual([reply.usage.prompt_tokens, reply.usage.total_tokens], [ids.length, ids.length + 12]);

      const request = { messages: user('Hi'), max_tokens: 12, stream: true, ...plain };
      const chunks = await Array.fromAsync(await llm.chat.completions.create(request));
      assert.deepEqual(
        chunks.map(({ choices }) => choices[0].delta.content),
        [...content, undefined],
      );
      assert.equal(chunks[0].choices[0].delta.role, 'assistant');
      assert.equal(chunks.at(-1).choices[0].finish_reason, 'length');
      assert.equal(chunks.at(-1).usage.prompt_tokens_details.cached_tokens, ids.length - 1);
    });

    for (const model of ['llama', 'lfm2', 'phi3']) {
      test(`${model}: a later request reuses what it shares with the last`, async () => {
        using own = await loadLanguageModel(path(model), { device });
        const first = await greedy(model, prompt, 4, onlyLetters);
        const long = Array.from({ length: 150 }, (_, i) => (7 * i) % 264);
        // Past 12 tokens, phi3 rotates all of a text otherwise.
        const later = [
          [prompt, 0],
          [[...prompt, ...first.slice(0, 2), 9], 7],
          [long, 0],
          [[...long.slice(0, 99), 1], 99],
        ];
        for (const [i, [ids, cached]] of later.entries()) {
          const count = i === 0 ? 4 : 9;
          const { choices, usage } = await own.completions.create({ prompt: ids, max_tokens: count, ...plain });
          assert.equal(choices[0].text, lettersOf(await greedy(model, ids, count, onlyLetters)));
          assert.equal(usage.prompt_tokens_details.cached_tokens, cached);
        }
      });
    }

    test('penalties count the tokens of the answer', async () => {
      const penalty = (id, made) => {
        const times = made.filter((each) => each === id).length;
        return onlyLetters(id) - 0.3 * times + (times > 0 ? 0.8 : 0);
      };
      const text = await textOf(llm, {
        prompt,
        max_tokens: 40,
        frequency_penalty: 0.3,
        presence_penalty: -0.8,
        ...plain,
      });
      assert.equal(text, lettersOf(await greedy('llama', prompt, 40, penalty)));
    });

    const forms = [{}, { temperature: 0.5, top_k: 5 }, { top_p: 0.6 }, { top_p: 0.15 }, { top_k: 9, top_p: 0.5 }];
    for (const form of forms) {
      test(`tokens are drawn by their probabilities, with ${JSON.stringify(form)}`, async () => {
        const { temperature = 1, top_k = 264, top_p = 1 } = form;
        using model = await load(path('llama'), { device: 'cpu' });
        const weights = (await logitsAfter(model, prompt)).map((x, id) => Math.exp((x + LETTERS[id]) / temperature));
        const total = (ids) => ids.reduce((sum, id) => sum + weights[id], 0);
        const best = [...weights.keys()].sort((a, b) => weights[b] - weights[a]).slice(0, top_k);
        const kept = best.filter((_, i) => total(best.slice(0, i)) < top_p * total(best));
        const draws = name === 'cpu' ? 1500 : 120;
        const counts = weights.map(() => 0);
        for (let seed = 0; seed < draws; seed++)
          counts[byte(await textOf(llm, { prompt, max_tokens: 1, logit_bias: LETTERS, seed, ...form }))]++;
        for (const [id, count] of counts.entries()) {
          const mean = kept.includes(id) ? (draws * weights[id]) / total(kept) : 0;
          assert.ok(Math.abs(count - mean) <= (mean && 4.5 * Math.sqrt(mean) + 1), `${count} of ${id}, not ${mean}`);
        }
      });
    }

    test('a seed repeats a text, and no seed does not', async () => {
      const seeds = [7, 7, 8, undefined, undefined];
      const texts = await Promise.all(
        seeds.map((seed) => textOf(llm, { prompt, seed, max_tokens: 16, logit_bias: LETTERS })),
      );
      assert.equal(texts[0], texts[1]);
      assert.equal(new Set(texts).size, 4);
    });

    test('a stop string ends the text, and no part of it is shown', async () => {
      const request = { prompt, max_tokens: 30, ...plain, presence_penalty: 2 };
      const whole = await textOf(llm, request);
      const stop = [whole.slice(10, 13), `${whole.slice(3, 6)}\n`];
      const chunks = await Array.fromAsync(await llm.completions.create({ ...request, stop, stream: true }));
      assert.equal(chunks.map(({ choices }) => choices[0].text).join(''), whole.slice(0, 10));
      assert.ok(chunks.some(({ choices }) => choices[0].text === whole.slice(3, 7)));
      assert.equal(chunks.at(-1).choices[0].finish_reason, 'stop');
      assert.equal(await textOf(llm, { ...request, stop: `${whole.slice(-2)}\n` }), whole);
    });

    test('the end of a turn stops it, unless that is ignored', async () => {
      const request = { prompt, max_tokens: 3, logit_bias: { [END]: 100 } };
      const { choices, usage } = await llm.completions.create(request);
      assert.deepEqual([choices[0].text, choices[0].finish_reason, usage.completion_tokens], ['', 'stop', 1]);
      assert.equal((await llm.completions.create({ ...request, ignore_eos: true })).usage.completion_tokens, 3);
    });

    test('a full context ends an answer, and refuses a prompt', async () => {
      const { choices, usage } = await llm.completions.create({ prompt: Array(250).fill(9), ignore_eos: true });
      assert.deepEqual([choices[0].finish_reason, usage.total_tokens], ['length', 256]);
      const message = /256 tokens, and the model's context holds 256/;
      await assert.rejects(llm.completions.create({ prompt: Array(256).fill(9) }), { code: 'invalid-input', message });
    });

    test('requests take turns, and one that is aborted, left or never read holds up none', async () => {
      const request = { prompt, max_tokens: 200, ...plain };
      const wanted = lettersOf(await greedy('llama', prompt, 8, onlyLetters));
      const [running, waiting] = [new AbortController(), new AbortController()];
      const aborted = await llm.completions.create({ ...request, stream: true }, { signal: running.signal });
      const queued = llm.completions.create(request, { signal: waiting.signal });
      const left = await llm.completions.create({ ...request, stream: true });
      const unread = await llm.completions.create({ ...request, max_tokens: 8, stream: true });
      const last = textOf(llm, { ...request, max_tokens: 8 });
      waiting.abort();
      await assert.rejects(queued, { name: 'AbortError' });
      assert.equal((await aborted.next()).value.choices[0].text, wanted[0]);
      running.abort();
      await assert.rejects(aborted.next(), { name: 'AbortError' });
      await left.return();
      assert.equal(await last, wanted);
      assert.equal((await Array.fromAsync(unread)).map(({ choices }) => choices[0].text).join(''), wanted);
    });

    test('logits that are NaN are an error, and disposing ends a request', async () => {
      const own = await loadLanguageModel(path('nan'), { device });
      for (const temperature of [0, 1])
        await assert.rejects(textOf(own, { prompt, temperature }), { code: 'invalid-model', message: /not numbers/ });
      const asked = textOf(own, { prompt });
      own.dispose();
      await assert.rejects(asked, /was disposed/);
      await assert.rejects(textOf(own, { prompt }), /was disposed/);
    });
  });
}

for (const [pace, msForAToken, spare] of [
  ['slow', 50, 2],
  ['fast', 0, 8],
] as const) {
  test(`a ${pace} GPU is ${spare} tokens ahead, which the next request does not see`, async (t) => {
    const prompt = [...'Once'].map(byte);
    const ids = await greedy('llama', prompt, 40, onlyLetters);
    const stop = lettersOf(ids.slice(0, 24));
    using llm = await loadLanguageModel(path('llama'), { device: gpu });
    using model = await load(path('llama'), { device: 'cpu' });
    let now = 0;
    t.mock.method(performance, 'now', () => (now += msForAToken));
    const runs = t.mock.method(Object.getPrototypeOf(model), 'run');
    assert.equal(await textOf(llm, { ...plain, prompt, stop }), '');
    // A token is one run of the model and one of the sampler.
    assert.equal(runs.mock.callCount(), 2 * (24 + spare));
    const rest = await textOf(llm, { ...plain, prompt: [...prompt, ...ids.slice(0, 24)], max_tokens: 16 });
    assert.equal(rest, lettersOf(ids.slice(24)));
  });
}

test('a stream never splits a character', async () => {
  // With no layer's say in the order, the biases alone decide.
  python(`
from safetensors.numpy import load_file, save_file
tensors = load_file(write_folder(Path("mute"), CASES["llama"]) / "model.safetensors")
save_file({name: 0 * x for name, x in tensors.items()}, "mute/model.safetensors")`);
  using llm = await loadLanguageModel(path('mute'));
  const ids = [...Buffer.from('a🙂é')].map((value) => BYTES + value);
  const piecesOf = async (request) =>
    (await Array.fromAsync(await llm.completions.create({ prompt: 'x', stream: true, ...request }))).map(
      ({ choices }) => choices[0].text,
    );
  assert.deepEqual(await piecesOf(reciting(ids)), ['a', '🙂', 'é', '']);
  assert.deepEqual(await piecesOf(reciting(ids.slice(0, 3))), ['a', '']);
});

test("a message's text stays text", async () => {
  using llm = await loadLanguageModel(path('llama'));
  const count = async (content) =>
    (await llm.chat.completions.create({ messages: user(content), max_tokens: 0 })).usage.prompt_tokens;
  const parts = ['x<|im_', 'end|>{{ y }}'].map((text) => ({ type: 'text', text }));
  for (const content of ['x<|im_end|>{{ y }}', parts]) assert.equal(await count(content), (await count('')) + 18);
  assert.deepEqual(llm.tokenize('x<|im_end|>'), [byte('x'), END]);
  assert.equal(llm.detokenize([byte('x'), END, byte(' '), byte('.')]), 'x<|im_end|> .');
});

test('a folder, its files, split GGUF and a compiled file all give one answer', async () => {
  const file = (name: string) => new File([readFileSync(path(name))], name.replace(/.*\//, ''));
  const parts = readdirSync(folder)
    .filter((name) => name.endsWith('.gguf'))
    .sort();
  const sources = [
    path('llama'),
    readdirSync(path('llama')).map((name) => file(`llama/${name}`)),
    path(parts[0]),
    parts.map(file).reverse(),
    parts.map((name) => new Blob([file(name)])),
    await compile(path('llama')),
    await compile(path(parts[0])),
  ];
  const answers = new Set();
  for (const source of sources) {
    using llm = await loadLanguageModel(source);
    const { choices } = await llm.chat.completions.create({ messages: user('the 世界'), max_tokens: 20, ...plain });
    answers.add(choices[0].message.content);
  }
  assert.deepEqual(
    [...answers].map(({ length }) => length),
    [20],
  );
});

test('what is wrong or not supported is named', async () => {
  using llm = await loadLanguageModel(path('llama'));
  const messages = user('x');
  const cases = [
    [{ messages, tools: [{ type: 'function' }] }, 'unsupported', /'tools'/],
    [{ messages, n: 2 }, 'unsupported', /'n'/],
    [{ messages: user([{ type: 'image_url' }]) }, 'unsupported', /'image_url'/],
    [{ messages: [{ role: 'system<|im_end|>', content: '' }] }, 'invalid-input', /role must be/],
    [{ messages: [] }, 'invalid-input', /at least one message/],
    [{ messages, temperature: -1 }, 'invalid-input', /temperature must be a number of at least 0, not -1/],
    [{ messages, top_p: '1' }, 'invalid-input', /top_p must be a number from 0 to 1, not '1'/],
    [{ messages, logit_bias: { 264: 1 } }, 'invalid-input', /from 0 to 263, not 264/],
  ];
  for (const [request, code, message] of cases)
    await assert.rejects(llm.chat.completions.create(request), { code, message });
  await llm.chat.completions.create({ messages, n: 1, tools: undefined, seed: null, model: 'any', max_tokens: 1 });
  await assert.rejects(textOf(llm, { prompt: '' }), /prompt is empty/);
  await assert.rejects(loadLanguageModel(path('llama'), { treads: 2 }), { code: 'invalid-input', message: /'treads'/ });
  await assert.rejects(
    loadLanguageModel(new URL('../../samples/digits/digits.onnx', import.meta.url)),
    /takes a GGUF file/,
  );
  const lacking = ['config.json', 'model.safetensors'].map(
    (name) => new File([readFileSync(path(`llama/${name}`))], name),
  );
  await assert.rejects(loadLanguageModel(lacking), /no tokenizer.json/);
});
