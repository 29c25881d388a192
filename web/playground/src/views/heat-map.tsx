// One plane of an output, with colour for value.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { numberText } from '../format.js';
import { rangeOf } from '../numbers.js';
import { Choice } from '../ui/controls.js';
import { isPaintable, layoutOf, paintPixels, readerOf, type Colour } from './planes.js';
import { Stage } from './stage.js';
import type { Subject, View } from './view.js';

/** From low to high, ever lighter. */
const RAMP = [
  [20, 16, 60],
  [79, 70, 229],
  [214, 76, 160],
  [251, 146, 60],
  [254, 240, 170],
] as const;
const AXES = ['first', 'last'].map((value) => ({ value, text: `Channels ${value}` }));

/** What is not finite is left clear. */
function heat(fraction: number): Colour {
  const place = fraction * (RAMP.length - 1);
  const [below, above] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]];
  if (!below || !above) return [0, 0, 0, 0];
  const mix = (i: 0 | 1 | 2): number => below[i] + (above[i] - below[i]) * (place % 1);
  return [mix(0), mix(1), mix(2)];
}

function Show({ output }: Subject): JSX.Element {
  const [isChannelsLast, setChannelsLast] = useState<boolean>();
  const [wanted, setChannel] = useState(0);
  const layout = layoutOf(output, isChannelsLast);
  const channel = Math.min(wanted, layout.channels - 1);
  const read = readerOf(output, layout);
  const plane = Float64Array.from({ length: layout.height * layout.width }, (_, pixel) => read(pixel, channel));
  const [low, high] = rangeOf(plane);
  const pixels = paintPixels(layout, (pixel) => heat(((plane[pixel] ?? NaN) - low) / (high - low || 1)));
  const gradient = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour.join(' ')})`).join()})`;
  return (
    <Stage label="Heat map" base={pixels}>
      <div class="field" role="group" aria-label="Scale">
        <span class="ramp" style={{ background: gradient }} />
        <span class="row spread">
          <span>{numberText(low)}</span> <span>{numberText(high)}</span>
        </span>
      </div>
      {layout.channels > 1 && (
        <label class="field">
          <span class="row spread">
            Channel {channel} <span class="hint">0 to {layout.channels - 1}</span>
          </span>
          <input
            type="range"
            max={layout.channels - 1}
            value={channel}
            onInput={({ currentTarget }) => {
              setChannel(currentTarget.valueAsNumber);
            }}
          />
        </label>
      )}
      {output.shape.length > 2 && (
        <Choice
          label="Layout"
          options={AXES.map((axis) => ({ ...axis, disabled: !isPaintable(layoutOf(output, axis.value === 'last')) }))}
          value={layout.isChannelsLast ? 'last' : 'first'}
          onChoose={(value) => {
            setChannelsLast(value === 'last');
          }}
        />
      )}
    </Stage>
  );
}

export const heatMap: View = {
  name: 'Heat map',
  fits: ({ output }) => output.data.length >= 4 && isPaintable(layoutOf(output)),
  Show,
};
