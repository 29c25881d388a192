// A segmentation over its photo: each pixel's best class, or with one channel, whether it is above a half.
import type { JSX } from 'preact';
import { colourOf, Findings, labelOf, LabelsButton, percentText, Stage } from './stage.js';
import { isPaintable, layoutOf, paintPixels, readerOf } from './planes.js';
import type { Subject, View } from './view.js';

const TINT = 40;
const SHADE = [8, 8, 24, 150] as const;

function Show({ output, picture }: Subject): JSX.Element {
  const layout = layoutOf(output);
  const read = readerOf(output, layout);
  const classes = Uint32Array.from({ length: layout.width * layout.height }, (_, pixel) => {
    if (layout.channels === 1) return Number(read(pixel, 0) > 0.5);
    let best = 0;
    for (let channel = 1; channel < layout.channels; channel++)
      if (read(pixel, channel) > read(pixel, best)) best = channel;
    return best;
  });
  const areas = new Map<number, number>();
  // Class 0 is the background.
  for (const each of classes) if (each > 0) areas.set(each, (areas.get(each) ?? 0) + 1);
  const found = [...areas].sort(([, a], [, b]) => b - a);
  const colours = new Map(found.map(([each], i) => [each, colourOf(i)]));
  const mask = paintPixels(layout, (pixel) => {
    const colour = colours.get(classes[pixel] ?? 0);
    const steps = [
      -layout.width,
      layout.width,
      pixel % layout.width > 0 ? -1 : 0,
      (pixel + 1) % layout.width > 0 ? 1 : 0,
    ];
    const isInside = steps.every((step) => (classes[pixel + step] ?? classes[pixel]) === classes[pixel]);
    return colour ? [colour[0], colour[1], colour[2], isInside ? TINT : 255] : SHADE;
  });
  const draw = (context: CanvasRenderingContext2D): void => {
    context.drawImage(mask, 0, 0, context.canvas.width, context.canvas.height);
  };
  const items = found
    .map(([each, area], colour) => ({ name: labelOf(each), amount: percentText(area / classes.length), colour }))
    .filter(({ amount }) => amount !== percentText(0));
  return (
    <Stage label="A mask over the photo" base={picture} draw={draw}>
      <Findings items={items} />
      <LabelsButton />
    </Stage>
  );
}

export const mask: View = {
  name: 'Mask',
  fits: ({ output, picture }) => {
    const layout = layoutOf(output);
    return !!picture && output.shape.length === 4 && Math.min(layout.width, layout.height) > 4 && isPaintable(layout);
  },
  Show,
};
