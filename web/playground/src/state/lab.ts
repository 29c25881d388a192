// The matmul lab's settings and results. It has a worker of its own.
import { signal } from '@preact/signals';
import { proxy } from 'comlink';
import SHAPES from '../../../../bench/shapes.json';
import { Engine, Stopped } from '../engine.js';
import { messageOf } from '../format.js';
import type { GpuId, LabRow } from '../protocol.js';

export { SHAPES };

export const chosenShapes = signal<readonly string[]>(SHAPES);
export const labEngine = signal<Engine | undefined>(undefined);
export const labRun = signal<{ device: GpuId; shapes: string[]; rows: LabRow[] } | undefined>(undefined);
export const labFault = signal<string | undefined>(undefined);

export async function runLab(device: GpuId): Promise<void> {
  const shapes = SHAPES.filter((shape) => chosenShapes.value.includes(shape));
  const engine = (labEngine.value = new Engine());
  let rows: LabRow[] = [];
  labRun.value = { device, shapes, rows };
  labFault.value = undefined;
  const onRow = proxy((row: LabRow) => {
    rows = [...rows, row];
    if (labEngine.value === engine) labRun.value = { device, shapes, rows };
  });
  try {
    await engine.run((api) => api.runLab(device, shapes, onRow));
  } catch (error) {
    if (!(error instanceof Stopped)) labFault.value = messageOf(error);
  } finally {
    engine.stop();
    labEngine.value = undefined;
  }
}
