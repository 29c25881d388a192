// The cache, downloads that break off, headers, and files that are used while they arrive.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { after, beforeEach, test } from 'node:test';
import { load } from '../dist/index.js';
import { folder, python } from './language-models.ts';
import { notInFirefox, page } from './page.ts';

// Its 38 MB are five pages.
python(`convert(write_folder(Path("m"), config("llama", hidden_size=512, intermediate_size=2560)), Path("m.gguf"))`);
const digits = readFileSync(new URL('../../samples/digits/digits.onnx', import.meta.url));
const size = readFileSync(join(folder, 'm.gguf')).length;

/** How the server behaves, and what it has seen. */
let host;
beforeEach(async () => {
  host = { tag: '"1"', takesRanges: true, breaks: [], sent: 0, requests: [], files: { '/d.onnx': digits } };
  await page.evaluate(() => weft.clearCache());
});

async function answer(request, response) {
  host.requests.push(request);
  if (host.isDown) return response.destroy();
  const cors = ['allow-origin', 'allow-headers', 'expose-headers'].map((name) => [`access-control-${name}`, '*']);
  response.setHeaders(new Map(cors));
  if (request.method === 'OPTIONS') return response.writeHead(204).end();
  if (request.url === '/moved') return response.writeHead(302, { location: `${other}/d.onnx` }).end();
  const path = join(folder, request.url);
  const file = host.files[request.url] ?? (request.url.includes('.') && existsSync(path) && readFileSync(path));
  if (!file || (request.method === 'HEAD' && host.refusesHead)) return response.writeHead(file ? 405 : 404).end();
  const start = host.takesRanges ? Number(/\d+/.exec(request.headers.range ?? '0')[0]) : 0;
  const range = start > 0 && { 'content-range': `bytes ${start}-${file.length - 1}/${file.length}` };
  response.writeHead(range ? 206 : 200, {
    'content-length': file.length - start,
    ...(host.tag && { etag: host.tag }),
    ...range,
  });
  if (request.method === 'HEAD') return response.end();
  const end = host.breaks.shift() ?? file.length;
  host.sent += end - start;
  await new Promise((resolve) => response.write(file.subarray(start, end), resolve));
  if (end === file.length) return response.end();
  if (host.held) return response.end(await host.held.then(() => file.subarray(end)));
  setTimeout(() => response.destroy(), 500);
}

const [origin, other] = await Promise.all(
  [0, 1].map(async () => {
    const server = createServer(answer);
    after(() => server.close().closeAllConnections());
    await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
    return `http://127.0.0.1:${server.address().port}`;
  }),
);

const chat = (path: string, options = {}) =>
  page.evaluate(
    async ([url, options]) => {
      const { loadLanguageModel } = await import('/llm.js');
      try {
        using llm = await loadLanguageModel(url, { device: 'cpu', ...options });
        return (await llm.completions.create({ prompt: 'Hi', temperature: 0, max_tokens: 8 })).choices[0].text;
      } catch (error) {
        return `${error.code}: ${error.message}`;
      }
    },
    [origin + path, options],
  );
const expected = await (async () => {
  const { loadLanguageModel } = await import('../dist/llm.js');
  using llm = await loadLanguageModel(join(folder, 'm'));
  return (await llm.completions.create({ prompt: 'Hi', temperature: 0, max_tokens: 8 })).choices[0].text;
})();
const listed = () => page.evaluate(() => weft.listCache());
const loadDigits = (options) =>
  page.evaluate(
    ([url, options]) =>
      failure(async () => {
        using model = await weft.load(url, { device: 'cpu', ...options });
        if (!(await readsSeven(await model.run([seven])))) throw new Error('it is wrong');
      }),
    [`${origin}/d.onnx`, options],
  );

for (const path of ['/m.gguf', '/m']) {
  test(`${path}: a second visit fetches no bytes, and a third needs no server`, async () => {
    assert.equal(await chat(path), expected);
    host.sent = 0;
    assert.equal(await chat(path, { device: 'webgpu' }), expected);
    assert.equal(host.sent, 0);
    host.isDown = true;
    assert.equal(await chat(path), expected);
  });
}

test('the cache can be listed and cleared, and is used only when asked for', async () => {
  assert.equal(await chat('/m.gguf', { cache: false }), expected);
  assert.equal(await loadDigits({}), 'no error');
  assert.deepEqual(await listed(), []);
  await Promise.all([chat('/m/'), loadDigits({ cache: true })]);
  assert.equal((await listed()).length, 5);
  await page.evaluate((url) => weft.clearCache(url), `${origin}/m/`);
  assert.deepEqual(await listed(), [{ url: `${origin}/d.onnx`, bytes: digits.length, complete: true }]);
});

for (const [name, change] of Object.entries({
  'a new tag': { tag: '"2"' },
  'no HEAD': { tag: '"2"', refusesHead: true },
})) {
  test(`a changed file is noticed, with ${name}`, async () => {
    assert.equal(await loadDigits({ cache: true }), 'no error');
    Object.assign(host, change, { files: { '/d.onnx': Buffer.alloc(digits.length, 0xff) } });
    assert.match(await loadDigits({ cache: true }), /^invalid-model/);
  });
}

test('a file whose change would not show is fetched again, unless the server is down', async () => {
  host.tag = undefined;
  for (const visits of [1, 2]) {
    assert.equal(await loadDigits({ cache: true }), 'no error');
    assert.equal(host.sent, visits * digits.length);
  }
  host.isDown = true;
  assert.equal(await loadDigits({ cache: true }), 'no error');
});

test('a download that breaks off goes on where it stopped', async () => {
  host.breaks = [size >> 2, size >> 1];
  assert.equal(await chat('/m.gguf'), expected);
  assert.ok(host.sent < 1.2 * size, `${host.sent} bytes were sent`);
});

test('half a file is never served, and the next visit fetches only the rest', async () => {
  Object.assign(host, { takesRanges: false, breaks: [size - 1000] });
  assert.match(await chat('/m.gguf'), /^io: .*m.gguf is truncated, because its download broke off/);
  const [{ bytes, complete }] = await listed();
  assert.ok(!complete && bytes > 0);
  host.isDown = true;
  assert.match(await chat('/m.gguf'), /^io: .*could not be fetched/);
  Object.assign(host, { isDown: false, takesRanges: true, sent: 0 });
  assert.equal(await chat('/m.gguf'), expected);
  assert.equal(host.sent, size - bytes);
});

test('a page that the browser has lost is fetched again', async () => {
  await chat('/m.gguf');
  await page.evaluate(async () => {
    const cache = await caches.open('weft');
    await cache.delete((await cache.keys())[2]);
  });
  assert.equal(await chat('/m.gguf'), expected);
  assert.deepEqual(await listed(), [{ url: `${origin}/m.gguf`, bytes: size, complete: true }]);
});

test('a full quota costs only the keeping', notInFirefox('only Chromium lets a test set the quota'), async (t) => {
  const session = await page.context().newCDPSession(page);
  const own = { origin: new URL(page.url()).origin };
  await session.send('Storage.overrideQuotaForOrigin', { ...own, quotaSize: size >> 1 });
  t.after(() => session.send('Storage.overrideQuotaForOrigin', own));
  assert.equal(await chat('/m.gguf'), expected);
  assert.deepEqual(await listed(), []);
});

test('weights go to the GPU while the rest still arrive', async () => {
  let release;
  Object.assign(host, { breaks: [size - 1000], held: new Promise((resolve) => (release = resolve)) });
  const uploading = page.evaluate(
    (half) =>
      new Promise((resolve) => {
        const { writeBuffer } = GPUQueue.prototype;
        let bytes = 0;
        GPUQueue.prototype.writeBuffer = function (...args) {
          if ((bytes += args[2].byteLength) > half) resolve((GPUQueue.prototype.writeBuffer = writeBuffer) && true);
          return writeBuffer.apply(this, args);
        };
      }),
    size / 2,
  );
  const answering = chat('/m.gguf', { device: 'webgpu' });
  await uploading.then(release);
  assert.equal(await answering, expected);
});

test('a file that the server has only a part of is called truncated', async () => {
  host.files['/short.gguf'] = readFileSync(join(folder, 'm.gguf')).subarray(0, size - 5000);
  assert.match(await chat('/short.gguf'), /^invalid-model: .*short.gguf is truncated/);
});

test("headers go to the model's own origin alone", async () => {
  const headers = { 'x-key': 'secret' };
  const given = () => host.requests.filter(({ method }) => method === 'GET').map((each) => each.headers['x-key']);
  const externalData = { 'tokenizer.json': `${other}/m/tokenizer.json` };
  assert.equal(await chat('/m/', { headers, externalData }), expected);
  assert.deepEqual(
    given().filter((key) => key !== 'secret'),
    [undefined],
  );
  host.requests = [];
  assert.match(await chat('/moved', { headers }), /^io: .*it redirects/);
  host.requests = [];
  (await load(`${origin}/moved`, { headers })).dispose();
  assert.deepEqual(given(), ['secret', undefined]);
});

test('a load leaves alone the buffers that a script gives it in a Response', async () => {
  const lengths = await page.evaluate(async (url) => {
    const { loadLanguageModel } = await import('/llm.js');
    const [bytes, own] = [await (await fetch(url)).bytes(), fetch];
    const chunks = [bytes.slice(0, 1 << 20), bytes.slice(1 << 20)];
    const body = new ReadableStream({
      start(stream) {
        for (const chunk of chunks) stream.enqueue(chunk);
        stream.close();
      },
    });
    globalThis.fetch = async (address, init) => (String(address) === url ? new Response(body) : own(address, init));
    try {
      (await loadLanguageModel(url, { device: 'webgpu', cache: false })).dispose();
    } finally {
      globalThis.fetch = own;
    }
    return chunks.map(({ length }) => length);
  }, `${origin}/m.gguf`);
  assert.deepEqual(lengths, [1 << 20, size - (1 << 20)]);
});

test('on WebGPU, a token writes nothing but its sizes', async () => {
  const [text, more] = await page.evaluate(async (url) => {
    const { loadLanguageModel } = await import('/llm.js');
    using llm = await loadLanguageModel(url, { device: 'webgpu' });
    const { writeBuffer } = GPUQueue.prototype;
    let writes = 0;
    GPUQueue.prototype.writeBuffer = function (...args) {
      writes++;
      return writeBuffer.apply(this, args);
    };
    const answer = async (tokens) => {
      writes = 0;
      const request = { prompt: 'Hi', temperature: 0, max_tokens: tokens, ignore_eos: true };
      return { text: (await llm.completions.create(request)).choices[0].text, writes };
    };
    try {
      const [first, short, long] = [await answer(8), await answer(8), await answer(16)];
      return [first.text, long.writes - short.writes];
    } finally {
      GPUQueue.prototype.writeBuffer = writeBuffer;
    }
  }, `${origin}/m.gguf`);
  assert.equal(text, expected);
  assert.ok(more > 0 && more <= 8, `Eight more tokens made ${more} more writes.`);
});

test('a Response is a source, and an unknown option is refused', async () => {
  (await load(await fetch(`${origin}/m/config.json`))).dispose();
  await assert.rejects(load(await fetch(`${origin}/absent`)), { code: 'io', message: /absent .*answered 404/ });
  assert.match(await loadDigits({ cahce: true }), /^invalid-input: There is no option 'cahce'/);
});
