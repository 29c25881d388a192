// An output of one, three or four channels as a picture.
import type { JSX } from 'preact';
import { numberText } from '../format.js';
import { numbersOf, rangeOf } from '../numbers.js';
import type { Output } from '../protocol.js';
import { isPaintable, layoutOf, paintPixels, readerOf, type Layout } from './planes.js';
import { Stage } from './stage.js';
import type { Subject, View } from './view.js';

const pictureLayout = (output: Output): Layout | undefined =>
  [layoutOf(output, false), layoutOf(output, true)].find(
    (layout) => [1, 3, 4].includes(layout.channels) && Math.min(layout.width, layout.height) > 4 && isPaintable(layout),
  );

/** The values that stand for black and white: a usual range if the output keeps to one, and else its own. */
function levelsOf(output: Output): [number, number] {
  const [low, high] = rangeOf(numbersOf(output));
  if (output.dtype === 'u8') return [0, 255];
  return low >= 0 && high <= 1 ? [0, 1] : [low, high];
}

function Show({ output }: Subject): JSX.Element {
  const layout = pictureLayout(output) ?? layoutOf(output);
  const read = readerOf(output, layout);
  const [black, white] = levelsOf(output);
  const pixels = paintPixels(layout, (pixel) => {
    const level = (channel: number): number =>
      (255 * (read(pixel, channel % layout.channels) - black)) / (white - black || 1);
    return [level(0), level(1), level(2), layout.channels === 4 ? level(3) : 255];
  });
  return (
    <Stage label="Image" base={pixels}>
      <p class="hint">
        {layout.width} by {layout.height} pixels. Black is {numberText(black)}, and white is {numberText(white)}.
      </p>
    </Stage>
  );
}

export const image: View = { name: 'Image', fits: ({ output }) => !!pictureLayout(output), Show };
