// Times every contender on one model. They take turns, so that a drift in clocks or load falls on all alike.
import type { Run } from './contender.js';
import { openEntry, type Entry } from './entry.js';
import { query, report } from './report.js';

const ROUNDS = 7;
const TURN_MS = 200;

interface Outcome {
  times: number[];
  error: number;
}

async function takeTurn(entry: Entry, run: Run, outcome: Outcome): Promise<void> {
  let results = await run();
  for (let count = 0, began = performance.now(); count < 2 || performance.now() - began < TURN_MS; count++) {
    const start = performance.now();
    results = await run();
    outcome.times.push(performance.now() - start);
  }
  outcome.error = Math.max(outcome.error, entry.errorOf(results));
}

await report(async () => {
  const turns: (() => Promise<void>)[] = [];
  const outcomes: (Outcome | { refusal: string })[] = [];
  for (const text of query.getAll('entry')) {
    const entry = await openEntry(text);
    try {
      const run = await entry.start();
      const outcome: Outcome = { times: [], error: 0 };
      await takeTurn(entry, run, outcome);
      outcome.times = [];
      outcomes.push(outcome);
      turns.push(() => takeTurn(entry, run, outcome));
    } catch (error) {
      outcomes.push({ refusal: String(error).slice(0, 200) });
    }
  }
  for (let round = 0; round < ROUNDS; round++) for (const turn of turns) await turn();
  return outcomes;
});
