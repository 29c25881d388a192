// verify(): checks a GPU against the reference evaluator.
import { present, refuse } from '../base/errors.js';
import { unlessAborted } from '../base/waiting.js';
import { ModelCompiler, resourcesOf } from '../bridge/compiler.js';
import type { Message } from '../bridge/messages.js';
import { chooseGpu, wantsF16, type Device, type Precision } from '../drivers/devices.js';
import type { ModelSource } from '../io/folder.js';
import { GpuRunner } from '../run/gpu-runner.js';
import { Value } from '../run/value.js';
import { functionNamed, inOrder, type Inputs } from './arguments.js';
import { withProgram, type SourceOptions } from './opening.js';

export interface VerifyOptions extends SourceOptions {
  precision?: Precision;
  device?: Device;
  function?: string;
  /** The largest error that counts as agreeing. The default is 1e-4, or 1e-2 for 16-bit floats. */
  tolerance?: number;
}

export interface Comparison {
  readonly name: string;
  readonly type: string;
  /** For floats, the norm of the difference over that of the reference. For the rest, the share that differs. */
  readonly error: number;
  readonly agrees: boolean;
  /** The element that differs most, in words. */
  readonly worst: string;
}

export interface Verdict {
  readonly agrees: boolean;
  readonly outputs: readonly Comparison[];
  /** If they part: the first source node that is wrong though its inputs are right, and their types. */
  readonly node: (Comparison & { readonly inputs: readonly string[] }) | null;
}

const F16_TOLERANCE = 1e-2;

const snapshots = (tensors: readonly Value[]): Promise<Message<'Elements'>[]> =>
  Promise.all(tensors.map(async (x) => ({ dtype: x.dtype, shape: x.shape, bytes: await x.snapshot() })));

async function findVerdict(source: ModelSource, inputs: Inputs, options: VerifyOptions): Promise<Verdict> {
  const { device = 'auto', tolerance, signal } = options;
  if (tolerance !== undefined && !(tolerance >= 0)) refuse(`The tolerance cannot be ${String(tolerance)}.`);
  const gpu = (await chooseGpu(device)) ?? refuse("There is no GPU to verify. Choose 'webgpu' or 'webgl2'.");
  const f16 = wantsF16(options.precision) ? await gpu.f16Support() : undefined;
  return withProgram(source, options, async (session, functions) => {
    const position = functionNamed(options.function, functions);
    const args = await snapshots(inOrder('model', inputs, present(functions[position]).inputs));
    const variables = present(session.variables[position]).map(({ link }) => link);
    args.push(...(await session.firstValues({ callee: position, variables, given: args, seed: 0 })));
    const tensors = args.map((arg) => Value.copyOf(arg, arg.bytes));
    await session.port.send('Aim', { device: gpu.target(), f16 });
    const executor = gpu.executor(resourcesOf(session));
    const runners: GpuRunner[] = [];
    // Without a function's position, it runs whatever the verifier wants next.
    const run = async (callee?: number): Promise<Message<'Elements'>[]> => {
      const runner = new GpuRunner(gpu, new ModelCompiler(session, callee), executor, []);
      runners.push(runner);
      const captured = tensors.map((tensor, i) => runner.capture(tensor, i));
      const results = await runner.run(captured, { signal }).finally(() => {
        for (const input of captured) input.release();
      });
      const reading = snapshots(results);
      for (const result of results) result.dispose();
      return reading;
    };
    try {
      // Nothing interrupts the reference evaluator, so an endless loop must be met on the device first.
      if (signal) await run(position);
      const allowed = tolerance ?? (f16 && F16_TOLERANCE);
      await session.port.send('Verify', { callee: position, inputs: args, tolerance: allowed });
      for (;;) {
        const { verdict } = await session.port.send('Compare', { results: await run() });
        if (!verdict) continue;
        const { agrees, outputs, node, nodeInputs } = verdict;
        return { agrees, outputs, node: node ? { ...node, inputs: nodeInputs } : null };
      }
    } finally {
      for (const runner of runners) runner.dispose();
    }
  });
}

/** Reads the inputs once the model has come. */
export function verify(source: ModelSource, inputs: Inputs, options: VerifyOptions = {}): Promise<Verdict> {
  return unlessAborted(findVerdict(source, inputs, options), options.signal);
}
