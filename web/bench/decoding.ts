// Times the decoders of bench/decoding.py in Weft and in ONNX Runtime Web, which all take turns.
import * as ort from 'onnxruntime-web/webgpu';
import { COPY_DST, MAP_READ } from '../src/drivers/webgpu/flags.js';
import { relativeError } from './check.js';
import { fetchFloats, fetchOk, query, report } from './report.js';

interface Course {
  prompt: number;
  positions: number[];
  tokens: number;
  reads_all: boolean;
  ids: number[];
  pasts: string[];
  emptyShape: number[];
}

/** Takes more tokens, and gives logits that end with the last one's. A mask as long as the tokens starts a new text. */
type Decode = (ids: BigInt64Array, mask: BigInt64Array) => Promise<Float32Array>;

const presentOf = (past: string): string => past.replace('past_key_values', 'present');

async function openWeft(weft: typeof import('weft'), file: Uint8Array, { pasts }: Course): Promise<Decode> {
  const model = await weft.load(file, { device: 'webgpu' });
  const state = model.state(Object.fromEntries(pasts.map((name) => [presentOf(name), name])));
  const row = (values: BigInt64Array) => new weft.Tensor('i64', values, [1, values.length]);
  return async (ids, mask) => {
    if (ids.length === mask.length) state.reset();
    using results = await model.run({ input_ids: row(ids), attention_mask: row(mask) }, { state });
    return (await results.logits?.data()) as Float32Array;
  };
}

const stagings: Record<number, GPUBuffer> = {};

async function lastRowOf({ gpuBuffer, dims, size }: ort.Tensor): Promise<Float32Array> {
  const [device, bytes] = [await ort.env.webgpu.device, 4 * (dims.at(-1) ?? 0)];
  const staging = (stagings[bytes] ??= device.createBuffer({ size: bytes, usage: MAP_READ | COPY_DST }));
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(gpuBuffer, 4 * size - bytes, staging, 0, bytes);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(MAP_READ);
  const row = new Float32Array(staging.getMappedRange().slice(0));
  staging.unmap();
  return row;
}

async function openOrt(file: Uint8Array, { pasts, emptyShape, reads_all: readsAll }: Course): Promise<Decode> {
  const kept = [...pasts.map(presentOf), ...(readsAll ? [] : ['logits'])];
  ort.env.logLevel = 'error';
  const session = await ort.InferenceSession.create(file, {
    executionProviders: ['webgpu'],
    preferredOutputLocation: Object.fromEntries(kept.map((name) => [name, 'gpu-buffer'])),
  });
  const row = (values: BigInt64Array) => new ort.Tensor('int64', values, [1, values.length]);
  const empty = () => new ort.Tensor('float32', new Float32Array(), emptyShape);
  let last: ort.InferenceSession.ReturnType = {};
  return async (ids, mask) => {
    const carried = ids.length === mask.length ? {} : last;
    const past = Object.fromEntries(pasts.map((name) => [name, carried[presentOf(name)] ?? empty()]));
    const results = await session.run({ input_ids: row(ids), attention_mask: row(mask), ...past });
    for (const tensor of Object.values(last)) tensor.dispose();
    last = results;
    return readsAll ? (results.logits?.data as Float32Array) : lastRowOf(results.logits as ort.Tensor);
  };
}

let shaders = 0;
const { prototype } = GPUDevice;
// eslint-disable-next-line @typescript-eslint/unbound-method -- it is called on the device
const { createShaderModule } = prototype;
prototype.createShaderModule = function (descriptor) {
  shaders++;
  return createShaderModule.call(this, descriptor);
};

class Reader {
  readonly found = { prompts: [] as number[], tokens: [] as number[][], shaders: 0, error: 0 };
  #read = 0;
  #tokensSeen = 0;
  readonly #decode: Decode;
  readonly #course: Course;
  readonly #expected: Float32Array;

  constructor(decode: Decode, course: Course, expected: Float32Array) {
    [this.#decode, this.#course, this.#expected] = [decode, course, expected];
  }

  /** The first round compiles, and is not timed. */
  async round(isTimed: boolean): Promise<void> {
    const { prompt, positions, tokens } = this.#course;
    const { found } = this;
    this.#read = 0;
    // The GPU may have slowed its clock in another library's turn.
    await this.#readTo(prompt);
    this.#read = 0;
    const time = await this.#readTo(prompt, 0);
    if (isTimed) found.prompts.push(time);
    this.#read = 0;
    for (const [i, position] of positions.entries()) {
      const [start, end] = [position - tokens / 2, position + tokens / 2];
      while (this.#read < start) await this.#readTo(Math.min(this.#read + prompt, start));
      while (this.#read < end) {
        const before = shaders;
        const taken = await this.#readTo(this.#read + 1, this.#read + 1 === end ? i + 1 : undefined);
        if (isTimed) (found.tokens[i] ??= []).push(taken);
        if (++this.#tokensSeen > 3) found.shaders += shaders - before;
      }
    }
  }

  /** Gives the milliseconds that it took. `check` says which of the expected logits are the last token's. */
  async #readTo(end: number, check?: number): Promise<number> {
    const ids = BigInt64Array.from(this.#course.ids.slice(this.#read, end), BigInt);
    const mask = new BigInt64Array((this.#read = end)).fill(1n);
    const start = performance.now();
    const logits = await this.#decode(ids, mask);
    const time = performance.now() - start;
    if (check === undefined) return time;
    const width = this.#expected.length / (this.#course.positions.length + 1);
    const error = relativeError(logits.subarray(-width), this.#expected.subarray(check * width, (check + 1) * width));
    this.found.error = Math.max(this.found.error, error);
    return time;
  }
}

async function readersOf(model: string): Promise<[string, Reader][]> {
  const path = `models/${model}`;
  const course = (await (await fetchOk(`${path}.json`)).json()) as Course;
  const file = new Uint8Array(await (await fetchOk(`${path}.onnx`)).arrayBuffer());
  const expected = await fetchFloats(`${path}.y.bin`);
  const open = {
    weft: async () => openWeft(await import('weft'), file, course),
    baseline: async () => openWeft(await import('weft/baseline'), file, course),
    ort: () => openOrt(file, course),
  };
  const readers: [string, Reader][] = [];
  for (const name of query.getAll('library') as (keyof typeof open)[])
    readers.push([name, new Reader(await open[name](), course, expected)]);
  return readers;
}

await report(async () => {
  const models = [];
  for (const model of query.getAll('model')) models.push(await readersOf(model));
  for (let round = 0; round <= Number(query.get('rounds')); round++)
    for (const [, reader] of models.flat()) await reader.round(round > 0);
  return models.map((readers) => Object.fromEntries(readers.map(([name, { found }]) => [name, found])));
});
