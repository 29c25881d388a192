// Times a GGUF file of bench/language.py in weft/llm and in wllama, which take turns.
import { Wllama } from '@wllama/wllama/esm/index.js';
import { load, Tensor } from 'weft';
import { loadLanguageModel, type LanguageModelOptions } from 'weft/llm';
import { relativeError } from './check.js';
import { fetchFloats, query, report } from './report.js';
import { withLongestTask } from './tasks.js';

/** Gives what completes this text with the library's own sampling, and gives the usage. */
type Prompt = (text: string) => (count: number) => Promise<{ completion_tokens: number }>;

const WARM_UP_MS = 700;

const url = new URL(`models/${query.get('model') ?? ''}`, location.href).href;
const device = query.get('device') === 'cpu' ? 'cpu' : 'webgpu';
const [threads, prompt, tokens, rounds] = ['threads', 'prompt', 'tokens', 'rounds'].map((name) =>
  Number(query.get(name)),
) as [number, number, number, number];
const positions = query.getAll('position').map(Number);

/** It is timed from tokens, as ONNX Runtime Web is. */
async function openWeft(options: LanguageModelOptions = {}): Promise<Prompt> {
  const llm = await loadLanguageModel(url, { device, threads, ...options });
  return (text) => {
    const ids = llm.tokenize(text);
    return async (count) => (await llm.completions.create({ prompt: ids, max_tokens: count, ignore_eos: true })).usage;
  };
}

const OPEN: Record<string, () => Promise<Prompt>> = {
  weft: openWeft,
  'weft-f16': () => openWeft({ precision: 'f16' }),
  async wllama() {
    let log = '';
    const note = (...words: unknown[]): void => void (log += words.join(' '));
    const wllama = new Wllama(
      { default: 'wllama/wllama.wasm' },
      { logger: { debug: note, log: note, warn: note, error: note } },
    );
    const context = Math.max(prompt, ...positions) + 2 * tokens;
    await wllama.loadModelFromUrl(url, {
      n_ctx: context,
      n_parallel: 1,
      n_threads: threads,
      n_gpu_layers: device === 'cpu' ? 0 : 999,
    });
    // Without shader-f16 it goes to its CPU, and says so only here.
    if (device !== 'cpu' && !/offloaded [1-9]/.test(log)) throw new Error('wllama is not on the GPU');
    return (text) => async (count) =>
      (await wllama.createCompletion({ prompt: text, max_tokens: count, ignore_eos: true })).usage;
  },
};

/** A digit is one token in both vocabularies. No two texts share their first three, so no cache has one. */
let texts = 0;
const textOf = (length: number): string =>
  (String(texts++).split('').reverse().join('').padEnd(3, '0') + '1234567890'.repeat(length)).slice(0, length);

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** Tokens a second: of a prompt, and then of an answer around each position, from its first token to its last. */
async function round(promptOf: Prompt): Promise<number[]> {
  const timeOf = (complete: ReturnType<Prompt>, count: number): Promise<number> =>
    secondsOf(async () => {
      if ((await complete(count)).completion_tokens !== count) throw new Error('an answer ended early');
    });
  // The GPU slows its clock in a turn that leaves it mostly idle, and takes some tenths of a second of work to recover.
  for (const start = performance.now(); performance.now() - start < WARM_UP_MS;) await promptOf(textOf(prompt))(1);
  const rates = [prompt / (await timeOf(promptOf(textOf(prompt)), 1))];
  for (const position of positions) {
    const complete = promptOf(textOf(position - tokens / 2));
    // This puts the prompt in the cache.
    await complete(1);
    const first = await timeOf(complete, 1);
    rates.push((tokens - 1) / ((await timeOf(complete, tokens)) - first));
  }
  return rates;
}

async function errorOfLogits(): Promise<number> {
  using model = await load(url, { device, threads });
  const ids = (...values: bigint[]) => [new Tensor('i64', BigInt64Array.from(values), [1, values.length])];
  await model.run(ids(1n, 2n, 3n));
  const logits = (await (await model.run(ids(4n))).logits?.data()) as Float32Array;
  return relativeError(logits, await fetchFloats(`${url}.y.bin`));
}

await report(async () => {
  const libraries = new Map<string, Prompt>();
  const longest: Record<string, number> = {};
  for (const name of query.getAll('library')) {
    [, longest[name]] = await withLongestTask(async () => {
      const promptOf = await (OPEN[name] as () => Promise<Prompt>)();
      libraries.set(name, promptOf);
      if (rounds > 0) await promptOf(textOf(4))(2);
    });
  }
  if (rounds === 0) return { longest };
  const found: Record<string, number[][]> = {};
  // The first round compiles.
  for (let i = 0; i <= rounds; i++)
    for (const [name, promptOf] of libraries) (found[name] ??= []).push(await round(promptOf));
  return { rounds: found, longest, error: await errorOfLogits() };
});
