// Aims a session at a device, and makes a runner for each of its functions.
import { present } from '../base/errors.js';
import { phase } from '../base/phases.js';
import type { Signature } from '../base/signature.js';
import { ModelCompiler, resourcesOf, type Lowering } from '../bridge/compiler.js';
import type { Session } from '../bridge/session.js';
import type { Gpu } from '../drivers/gpu.js';
import { CpuRunner } from './cpu-runner.js';
import { GpuRunner } from './gpu-runner.js';
import type { Runner } from './runner.js';

/** The session must have been described. Its functions share shaders, weights and arenas. */
export async function runnersOf(
  session: Session,
  functions: readonly Signature[],
  gpu: Gpu | undefined,
  lowering: Lowering,
): Promise<Runner[]> {
  if (!gpu) {
    await session.useCpu();
    return functions.map((_, i) => new CpuRunner(session, i));
  }
  // The passes run here, as they depend on the backend.
  await phase('import', () => session.port.send('Aim', { device: gpu.target(), ...lowering }));
  const executor = gpu.executor(resourcesOf(session));
  session.port.onShader = executor.expect?.bind(executor);
  return functions.map(({ inputs }, i) => {
    const fixedRows = [...inputs, ...present(session.variables[i])].map(
      ({ shape }) => typeof shape?.at(-1) === 'number',
    );
    return new GpuRunner(gpu, new ModelCompiler(session, i), executor, fixedRows);
  });
}
