// Serves an example as `npm install` and `npm run dev` would, with its model taken from the shared test data.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { after, afterEach, before } from 'node:test';
import { build, createServer, preview } from 'vite';
import { canvasFlags, launch } from './chromium.ts';

const web = resolve(import.meta.dirname, '..');
const shared = resolve(web, '..', process.env.WEFT_SHARED ?? '../shared');

export function example(name: string, modelFile: string) {
  const [model, photo] = [join(shared, 'models', modelFile), join(shared, 'media/astronaut.png')];
  const absent = [model, photo].find((path) => !existsSync(path));
  const folder = mkdtempSync(join(tmpdir(), `weft-${name}-`));
  const root = join(folder, 'examples', name);
  const config = { root, logLevel: 'error', server: { host: '127.0.0.1', port: 0 }, preview: { port: 0 } };
  const noise: string[] = [];
  let browser;

  before(async () => {
    if (absent) return;
    const filter = (path: string) => basename(path) !== 'node_modules';
    for (const part of ['package.json', 'dist', `examples/${name}`])
      cpSync(join(web, part), join(folder, part), { recursive: true, filter });
    const { weft, ...others } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).dependencies;
    mkdirSync(join(root, 'node_modules'));
    symlinkSync(resolve(root, weft.replace('file:', '')), join(root, 'node_modules/weft'));
    cpSync(model, join(root, 'node_modules', Object.keys(others)[0], modelFile));
    browser = await launch(...canvasFlags, '--use-fake-device-for-media-stream', '--use-fake-ui-for-media-stream');
  });
  afterEach(() => assert.deepEqual(noise.splice(0), []));
  after(async () => {
    await browser?.close();
    rmSync(folder, { recursive: true });
  });

  return {
    photo,
    /** The options of a test. */
    needsShared: { skip: absent !== undefined && `needs ${absent}, from the shared test data` },
    file: (name: string) => join(folder, name),

    /** Runs `code` beside those files, and gives its `out`. It has the model as `litert(x)`, and `photo`. */
    python(code: string) {
      const script = `
import json, sys, numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

def litert(x):
    model = Interpreter(sys.argv[1])
    model.allocate_tensors()
    model.set_tensor(model.get_input_details()[0]["index"], np.float32([x]))
    model.invoke()
    return [model.get_tensor(output["index"])[0] for output in model.get_output_details()]

photo, out = Image.open(sys.argv[2]).convert("RGB"), None
${code}
print(json.dumps(out))`;
      return JSON.parse(execFileSync('python', ['-c', script, model, photo], { cwd: folder, stdio: 'pipe' }));
    },

    /** `prepare` runs in the page before the example does. */
    async visit(t, { isBuilt = false, query = '', prepare = () => {} } = {}) {
      if (isBuilt) await build(config);
      const server = isBuilt ? await preview(config) : await (await createServer(config)).listen();
      const page = await browser.newPage({ viewport: { width: 800, height: 900 } });
      t.after(() => page.close().then(() => server.close()));
      page.setDefaultTimeout(300000);
      page.on('pageerror', (error) => noise.push(error.message));
      await page.addInitScript(prepare);
      await page.goto(server.resolvedUrls.local[0] + query);
      return page;
    },
  };
}
