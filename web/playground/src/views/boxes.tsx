// A detector's boxes over its photo. The outputs are those of TFLite's post-processing: boxes, classes, scores, count.
import type { JSX } from 'preact';
import { numbersOf } from '../numbers.js';
import { cssColour, Findings, labelOf, LabelsButton, percentText, Stage } from './stage.js';
import type { Subject, View } from './view.js';

const LEAST_SCORE = 0.5;

function Show({ outputs, picture }: Subject): JSX.Element {
  const [corners = [], classes = [], scores = [], counts = []] = outputs.map((output) => [...numbersOf(output)]);
  const found = scores
    .slice(0, counts[0])
    .flatMap((score, i) => (score >= LEAST_SCORE ? { score, i } : []))
    .map(({ score, i }, colour) => ({
      name: labelOf(classes[i] ?? 0),
      amount: percentText(score),
      box: corners.slice(4 * i, 4 * i + 4).map((side) => Math.min(Math.max(side, 0), 1)),
      colour,
    }));
  const draw = (context: CanvasRenderingContext2D, unit: number): void => {
    const { width, height } = context.canvas;
    context.font = `600 ${String(6 * unit)}px system-ui, sans-serif`;
    context.lineWidth = unit;
    for (const { name, amount, box, colour } of found) {
      const [top = 0, left = 0, bottom = 0, right = 0] = box;
      const [x, y, text] = [left * width, top * height, `${name} ${amount}`];
      context.strokeStyle = context.fillStyle = cssColour(colour);
      context.strokeRect(x, y, (right - left) * width, (bottom - top) * height);
      context.fillRect(x, y, context.measureText(text).width + 4 * unit, 9 * unit);
      context.fillStyle = '#000';
      context.fillText(text, x + 2 * unit, y + 6.5 * unit);
    }
  };
  return (
    <Stage label="Boxes over the photo" base={picture} draw={draw}>
      <Findings items={found} />
      <LabelsButton />
    </Stage>
  );
}

export const boxes: View = {
  name: 'Boxes',
  fits: ({ outputs, picture }) =>
    !!picture && /^1,(\d+),4 1,\1 1,\1 1$/.test(outputs.map(({ shape }) => shape.join()).join(' ')),
  Show,
};
