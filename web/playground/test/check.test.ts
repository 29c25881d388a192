// "Check this device".
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CASES } from '../src/check/cases.ts';
import { inWorkers, visit } from './site.ts';

async function visitCheck(options) {
  const site = await visit({}, options);
  const panel = site.page.getByRole('tabpanel');
  await site.page.getByRole('tab', { name: 'Check this device' }).click();
  return { ...site, panel, report: panel.locator('pre') };
}

test('every kernel passes on both APIs, the report can be copied, and nothing is sent', async () => {
  const { page, button, panel, report } = await visitCheck({ permissions: ['clipboard-read', 'clipboard-write'] });
  const requests = [];
  page.context().on('request', (request) => requests.push(`${request.method()} ${new URL(request.url()).pathname}`));
  await button('Run the check').click();
  await panel.getByRole('status').filter({ hasNotText: 'So far' }).waitFor();
  await button('Copy the report').click();
  const text = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(text, await report.textContent());
  const [head, ...parts] = text.split('\n\n');
  assert.match(head, new RegExp(`^Weft [\\d.]+ ${text.match(/^ {2}ok /gm).length} checks passed, and 0 failed`));
  assert.ok(head.includes(await page.evaluate(() => navigator.userAgent)));
  assert.deepEqual(
    parts.map((part) => part.split('\n')[0]),
    ['WebGPU', 'WebGL2'],
  );
  for (const part of parts) {
    for (const [name, { precision }] of Object.entries(CASES))
      assert.match(
        part,
        new RegExp(`${precision && !/features:.*shader-f16/.test(part) ? 'skipped' : 'ok'} +${name} `),
      );
    assert.match(part, /adapter: \w.*ok +speed at 128x128x128 .* GFLOP\/s/s);
  }
  assert.deepEqual(
    requests.filter((request) => !request.startsWith('GET /assets/')),
    [],
  );
});

test('a wrong kernel is named, a missing API is noted, and the check can be stopped', async () => {
  // A driver that takes the absolute value for a square root, and hangs on a later case's size.
  const { button, panel, report } = await visitCheck(
    inWorkers(`delete WorkerNavigator.prototype.gpu;
      const { prototype } = WebGL2RenderingContext, { shaderSource } = prototype;
      prototype.shaderSource = function (shader, text) {
        while (/\\b517/.test(text));
        shaderSource.call(this, shader, text.replaceAll(/\\bsqrt\\(/g, 'abs('));
      }`),
  );
  await button('Run the check').click();
  await report.filter({ hasText: 'transpose' }).waitFor();
  await button('Stop the check').click();
  await button('Stop the check').waitFor({ state: 'detached' });
  assert.match(
    await panel.getByRole('status').textContent(),
    /^Stopped before the end: \d+ checks passed, and 1 failed/,
  );
  assert.match(await report.textContent(), /WebGPU\n {2}not available: .*FAILED +arithmetic +error.*ok +transpose/s);
});
