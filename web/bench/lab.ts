// Times one API's matmul contenders on each shape. They take turns, and each is checked against the CPU.
import { relativeError } from './check.js';
import { onTheCpu, problemOf, type Times } from './matmul.js';
import { products } from './products.js';
import { query, report } from './report.js';

const ROUNDS = Number(query.get('rounds'));
const TURN_MS = Number(query.get('turn'));

await report(async () => {
  const results: Record<string, unknown> = {};
  for (const shape of query.getAll('shape')) {
    const problem = problemOf(shape);
    const expected = onTheCpu(problem);
    const entries = [];
    for (const [name, prepare] of Object.entries(products[query.get('api') ?? ''] ?? {}))
      entries.push({ name, product: await prepare(problem), rounds: [] as Times[], error: 0 });
    for (let round = 0; round < ROUNDS; round++) {
      for (const entry of entries) {
        entry.rounds.push(await entry.product.time(TURN_MS));
        entry.error = Math.max(entry.error, relativeError(await entry.product.result(), expected));
      }
    }
    for (const { product } of entries) product.dispose();
    results[shape] = Object.fromEntries(entries.map(({ name, rounds, error }) => [name, { rounds, error }]));
  }
  return results;
});
