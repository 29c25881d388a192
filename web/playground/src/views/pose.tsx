// A pose over its photo. The output is MoveNet's: y, x and a score for each of COCO's 17 keypoints.
import type { JSX } from 'preact';
import { numbersOf } from '../numbers.js';
import { cssColour, Findings, percentText, Stage } from './stage.js';
import type { Subject, View } from './view.js';

const LEAST_SCORE = 0.2;
const SIDES = ['left', 'right'];
const PAIRED = ['eye', 'ear', 'shoulder', 'elbow', 'wrist', 'hip', 'knee', 'ankle'];
const NAMES = ['nose', ...PAIRED.flatMap((part) => SIDES.map((side) => `${side} ${part}`))];
const CHAINS = ['eye ear', 'shoulder elbow wrist', 'shoulder hip knee ankle'];
/** Each is a line through keypoints. */
const LINES = [
  ['left eye', 'nose', 'right eye'],
  ['left shoulder', 'right shoulder'],
  ['left hip', 'right hip'],
  ...SIDES.flatMap((side) => CHAINS.map((chain) => chain.split(' ').map((part) => `${side} ${part}`))),
];

function Show({ output, picture }: Subject): JSX.Element {
  const values = numbersOf(output);
  const points = NAMES.flatMap((name, i) => {
    const [y = 0, x = 0, score = 0] = values.subarray(3 * i);
    return score >= LEAST_SCORE ? { name, x, y, amount: percentText(score), colour: i === 0 ? 2 : i % 2 } : [];
  });
  const draw = (context: CanvasRenderingContext2D, unit: number): void => {
    const { width, height } = context.canvas;
    Object.assign(context, { lineWidth: 1.2 * unit, lineJoin: 'round', strokeStyle: '#fff' });
    for (const line of LINES) {
      context.beginPath();
      line
        .map((name) => points.find((point) => point.name === name))
        .forEach((point, i, all) => {
          if (point) context[all[i - 1] ? 'lineTo' : 'moveTo'](point.x * width, point.y * height);
        });
      context.stroke();
    }
    for (const { x, y, colour } of points) {
      context.beginPath();
      context.arc(x * width, y * height, 2.5 * unit, 0, 2 * Math.PI);
      context.fillStyle = cssColour(colour);
      context.fill();
    }
  };
  return (
    <Stage label="A pose over the photo" base={picture} draw={draw}>
      <Findings items={points} />
    </Stage>
  );
}

export const pose: View = {
  name: 'Pose',
  fits: ({ output, picture }) => !!picture && /^(1,)*17,3$/.test(output.shape.join()),
  Show,
};
