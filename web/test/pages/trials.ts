// Replays the command lists of tests/kernels on one of the browser's drivers.
import { decodeCommands, type Binding } from '../../src/commands.js';
import { present } from '../../src/errors.js';
import type { Halves } from '../../src/gpu.js';
import { WebGl } from '../../src/webgl2/gpu.js';
import { WebGpu } from '../../src/webgpu/gpu.js';
import { HALF_FEATURES } from '../../src/webgpu/halves.js';
import { fromHex, toHex } from './hex.js';

export interface Trial {
  name: string;
  halves: Halves | null;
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

async function open(adapter: GPUAdapter, features: GPUFeatureName[]): Promise<WebGpu> {
  return WebGpu.of(
    await adapter.requestDevice({ requiredFeatures: features.filter((name) => adapter.features.has(name)) }),
  );
}

/** WebGPU has its default limits, and optional features only for f16. A trial that needs more gives null. */
export async function replayAll(trials: Trial[], requestAdapter?: () => Promise<GPUAdapter>) {
  const plain = requestAdapter ? await open(await requestAdapter(), []) : await WebGl.request();
  const featured = requestAdapter ? await open(await requestAdapter(), HALF_FEATURES) : plain;
  const offered = await featured.halves();
  const fits = ({ matrix, subgroup }: Halves) =>
    offered && (matrix === 0 || (matrix === offered.matrix && subgroup === offered.subgroup));
  const outcomes: Record<string, unknown> = {};
  const worker = async (): Promise<void> => {
    for (let trial = trials.pop(); trial; trial = trials.pop()) {
      const { name, halves } = trial;
      outcomes[name] = halves && !fits(halves) ? null : await replay(halves ? featured : plain, trial).catch(String);
    }
  };
  await Promise.all(Array.from({ length: navigator.hardwareConcurrency }, worker));
  return outcomes;
}
