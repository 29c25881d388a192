// Replays trials on Dawn, in Node, and prints the outcomes: dawn.ts BUNDLE TRIALS
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { create } from 'webgpu';

const [bundle, trials] = process.argv.slice(2);
const { replayAll } = await import(pathToFileURL(bundle).href);
const gpu = create(['enable-dawn-features=allow_unsafe_apis']);
const outcomes = await replayAll(JSON.parse(readFileSync(trials, 'utf8')), () => gpu.requestAdapter());
process.stdout.write(JSON.stringify(outcomes), () => process.exit());
