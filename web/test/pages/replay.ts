// Replays the command lists of tests/kernels on the browser's driver, on a device with default limits.
import { fetchOk, report, requestAdapter } from '../../bench/report.js';
import { decodeCommands } from '../../src/commands.js';
import { present } from '../../src/errors.js';
import { Executor } from '../../src/webgpu/executor.js';
import { Gpu } from '../../src/webgpu/gpu.js';
import { bufferSize } from '../../src/webgpu/pool.js';
import { fromHex, toHex } from './hex.js';

interface Trial {
  name: string;
  calls: { commands: string; inputs: string[]; outputBytes: number[] }[];
  shaders: Record<number, string>;
  weights: Record<number, string>;
}

const poison = (bytes: number): Uint8Array => new Uint8Array(bytes).fill(0xff);

async function replay(gpu: Gpu, { calls, shaders, weights }: Trial): Promise<string[][]> {
  const executor = new Executor(gpu, {
    shader: (id) => present(shaders[id]),
    weight: (id) => fromHex(present(weights[id])),
  });
  const results: string[][] = [];
  for (const { commands, inputs, outputBytes } of calls) {
    const call = await executor.prepare(decodeCommands(fromHex(commands)));
    const given = inputs.map(fromHex).map((bytes) => gpu.capture(bytes, bytes.length).buffer);
    const outputs = outputBytes.map((size) => ({ size, lease: gpu.capture(poison(bufferSize(size)), size) }));
    await gpu.guard(() => {
      for (const arena of executor.arenas) gpu.write(arena, poison(arena.size));
      executor.submit(
        call,
        given,
        outputs.map(({ lease }) => lease.buffer),
      );
    });
    results.push(
      await Promise.all(outputs.map(async ({ lease, size }) => toHex(new Uint8Array(await gpu.read(lease, size))))),
    );
  }
  executor.dispose();
  return results;
}

await report(async () => {
  const gpu = Gpu.of(await (await requestAdapter()).requestDevice());
  const trials = (await (await fetchOk('models/trials.json')).json()) as Trial[];
  const outcomes: Record<string, unknown> = {};
  const worker = async (): Promise<void> => {
    for (let trial = trials.pop(); trial; trial = trials.pop())
      outcomes[trial.name] = await replay(gpu, trial).catch(String);
  };
  await Promise.all(Array.from({ length: navigator.hardwareConcurrency }, worker));
  return outcomes;
});
