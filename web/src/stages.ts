// Runs a call that has CPU steps: each reads its inputs back, and its results go up again.
import type { Call } from './commands.js';
import type { Stage } from './compiler.js';
import { byteLength, type TensorType } from './dtype.js';
import { present } from './errors.js';
import type { Gpu } from './gpu.js';
import { inTurn, type Lease } from './pool.js';
import type { Request } from './runner.js';
import type { Texels } from './texels.js';

export interface ReadyStage extends Stage {
  call?: Call | undefined;
}

/** On the GPU, on the host, or both. */
interface Held {
  type: TensorType;
  lease?: Lease;
  bytes?: Uint8Array;
}

/** Gives the leases of the values `results`. */
export async function runStages(
  gpu: Gpu,
  stages: readonly ReadyStage[],
  results: readonly number[],
  inputs: readonly Held[],
  { signal, inspection }: Request,
): Promise<Lease[]> {
  const values = inputs.map((input): Held => ({ ...input, lease: input.lease?.retain() }));
  const onGpu = (value: Held, texels: Texels | undefined): Lease =>
    (value.lease ??= gpu.capture(value.bytes, value.type, texels));
  const onHost = async (value: Held): Promise<Uint8Array> =>
    (value.bytes ??= await gpu.read(present(value.lease), byteLength(value.type)));
  try {
    for (const { inputs: numbers, outputs, list, call, evaluate, steps = [] } of stages) {
      const given = numbers.map((number) => present(values[number]));
      if (evaluate) {
        const args = await Promise.all(given.map(async (value) => ({ ...value.type, bytes: await onHost(value) })));
        signal?.throwIfAborted();
        const started = performance.now();
        values.push(...evaluate(args).map((bytes, i) => ({ type: present(outputs[i]), bytes })));
        inspection?.addCpuStep(present(steps[0]), performance.now() - started);
        continue;
      }
      const { inputs: reads, outputs: writes } = present(list);
      const sources = given.map((value, i) => onGpu(value, reads[i]?.texels ?? gpu.usualTexels(value.type, false)));
      const made = outputs.map((type): Held => ({ type }));
      values.push(...made);
      const targets = made.map((value, i) => onGpu(value, writes[i]?.texels));
      const submit = (chosen?: number[]): Promise<void> =>
        gpu.guard(() => {
          present(call).submit(
            sources.map(({ memory }) => memory),
            targets.map(({ memory }) => memory),
            chosen,
          );
        });
      const valid = inTurn([...[...sources, ...targets].map((lease) => lease.valid), submit()]);
      for (const lease of targets) lease.valid = valid;
      if (!inspection) continue;
      await valid;
      await inspection.addDispatches(gpu, present(list), steps, submit);
      // Dispatches out of their order have overwritten one another's operands.
      await submit();
    }
    const wanted = results.map((number) => present(values[number]));
    return wanted.map((value) => onGpu(value, gpu.usualTexels(value.type, false))).map((lease) => lease.retain());
  } finally {
    for (const { lease } of values) lease?.release();
  }
}
