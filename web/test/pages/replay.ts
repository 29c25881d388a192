// Replays the command lists of tests/kernels on one of the browser's drivers. WebGPU has its default limits.
import { fetchOk, query, report, requestAdapter } from '../../bench/report.js';
import { decodeCommands, type Binding } from '../../src/commands.js';
import { present } from '../../src/errors.js';
import { WebGl } from '../../src/webgl2/gpu.js';
import { WebGpu } from '../../src/webgpu/gpu.js';
import { fromHex, toHex } from './hex.js';

interface Trial {
  name: string;
  calls: { commands: string; inputs: string[]; outputBytes: number[] }[];
  shaders: Record<number, string>;
  weights: Record<number, string>;
}

async function replay(gpu: WebGpu | WebGl, { calls, shaders, weights }: Trial): Promise<string[][]> {
  const holding = (bytes: Uint8Array, { texels }: Binding) =>
    gpu.capture(bytes, { dtype: 'u8', shape: [bytes.length] }, texels);
  const executor = gpu.executor({
    shader: (id) => present(shaders[id]),
    weight: (id) => fromHex(present(weights[id])),
  });
  const results: string[][] = [];
  for (const { commands, inputs, outputBytes } of calls) {
    const list = decodeCommands(fromHex(commands));
    const call = await executor.prepare(list);
    const given = list.inputs.map((binding, i) => binding.size > 0 && holding(fromHex(inputs[i]), binding));
    const outputs = list.outputs.map((binding, i) => holding(new Uint8Array(outputBytes[i]).fill(0xff), binding));
    await gpu.guard(() => {
      executor.fillArenas(0xff);
      call.submit(
        given.map((lease) => lease.memory),
        outputs.map((lease) => lease.memory),
      );
    });
    results.push(await Promise.all(outputs.map(async (lease, i) => toHex(await gpu.read(lease, outputBytes[i])))));
  }
  executor.dispose();
  return results;
}

await report(async () => {
  const gpu =
    query.get('device') === 'webgl2'
      ? await WebGl.request()
      : WebGpu.of(await (await requestAdapter()).requestDevice());
  const trials = (await (await fetchOk('models/trials.json')).json()) as Trial[];
  const outcomes: Record<string, unknown> = {};
  const worker = async (): Promise<void> => {
    for (let trial = trials.pop(); trial; trial = trials.pop())
      outcomes[trial.name] = await replay(gpu, trial).catch(String);
  };
  await Promise.all(Array.from({ length: navigator.hardwareConcurrency }, worker));
  return outcomes;
});
