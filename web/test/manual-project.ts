// A reader's project, with Weft installed and the digits sample copied in, and a browser for its pages.
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, afterEach } from 'node:test';
import { build, preview } from 'vite';
import { canvasFlags, launch } from './chromium.ts';
import { root } from './manual.ts';

export const project = mkdtempSync(join(tmpdir(), 'weft-manual-'));
const copy = (from: string, to: string) => cpSync(join(root, from), join(project, to), { recursive: true });
copy('samples/digits', '.');
for (const part of ['package.json', 'dist']) copy(`web/${part}`, `node_modules/weft/${part}`);
for (const part of ['package.json', 'dist/transformers.web.js'])
  copy(`web/node_modules/@huggingface/transformers/${part}`, `node_modules/@huggingface/transformers/${part}`);

export function write(files: Record<string, string | Uint8Array>): void {
  for (const [name, content] of Object.entries(files)) writeFileSync(join(project, name), content);
}
write({ 'package.json': '{ "type": "module" }' });

const settings = { root: project, logLevel: 'error', appType: 'mpa', configFile: false };
const server = await preview({ ...settings, build: { outDir: '.' }, preview: { host: '127.0.0.1', port: 0 } });
const browser = await launch(...canvasFlags, '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1');

/** Opens a file of the project, and gives the expression `found` once it is truthy. An error in the page rejects. */
export async function visit(path: string, found: string, prepare = async () => {}) {
  const page = await browser.newPage();
  page.setDefaultTimeout(300000);
  await prepare(page);
  const failed = new Promise((_, reject) => page.on('pageerror', ({ message }) => reject(new Error(message))));
  const finished = page.goto(server.resolvedUrls.local[0] + path).then(() => page.waitForFunction(found));
  return (await Promise.race([failed, finished])).jsonValue();
}

/** A page whose module is `code`, which then leaves the value of the expression `found` for `visit`. */
function writePage(code: string, found: string, head = '') {
  write({
    'index.html': `<!doctype html>${head}<script type="module" src="./main.js"></script>`,
    'main.js': `const logged = [], console = { log: (...values) => logged.push(values) };
      ${code}
      globalThis.result = { found: ${found} };`,
  });
}

/** Runs `code` as it is, and gives the expression `found`. That can see its variables, and what it `logged`. */
export async function inPage(code: string, found: string) {
  const imports = { weft: '/node_modules/weft/dist/index.js', 'weft/ort': '/node_modules/weft/dist/ort.js' };
  writePage(code, found, `<script type="importmap">${JSON.stringify({ imports })}</script>`);
  return (await visit('index.html', 'globalThis.result')).found;
}

/** The same, but built by Vite first, with `config` as its vite.config.js. */
export async function bundled(code: string, found: string, { config = 'export default {};', prepare } = {}) {
  writePage(code, found);
  write({ 'vite.config.js': config });
  await build({ ...settings, configFile: undefined, base: '/dist/' });
  return (await visit('dist/index.html', 'globalThis.result', prepare)).found;
}

afterEach(async () => {
  for (const context of browser.contexts()) await context.close();
});
after(async () => {
  await browser.close();
  await server.close();
  rmSync(project, { recursive: true });
});
