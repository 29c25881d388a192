// Runs the jobs that tests/models/hosts.py lists, through the built package.
import * as full from 'weft';
import type { DType, LoadOptions } from 'weft';
import * as runtime from 'weft/runtime';
import { fetchOk, report } from '../../bench/report.js';
import { arrayClasses, bytesOf } from '../../src/dtype.js';
import { fromHex, toHex } from './hex.js';

interface Encoded {
  dtype: DType;
  shape: readonly number[];
  hex: string;
}

interface Job {
  model: string;
  device: LoadOptions['device'];
  calls: Encoded[][];
  function: string | null;
}

async function run({ model: path, device, calls, function: name }: Job): Promise<Encoded[][]> {
  const { load, Tensor } = path.endsWith('.weft') ? runtime : full;
  using model = await load(`models/${path}`, { device });
  if (model.device !== device) throw new Error(`it ran on ${model.device}`);
  const results: Encoded[][] = [];
  for (const call of calls) {
    using outputs = await model.run(
      call.map(({ dtype, shape, hex }) => new Tensor(dtype, new arrayClasses[dtype](fromHex(hex).buffer), shape)),
      { function: name ?? undefined },
    );
    const signature = model.functions.find((each) => each.name === (name ?? 'main')) ?? model.functions[0];
    const ordered = signature.outputs.map((output) => outputs[output.name]);
    results.push(
      await Promise.all(
        ordered.map(async (y) => ({ dtype: y.dtype, shape: y.shape, hex: toHex(bytesOf(await y.data())) })),
      ),
    );
  }
  return results;
}

const describe = (error: unknown): string =>
  error instanceof full.WeftError || error instanceof runtime.WeftError
    ? `${error.code}: ${error.message}`
    : String(error);

await report(async () => {
  const outcomes: unknown[] = [];
  for (const job of (await (await fetchOk('models/jobs.json')).json()) as Job[])
    outcomes.push(await run(job).catch(describe));
  return outcomes;
});
