// Runs unmodified transformers.js in Chromium twice: on ONNX Runtime Web, and with that aliased to `weft/ort`.
import assert from 'node:assert/strict';
import { createReadStream, existsSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { extname, join, resolve } from 'node:path';
import { after } from 'node:test';
import { build } from 'esbuild';
import { launch } from './chromium.ts';

export const web = resolve(import.meta.dirname, '..');
export const twins = join(web, '../tests/transformers/twins');
/** What is served, by the first part of its path. */
export const folders = { dist: join(web, 'dist'), ort: join(web, 'node_modules/onnxruntime-web/dist'), twins };

async function bundle(alias = {}): Promise<string> {
  const entryPoints = ['@huggingface/transformers'];
  const external = Object.values(alias);
  const built = await build({
    entryPoints,
    alias,
    external,
    absWorkingDir: web,
    bundle: true,
    format: 'esm',
    write: false,
  });
  return built.outputFiles[0].text;
}

const made = {
  '/': '<!doctype html><link rel="icon" href="data:,"><title>Test</title>',
  '/onnxruntime.js': await bundle(),
  '/weft.js': await bundle({ 'onnxruntime-web/webgpu': '/dist/ort.js', 'onnxruntime-common': '/dist/ort.js' }),
};
const TYPES = { '': 'text/html', '.js': 'text/javascript', '.mjs': 'text/javascript', '.wasm': 'application/wasm' };

const server = createServer(({ url }, response) => {
  const [, folder, ...rest] = url.split('/');
  const path = folders[folder] && join(folders[folder], ...rest);
  response.setHeader('content-type', TYPES[extname(url)] ?? 'application/octet-stream');
  if (made[url]) response.end(made[url]);
  else if (!path || !existsSync(path)) response.writeHead(404).end();
  else createReadStream(path).pipe(response.writeHead(200, { 'content-length': statSync(path).size }));
});
await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
const site = `http://127.0.0.1:${server.address().port}/`;
export const browser = await launch('--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1');

async function open(runtime: string) {
  const page = await browser.newPage();
  await page.goto(site);
  await page.evaluate(async (runtime) => {
    globalThis.transformers = await import(`/${runtime}.js`);
    const { env } = transformers;
    Object.assign(env, {
      allowLocalModels: true,
      allowRemoteModels: false,
      localModelPath: '/',
      useBrowserCache: false,
    });
    if (runtime === 'onnxruntime') env.backends.onnx.wasm.wasmPaths = '/ort/';
    /** Gives an array that takes each step's logits, for the first `watched` tokens of the vocabulary. */
    globalThis.watchLogits = ({ model }, watched = Infinity) => {
      const [steps, forward] = [[], model.forward.bind(model)];
      model.forward = async (inputs) => {
        const outputs = await forward(inputs);
        const { data, dims } = outputs.logits;
        steps.push([...data.subarray(-dims.at(-1)).subarray(0, watched)]);
        return outputs;
      };
      return steps;
    };
  }, runtime);
  return page;
}

const pages = { onnxruntime: await open('onnxruntime'), weft: await open('weft') };
after(async () => {
  await browser.close();
  server.close();
});

/** Each takes a function that runs in the page, where it has the global `transformers`, and that function's options. */
export const onOnnxRuntime = (task, options) => pages.onnxruntime.evaluate(task, { ...options, device: 'wasm' });
export const onWeft = (task, options) => pages.weft.evaluate(task, options);

/** Gives the largest difference, which may be at most `tolerance`. */
export function assertClose(found: number[], expected: number[], tolerance: number): number {
  assert.ok(expected.length > 0);
  assert.equal(found.length, expected.length);
  const error = found.reduce((most, value, i) => Math.max(most, Math.abs(value - expected[i])), 0);
  assert.ok(error <= tolerance, `The results differ by ${error}, which is over ${tolerance}.`);
  return error;
}

/**
 * A q8 model rounds its activations, so a last bit can flip a rounding, and that flips more in each later layer.
 * ONNX Runtime's own embeddings from MiniLM move by up to 0.015 if its norms' weights change in their last bit.
 * This gives the distance from `expected` as a share of how far that lies from the same task's result in f32.
 */
export async function shareOfRounding(task, options, found: number[], expected: number[]): Promise<number> {
  const { values: exact } = await onOnnxRuntime(task, { ...options, dtype: 'fp32' });
  const distance = (other: number[]) => Math.hypot(...expected.map((value, i) => value - other[i]));
  return distance(found) / distance(exact);
}
