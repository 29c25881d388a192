// A Chromium page that has the built package as the global `weft`, and the sample model at /digits.onnx.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter, join } from 'node:path';
import { after, afterEach } from 'node:test';
import { chromium } from 'playwright-core';

const read = (path: string) => readFileSync(new URL(path, import.meta.url));
const digits = read('../../samples/digits/digits.onnx');
const files = {
  '/': ['text/html', '<!doctype html><link rel="icon" href="data:,"><title>Test</title>'],
  '/index.js': ['text/javascript', read('../dist/index.js')],
  '/weft.wasm': ['application/wasm', read('../dist/weft.wasm')],
  '/digits.onnx': ['application/octet-stream', digits],
  '/short.onnx': ['application/octet-stream', digits.subarray(0, 5000)],
  '/digit.txt': ['text/plain', read('../../samples/digits/digit.txt')],
};

const server = createServer((request, response) => {
  const file = files[request.url];
  if (request.url === '/broken.onnx') {
    response
      .writeHead(200, { 'content-length': digits.length })
      .write(digits.subarray(0, 5000), () => setTimeout(() => response.destroy(), 100));
  } else if (file) {
    response.writeHead(200, { 'content-type': file[0], 'content-length': file[1].length }).end(file[1]);
  } else {
    // A single-page app's server answers any path with its page, and calls that a success.
    response.writeHead(request.url.startsWith('/app/') ? 200 : 404, { 'content-type': 'text/html' }).end(files['/'][1]);
  }
});
await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));

const executablePath =
  process.env.CHROMIUM ||
  ['chromium-headless-shell', 'chromium', 'google-chrome']
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
    .find(existsSync);
const browser = await chromium.launch({
  executablePath,
  args: ['--enable-unsafe-webgpu', '--enable-unsafe-swiftshader'],
});
export const page = await browser.newPage();
await page.goto(`http://127.0.0.1:${server.address().port}/`);
await page.evaluate(async () => {
  globalThis.weft = await import('/index.js');
  globalThis.seven = await weft.Tensor.parse(await (await fetch('/digit.txt')).text());
  globalThis.blank = (batch = 1) => new weft.Tensor('f32', new Float32Array(144 * batch), [batch, 1, 12, 12]);
  globalThis.readsSeven = async (results) => (await results.probabilities.data())[7] > 0.99;
  globalThis.failure = (work) =>
    Promise.resolve()
      .then(work)
      .then(
        () => 'no error',
        (error) => `${error.code}: ${error.message}`,
      );
});

// Weft leaves the console silent. The browser itself logs failed requests.
const noise: string[] = [];
page.on('console', (message) => message.text().startsWith('Failed to load resource') || noise.push(message.text()));
page.on('pageerror', (error) => noise.push(String(error)));
afterEach(() => assert.deepEqual(noise.splice(0), []));
after(async () => {
  await browser.close();
  server.close();
});
