// What goes wrong is said beside its cause, as text, and the page goes on working.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { onnxModel } from '../../bench/onnx.ts';
import { folder, root, visit, write } from './site.ts';

const MARKUP = '<img src=x onerror=alert(1)><b>bold';

test('a bad file, a 404, a blocked fetch and a bad address', async (t) => {
  const model = readFileSync(join(folder, 'samples/simple_abs.mlir'));
  const server = createServer((_, response) => response.end(model));
  await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
  t.after(() => server.close().closeAllConnections());
  const { page, button, program, drop, sample, call } = await visit();
  const enter = async (address) => {
    await page.getByLabel('Program URL').fill(address);
    await button('Load').click();
  };
  const digits = readFileSync(join(root, 'samples/digits/digits.onnx'));
  for (const [cause, message] of [
    [() => drop(write('short.onnx', digits.subarray(0, 5000))), /short.onnx.*truncated/],
    [() => drop(write('empty.tflite', '')), /empty.tflite.*empty/],
    [() => drop(write('typo.mlir', 'func.func @main( {')), /typo.mlir:1:18/],
    [() => drop(join(folder, 'short.onnx'), join(folder, 'typo.mlir')), /Choose one/],
    [() => enter('absent.onnx'), /absent.onnx could not be fetched: the server answered 404/],
    [() => enter(`http://127.0.0.1:${server.address().port}/abs.mlir`), /abs.mlir.*cross-origin/],
    [() => enter('javascript:alert(1)'), /is not an http or https address/],
  ]) {
    await cause();
    await program.getByRole('alert').filter({ hasText: message }).waitFor();
    assert.ok(await button('Call function').isDisabled());
  }
  await sample('simple_abs');
  assert.deepEqual([await call(), await page.getByRole('alert').count()], [['f32=1.23'], 0]);
});

test('a mistyped argument is named by line and column', async () => {
  const { page, form, box, sample, call } = await visit();
  await sample('multiple_results');
  for (const [text, message] of [
    ['2xf32=1,2\n2xf32=3, 4o', "Line 2, column 10: '4o' is not a number."],
    ['2xf32=1,2\n\n  2xf33=3,4', "Line 3, column 3: '2xf33' is not a shape and a type."],
    ['2xf32= 1,2,3\n2xf32', 'Line 1, column 8: 2xf32 has 2 elements, but 3 values were given.'],
    ['2xf32\n3xi32=1', "Line 2, column 1: 'input1' must be 2xf32, not 3xi32."],
    ['2xf32', "Line 2, column 1: 'input1' is missing: multiple_results takes 2 arguments"],
    ['2xf32\n2xf32\n2xf32', 'Line 3, column 1: This is one too many'],
    ['2xf32=@x.npy\n2xf32', "Line 1, column 7: Nothing named 'x.npy' is attached."],
    ['2xf32=1e99 1\n2xf32', "Line 1, column 7: '1e99' is too large for f32."],
  ]) {
    await box.fill(text);
    assert.deepEqual(await call(), []);
    assert.equal((await page.locator('textarea + [role=alert]').textContent()).slice(0, message.length), message);
  }
  await form.getByRole('button', { name: 'Line 1, column 7' }).click();
  assert.equal(await box.evaluate((box) => box.value.slice(box.selectionStart, box.selectionEnd)), '1e99');
  await page.getByLabel('Iterations').fill('1.5');
  await form.getByText('Iterations must be a whole number').waitFor();
  await page.getByLabel('Iterations').fill('2');
  await box.fill('2xf32=-1\n2×f32=[−2 3]');
  assert.deepEqual(await call(), ['2xf32=1 1', '2xf32=2 3']);
});

/** Runs `code` in each worker before the worker's own. */
const inWorkers = (code: string) => ({
  prepare: (page) =>
    page.context().route('**/assets/main-*.js', async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: `${code};${await response.text()}` });
    }),
});
const NO_WEBGPU = 'delete WorkerNavigator.prototype.gpu';

test('with no WebGPU it says so and uses WebGL2, and with neither, the CPU', async () => {
  for (const [code, lacking, used, why] of [
    [NO_WEBGPU, ['WebGPU'], 'WebGL2', /WebGPU is not available/],
    [`${NO_WEBGPU}; OffscreenCanvas.prototype.getContext = () => null`, ['WebGPU', 'WebGL2'], 'CPU', /WebGL2 is not/],
  ]) {
    const { page, form, sample, call } = await visit(used === 'CPU' ? { device: 'webgpu' } : {}, inWorkers(code));
    assert.match(await sample('simple_abs'), new RegExp(used));
    const notice = await form.getByRole('status').textContent();
    assert.match(notice, why);
    assert.ok(notice.endsWith(`Using ${used} in place of WebGPU.`), notice);
    for (const name of lacking) assert.ok(await page.getByRole('radio', { name }).isDisabled());
    assert.deepEqual(await call(), ['f32=1.23']);
  }
});

test('markup in names and in the URL is shown as text', async () => {
  const keys = ['program', 'function', 'arguments', 'iterations', 'device'];
  const { page, program, form, box, drop, loaded, call } = await visit(
    Object.fromEntries(keys.map((key) => [key, MARKUP])),
  );
  const showsAsText = async (...places) => {
    for (const place of places) await place.getByText(MARKUP).first().waitFor({ state: 'attached' });
    assert.equal(await page.locator('main img, main b').count(), 0);
  };
  await program.getByRole('alert').waitFor();
  await showsAsText(form.getByRole('status'), page.getByLabel('Function'));
  assert.deepEqual([await box.inputValue(), await page.getByLabel('Iterations').inputValue()], [MARKUP, MARKUP]);
  await page.getByLabel('Iterations').fill('1');

  await drop(write(`${MARKUP}.onnx`, onnxModel({ [MARKUP]: [2] }, [['Neg', [MARKUP], `${MARKUP}!`]], [`${MARKUP}!`])));
  await loaded();
  await box.fill('2xf32=1,2');
  assert.deepEqual(await call(), ['2xf32=-1 -2']);
  await showsAsText(program.locator('h3'), program.getByRole('table'), page.getByRole('list', { name: 'Outputs' }));
  await page.getByRole('tab', { name: 'Kernels' }).click();
  await page.locator('summary').click();
  await showsAsText(page.getByRole('tabpanel'));
  await box.fill(MARKUP.replace(/src=x onerror=/, ''));
  await call();
  await form.getByRole('alert').getByText('<b>bold').waitFor();

  await drop(write('named.mlir', `func.func @"${MARKUP}"(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }`));
  await loaded('named.mlir');
  await showsAsText(program.locator('caption'), page.getByLabel('Function'));
  assert.deepEqual(await call(), ['f32=0']);
});

test('a link to a function that the program lacks says so', async () => {
  const { page, button, form, loaded } = await visit({ program: 'samples/simple_abs.mlir', function: 'main' });
  await loaded();
  assert.equal(await form.getByRole('alert').textContent(), "This program has no function 'main'.");
  await button('Call function').click();
  assert.equal(await page.locator('samp').textContent(), 'f32=0');
});
