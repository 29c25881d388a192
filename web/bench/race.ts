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
  const turns = new Set<() => Promise<void>>();
  const outcomes: (Outcome | { refusal: string })[] = [];
  const enter = async (text: string, retries: number): Promise<Outcome | { refusal: string }> => {
    const entry = await openEntry(text);
    const outcome: Outcome = { times: [], error: 0 };
    let hasLoaded = false;
    try {
      const run = await entry.start();
      hasLoaded = true;
      await takeTurn(entry, run, outcome);
      const turn = (): Promise<void> =>
        takeTurn(entry, run, outcome).catch((error: unknown) => {
          if (!text.startsWith('ort')) throw error;
          // It keeps the times that it has. A session that has failed may never answer again.
          turns.delete(turn);
        });
      turns.add(turn);
      return Object.assign(outcome, { times: [] });
    } catch (error) {
      // ONNX Runtime Web's graph capture fails now and then, on a model that it can run.
      return hasLoaded && retries > 0 ? enter(text, retries - 1) : { refusal: String(error).slice(0, 200) };
    }
  };
  for (const text of query.getAll('entry')) outcomes.push(await enter(text, text.startsWith('ort') ? 3 : 0));
  for (let round = 0; round < ROUNDS; round++) for (const turn of turns) await turn();
  return outcomes.map((each) => ('times' in each && each.times.length < 2 ? { refusal: 'it failed' } : each));
});
