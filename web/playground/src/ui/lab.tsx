// The matmul lab: its settings, and a table of what it measured.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { numberText, timeText } from '../format.js';
import { DEVICE_NAMES, PRODUCT_TOLERANCE, type GpuId, type LabRow } from '../protocol.js';
import { describeDevice, device, devices } from '../state/devices.js';
import { chosenShapes, labEngine, labFault, labRun, runLab, SHAPES } from '../state/lab.js';
import { Choice, Fault, Icon, Notice } from './controls.js';
import { LabChart } from './lab-chart.js';

const Shapes = (): JSX.Element => (
  <div class="shapes" role="group" aria-label="Shapes, M x K x N">
    {SHAPES.map((shape) => (
      <label key={shape}>
        <input
          type="checkbox"
          checked={chosenShapes.value.includes(shape)}
          onChange={({ currentTarget }) => {
            const others = chosenShapes.value.filter((each) => each !== shape);
            chosenShapes.value = currentTarget.checked ? [...others, shape] : others;
          }}
        />
        {shape}
      </label>
    ))}
  </div>
);

const Table = ({ rows }: { rows: LabRow[] }): JSX.Element => (
  <div class="scrolls" tabIndex={0} role="region" aria-label="Measurements">
    <table class="measurements">
      <thead>
        <tr>
          {['M x K x N', 'Storage', 'Re-tiling', 'Product', 'Readback', 'GFLOP/s', 'Against the CPU'].map((title) => (
            <th key={title} scope="col">
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, i) => (
          <tr key={i} class={rows[i - 1]?.shape === row.shape ? undefined : 'first'}>
            <th scope="row">{row.shape}</th>
            <td>{row.form}</td>
            <td>{row.retiling ? timeText(row.retiling) : 'none'}</td>
            <td>{timeText(row.product)}</td>
            <td>{timeText(row.readback)}</td>
            <td>{numberText(row.gflops)}</td>
            <td class={row.error <= PRODUCT_TOLERANCE ? 'right' : 'wrong'}>
              {row.error <= PRODUCT_TOLERANCE ? 'matches' : 'wrong'}, {row.error.toExponential(1)}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  </div>
);

export function Lab(): JSX.Element {
  const [picked, pick] = useState<GpuId | undefined>(labRun.value?.device);
  const gpus = devices.value.flatMap(({ id, fault }) =>
    id === 'cpu' ? [] : { value: id, text: DEVICE_NAMES[id], disabled: !!fault },
  );
  const usable = gpus.filter(({ disabled }) => !disabled).map(({ value }) => value);
  const api = picked ?? usable.find((id) => id === device.value) ?? usable[0];
  const [engine, run] = [labEngine.value, labRun.value];
  const start = (): void => {
    if (api) void runLab(api);
  };
  return (
    <>
      <div class="stack">
        <h3>How storage changes a matrix product on your GPU</h3>
        <p class="hint">
          A[M, K] times B[N, K] transposed, with the operands held in each form that Weft has. GFLOP/s counts the
          re-tiling and the product. Every result is checked against the CPU.
        </p>
      </div>
      <Shapes />
      <div class="row">
        <Choice label="GPU API" options={gpus} value={api} onChoose={pick} />
        <button type="button" class="primary" disabled={!!engine || !api || !chosenShapes.value.length} onClick={start}>
          <Icon name="play" />
          Run the lab
        </button>
        {engine && (
          <button type="button" onClick={() => labEngine.value?.stop()}>
            Stop the lab
          </button>
        )}
      </div>
      <span class="hint">{describeDevice(api)}</span>
      <Notice>{gpus.length > 0 && !api && 'The lab needs WebGPU or WebGL2, and this browser offers neither.'}</Notice>
      <Fault>{labFault.value}</Fault>
      {engine && <progress aria-label="Measuring" />}
      {run && run.rows.length > 0 && (
        <>
          <LabChart {...run} />
          <Table rows={run.rows} />
        </>
      )}
    </>
  );
}
