// Times one API's matmul contenders on each shape. They take turns, and each is checked against the CPU.
import { relativeError } from './check.js';
import { onTheCpu, problemOf, type Times } from './matmul.js';
import { products } from './products.js';
import { query, report } from './report.js';

const MAX_CHECKED_TERMS = 6e8;
const ROUNDS = Number(query.get('rounds'));
const TURN_MS = Number(query.get('turn'));

await report(async () => {
  const results: Record<string, unknown> = {};
  for (const shape of query.getAll('shape')) {
    const problem = problemOf(shape);
    // Of a product too large for the CPU, evenly spaced rows are checked.
    const { m, k, n, a } = problem;
    const stride = Math.ceil((m * k * n) / MAX_CHECKED_TERMS);
    const sampled = (matrix: ArrayLike<number>, width: number): Float32Array<ArrayBuffer> =>
      Float32Array.from(
        { length: Math.ceil(m / stride) * width },
        (_, i) => matrix[Math.floor(i / width) * stride * width + (i % width)] ?? NaN,
      );
    const expected = onTheCpu({ ...problem, m: Math.ceil(m / stride), a: sampled(a, k) });
    const entries = [];
    for (const [name, prepare] of Object.entries(products[query.get('api') ?? ''] ?? {}))
      if (!query.has('form') || query.getAll('form').includes(name))
        entries.push({ name, product: await prepare(problem), rounds: [] as Times[], error: 0 });
    for (let round = 0; round < ROUNDS; round++) {
      for (const entry of entries) {
        entry.rounds.push(await entry.product.time(TURN_MS));
        entry.error = Math.max(entry.error, relativeError(sampled(await entry.product.result(), n), expected));
      }
    }
    for (const { product } of entries) product.dispose();
    results[shape] = Object.fromEntries(entries.map(({ name, rounds, error }) => [name, { rounds, error }]));
  }
  return results;
});
