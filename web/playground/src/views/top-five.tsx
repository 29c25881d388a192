// The five highest scores of a classifier.
import type { JSX } from 'preact';
import { numberText } from '../format.js';
import { numbersOf, rangeOf } from '../numbers.js';
import { labels } from '../state/attachments.js';
import { Bar } from '../ui/controls.js';
import { labelOf, LabelsButton } from './stage.js';
import type { Subject, View } from './view.js';

function Show({ output }: Subject): JSX.Element {
  const scores = numbersOf(output);
  const best = [...scores.entries()]
    .filter(([, score]) => !Number.isNaN(score))
    .sort(([, a], [, b]) => b - a)
    .slice(0, 5);
  const [low, high] = rangeOf([0, ...scores]);
  // Lists of labels often start with a background class that the model lacks.
  const skipped = labels.value.length === scores.length + 1 ? 1 : 0;
  return (
    <div class="stack">
      <ol class="top-five" aria-label="Top 5">
        {best.map(([position, score]) => (
          <li key={position}>
            <span>{labelOf(position + skipped)}</span> <Bar fraction={(score - low) / (high - low)} />
            <span class="time">{numberText(score)}</span>
          </li>
        ))}
      </ol>
      <div>
        <LabelsButton />
      </div>
    </div>
  );
}

export const topFive: View = {
  name: 'Top 5',
  fits: ({ output }) => output.data.length >= 5 && output.shape.includes(output.data.length),
  Show,
};
