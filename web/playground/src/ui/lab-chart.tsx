// GFLOP/s as columns: a group for each shape, and a colour for each form of storage.
import type { JSX } from 'preact';
import { numberText } from '../format.js';
import { DEVICE_NAMES, type GpuId, type LabRow } from '../protocol.js';

/** From zero to at least `highest`, in a few round steps. */
function ticksUpTo(highest: number): number[] {
  const unit = 10 ** Math.floor(Math.log10(highest / 5));
  const step = unit * ([1, 2, 5].find((each) => each * unit * 5 >= highest) ?? 10);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, i) => i * step);
}

export function LabChart({ device, shapes, rows }: { device: GpuId; shapes: string[]; rows: LabRow[] }): JSX.Element {
  const forms = [...new Set(rows.map(({ form }) => form))];
  const ticks = ticksUpTo(Math.max(...rows.map(({ gflops }) => gflops)));
  const share = (gflops: number): string => `${String((100 * gflops) / (ticks.at(-1) ?? 1))}%`;
  const series = (form: string): string => `series-${String(forms.indexOf(form))}`;
  return (
    <figure class="chart">
      <figcaption class="legend">
        <strong>GFLOP/s on {DEVICE_NAMES[device]}</strong>
        {forms.map((form) => (
          <span key={form}>
            <i class={series(form)} /> {form}
          </span>
        ))}
      </figcaption>
      <div class="plot" role="img" aria-label="A chart of the table's GFLOP/s">
        {ticks.map((tick) => (
          <div key={tick} class="tick" style={{ bottom: share(tick) }}>
            <span>{numberText(tick)}</span>
          </div>
        ))}
        {shapes.map((shape) => (
          <div key={shape} class="columns">
            {rows
              .filter((row) => row.shape === shape)
              .map(({ form, gflops }) => (
                <i key={form} class={series(form)} style={{ height: share(gflops) }} title={numberText(gflops)} />
              ))}
            <span>{shape.replaceAll('x', '\u200bx')}</span>
          </div>
        ))}
      </div>
    </figure>
  );
}
