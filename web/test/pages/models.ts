// Runs the jobs that tests/models/hosts.py lists, through the built package.
import * as full from 'weft';
import type { DType } from 'weft';
import * as runtime from 'weft/runtime';
import { fetchOk, report } from '../../bench/report.js';
import { arrayClasses, bytesOf } from '../../src/base/dtype.js';
import { withTransfer, type Span, type Transfer } from './bytes.js';

interface Encoded {
  dtype: DType;
  shape: readonly number[];
  bytes: Span;
}

interface Job {
  model: string;
  device: 'webgpu' | 'webgl2' | 'cpu' | 'default_webgpu';
  calls: (Encoded | null)[][];
  state: Record<string, string> | null;
  seed: number | null;
  precision: 'f32' | 'f16';
  function: string | string[] | null;
}

/** One with just the limits that every adapter has. */
let plain: Promise<GPUDevice | undefined> | undefined;

async function run(
  { model: path, device, calls, state: carried, seed, precision, function: names }: Job,
  transfer: Transfer,
): Promise<Encoded[][]> {
  const { load, Tensor } = path.endsWith('.weft') ? runtime : full;
  const given =
    device === 'default_webgpu'
      ? await (plain ??= navigator.gpu.requestAdapter().then((adapter) => adapter?.requestDevice()))
      : device;
  using model = await load(`models/${path}`, { device: given ?? 'webgpu', seed: seed ?? undefined, precision });
  if (!device.endsWith(model.device)) throw new Error(`it ran on ${model.device}`);
  const state = carried ? model.state(carried) : undefined;
  const results: Encoded[][] = [];
  for (const call of calls) {
    const name = Array.isArray(names) ? names[results.length] : names;
    using outputs = await model.run(
      call.map((x) =>
        x ? new Tensor(x.dtype, new arrayClasses[x.dtype](transfer.take(x.bytes).buffer), x.shape) : undefined,
      ),
      { function: name ?? undefined, state },
    );
    const signature = model.functions.find((each) => each.name === (name ?? 'main')) ?? model.functions[0];
    const ordered = signature.outputs.filter((output) => !carried?.[output.name]).map((output) => outputs[output.name]);
    results.push(
      await Promise.all(
        ordered.map(async (y) => ({ dtype: y.dtype, shape: y.shape, bytes: transfer.give(bytesOf(await y.data())) })),
      ),
    );
  }
  return results;
}

const describe = (error: unknown): string =>
  error instanceof full.WeftError || error instanceof runtime.WeftError
    ? `${error.code}: ${error.message}`
    : String(error);

await report(() =>
  withTransfer(async (transfer) => {
    const outcomes: unknown[] = [];
    for (const job of (await (await fetchOk('models/jobs.json')).json()) as Job[])
      outcomes.push(await run(job, transfer).catch(describe));
    return outcomes;
  }),
);
