// The page on which Chromium replays the kernel table.
import { fetchOk, query, report, requestAdapter } from '../../bench/report.js';
import { replayAll, type Trial } from './trials.js';

await report(async () => {
  const trials = (await (await fetchOk('models/trials.json')).json()) as Trial[];
  return replayAll(trials, query.get('device') === 'webgl2' ? undefined : requestAdapter);
});
