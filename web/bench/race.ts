// Times every contender on one model. They take turns, so that a drift in clocks or load falls on all alike.
import type { Contender, Run, Workload } from './contender.js';
import { relativeError } from './check.js';
import { fetchOk, query, report } from './report.js';

const ROUNDS = 7;
const TURN_MS = 200;

interface Entry {
  name: string;
  run: Run;
  times: number[];
  error: number;
}

function openFrame(name: string): Promise<Contender> {
  const frame = Object.assign(document.createElement('iframe'), { src: 'page.html?script=contender' });
  return new Promise((resolve, reject) => {
    frame.addEventListener('contenders', (event) => {
      const contender = (event as CustomEvent<Record<string, Contender>>).detail[name];
      if (contender) resolve(contender);
      else reject(new Error(`no contender is named ${name}`));
    });
    document.documentElement.append(frame);
  });
}

async function takeTurn(entry: Entry, expected: Float32Array, timed: boolean): Promise<void> {
  let result = await entry.run();
  for (let count = 0, began = performance.now(); count < 2 || performance.now() - began < TURN_MS; count++) {
    const start = performance.now();
    result = await entry.run();
    if (timed) entry.times.push(performance.now() - start);
  }
  entry.error = Math.max(entry.error, relativeError(result, expected));
}

await report(async () => {
  const path = `models/${query.get('model') ?? ''}`;
  const bytes = async (suffix: string): Promise<ArrayBuffer> => (await fetchOk(path + suffix)).arrayBuffer();
  const { shape, integers } = (await (await fetchOk(`${path}.json`)).json()) as Pick<Workload, 'shape' | 'integers'>;
  const [file, x, y] = await Promise.all([bytes('.onnx'), bytes('.x.bin'), bytes('.y.bin')]);
  const expected = new Float32Array(y);

  const entries: Entry[] = [];
  const results: Record<string, unknown> = {};
  for (const name of query.getAll('contender')) {
    const contender = await openFrame(name);
    // Libraries test arrays with instanceof, so each gets arrays of its own frame.
    const realm = frames[frames.length - 1] as Window & typeof globalThis;
    const input = integers ? realm.Int32Array.from(new Int32Array(x)) : realm.Float32Array.from(new Float32Array(x));
    try {
      const run = await contender({
        file: new realm.Uint8Array(file),
        x: input,
        shape,
        integers,
        outputBytes: y.byteLength,
      });
      const entry: Entry = { name, run, times: [], error: 0 };
      await takeTurn(entry, expected, false);
      entries.push(entry);
    } catch (error) {
      results[name] = { refusal: String(error).slice(0, 200) };
    }
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const entry of entries) await takeTurn(entry, expected, true);
  }
  for (const { name, times, error } of entries) results[name] = { times, error };
  return results;
});
