// Replays trials on Dawn, in Node, and prints the outcomes: replay-on-dawn.ts BUNDLE TRIALS
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { requestAdapter } from './dawn.ts';

const [bundle, trials] = process.argv.slice(2);
const { replayAll } = await import(pathToFileURL(bundle).href);
const outcomes = await replayAll(JSON.parse(readFileSync(trials, 'utf8')), requestAdapter);
process.stdout.write(JSON.stringify(outcomes), () => process.exit());
