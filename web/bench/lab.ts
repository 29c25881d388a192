// Times one API's matmul contenders on each shape. They take turns, and each is checked against the CPU.
import { products, type Measure, type Problem, type Times } from './products.js';
import { query, relativeError, report } from './report.js';

const ROUNDS = Number(query.get('rounds'));
const TURN_MS = Number(query.get('turn'));

/** Repeats the work until the wait at the end, which is a millisecond or two, is a small part of it. */
const measure: Measure = async (repeat) => {
  for (let count = 1; ;) {
    const start = performance.now();
    await repeat(count);
    const elapsed = performance.now() - start;
    if (elapsed >= TURN_MS) return elapsed / count;
    count = Math.ceil(count * Math.min((1.3 * TURN_MS) / elapsed, 30));
  }
};

function problemOf(text: string): Problem {
  const [m = 0, k = 0, n = 0] = text.split('x').map(Number);
  let seed = 1;
  const random = (): number => (seed = (seed * 48271) % 0x7fffffff) / 0x40000000 - 1;
  return { m, k, n, a: Float32Array.from({ length: m * k }, random), b: Float32Array.from({ length: n * k }, random) };
}

function onTheCpu({ m, k, n, a, b }: Problem): Float32Array {
  return Float32Array.from({ length: m * n }, (_, i) => {
    const [left, right] = [Math.floor(i / n) * k, (i % n) * k];
    let sum = 0;
    for (let step = 0; step < k; step++) sum += (a[left + step] ?? NaN) * (b[right + step] ?? NaN);
    return sum;
  });
}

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
        entry.rounds.push(await entry.product.time(measure));
        entry.error = Math.max(entry.error, relativeError(await entry.product.result(), expected));
      }
    }
    results[shape] = Object.fromEntries(entries.map(({ name, rounds, error }) => [name, { rounds, error }]));
  }
  return results;
});
