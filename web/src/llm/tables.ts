// A BPE model's tables, built in slices. The library would build them in one long task.
import { nextTask } from '../base/waiting.js';
import type { Merge, Vocabulary } from './vocabulary.js';

/** As the library's model holds them. */
export interface Tables {
  tokens_to_ids: Map<string, number>;
  vocab: string[];
  bpe_ranks: Map<string, number>;
}

const ITEMS_IN_A_SLICE = 8192;

async function forEachInSlices<T>(items: Iterable<T>, visit: (item: T, position: number) => void): Promise<void> {
  let position = 0;
  await nextTask();
  for (const item of items) {
    visit(item, position++);
    if (position % ITEMS_IN_A_SLICE === 0) await nextTask();
  }
}

/** All but the merges. */
export async function tablesOf({ tokens }: Vocabulary): Promise<Tables> {
  const tables: Tables = { tokens_to_ids: new Map(), vocab: [], bpe_ranks: new Map() };
  await forEachInSlices(tokens, ([token, id]) => {
    if (!tables.tokens_to_ids.has(token)) tables.tokens_to_ids.set(token, id);
    tables.vocab[id] = token;
  });
  return tables;
}

/** None of them comes to a token that is `barred`. */
export function addMerges(tables: Tables, merges: Iterable<Merge>, barred: ReadonlyMap<string, number>): Promise<void> {
  return forEachInSlices(merges, (merge, rank) => {
    const pair = typeof merge === 'string' ? merge.split(' ', 2) : merge;
    if (!barred.has(pair.join(''))) tables.bpe_ranks.set(JSON.stringify(pair), rank);
  });
}
