// Runs the benchmark's matmul forms, one at a time.
import { relativeError } from '../../../bench/check.js';
import { forms, onTheCpu, problemOf } from '../../../bench/matmul.js';
import type { GpuId, LabRow } from '../protocol.js';

const BUDGET_MS = 40;

export async function runLab(device: GpuId, shapes: string[], onRow: (row: LabRow) => unknown): Promise<void> {
  for (const shape of shapes) {
    const problem = problemOf(shape);
    const expected = onTheCpu(problem);
    for (const [form, prepare] of Object.entries(forms[device])) {
      const contender = await prepare(problem);
      const { retiling = 0, product = 0, readback } = await contender.time(BUDGET_MS);
      const error = relativeError(await contender.result(), expected);
      contender.dispose();
      const gflops = (2 * problem.m * problem.k * problem.n) / (retiling + product) / 1e6;
      await onRow({ shape, form, retiling, product, readback, gflops, error });
    }
  }
}
