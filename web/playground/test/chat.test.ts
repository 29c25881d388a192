// Chat with a language model, and addresses on huggingface.co. The tests answer for that host.
import assert from 'node:assert/strict';
import { existsSync, globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { answerTo, llama } from './language.ts';
import { ON_CPU } from './programs.ts';
import { folder, serve, visit } from './site.ts';

async function visitChat(query, options?) {
  const site = await visit({ ...ON_CPU, ...query }, options);
  const { page } = site;
  const [log, message] = [page.getByRole('log'), page.getByLabel('Message')];
  const say = async (text: string, most: number | string) => {
    await page.getByLabel('Temperature').fill('0');
    await page.getByLabel('Most tokens').fill(String(most));
    await message.fill(text);
    await message.press('Enter');
  };
  const ask = async (text: string, most: number) => {
    await say(text, most);
    await page.locator('[role=log][aria-busy=false]').waitFor();
    return log.locator('.answer').last().textContent();
  };
  return { ...site, log, message, say, ask };
}

test('a conversation goes on from turn to turn and from device to device, with its speed', async () => {
  const { page, button, log, loaded, ask, sample, call } = await visitChat({ program: 'llama/' });
  await loaded('llama');
  await page.getByLabel('System prompt').fill('Be brief.');
  const first = await ask('<b>Hi', 12);
  assert.equal(first, await answerTo(['<b>Hi'], 12, 'Be brief.'));
  assert.equal(await log.locator('.asked').textContent(), '<b>Hi');
  assert.match(
    await log.locator('.hint').textContent(),
    /^12 tokens at [\d.,]+ tokens a second on CPU\..*cut at the limit/,
  );
  await page.getByRole('radio', { name: 'WebGL2' }).check();
  assert.match(await loaded(), /WebGL2/);
  assert.equal(await ask('Why?', 5), await answerTo(['<b>Hi', first, 'Why?'], 5, 'Be brief.'));
  assert.match(await log.locator('.hint').last().textContent(), /^5 tokens.*on WebGL2/);
  await button('New chat').click();
  assert.equal(await log.locator('article').count(), 0);
  await sample('simple_abs');
  assert.deepEqual(await call(), ['f32=1.23']);
});

test('a dropped folder’s files, a split GGUF file and a .weft file each chat', async () => {
  const { log, drop, loaded, ask } = await visitChat({});
  const expected = await answerTo(['Hi'], 8);
  for (const [pattern, name] of [
    ['llama/*', 'model.safetensors'],
    ['llama-*.gguf', 'llama-00001-of'],
    ['llama.weft', 'llama.weft'],
  ]) {
    await drop(...globSync(join(folder, pattern)).sort().reverse());
    await loaded(name);
    assert.deepEqual([await ask('Hi', 8), await log.locator('article').count()], [expected, 1]);
  }
});

test('a message that gets no answer is kept, and so is an answer that is stopped', async () => {
  const { page, button, log, message, loaded, say } = await visitChat({ program: 'llama.weft' });
  await loaded();
  await say('Hi', 'many');
  assert.match(await page.getByRole('alert').textContent(), /most tokens must be a whole number/);
  assert.equal(await message.inputValue(), 'Hi');
  await say('Hi', 1e6);
  await log.locator('.answer:not(:empty)').waitFor();
  await button('Stop').click();
  const [partial, note] = await log.locator('.answer, .hint').allTextContents();
  assert.deepEqual([partial[0], note], [(await answerTo(['Hi'], 8))[0], 'Stopped.']);
  await button('New chat').click();
  await say('Hi', 8);
  await log.getByText('8 tokens').waitFor();

  // The same weights, with room for 24 tokens.
  const config = JSON.parse(readFileSync(join(llama, 'config.json'), 'utf8'));
  await page
    .context()
    .route('**/llama/config.json', (route) => route.fulfill({ json: { ...config, max_position_embeddings: 24 } }));
  await page.getByLabel('Program URL').fill('llama/');
  await button('Load').click();
  await page.getByText('The context holds 24 tokens').waitFor();
  await say('Far too long a message', 8);
  assert.match(await page.getByRole('alert').textContent(), /context holds 24/);
  assert.deepEqual([await message.inputValue(), await log.locator('article').count()], ['Far too long a message', 0]);
});

test('Stop ends a long, fast answer, and a press that comes after the end loses nothing', async () => {
  const { page, button, log, loaded, say, ask } = await visitChat({ program: 'llama.weft' });
  await loaded();
  const first = await ask('Hi', 8);
  await say('Why?', 1e6);
  await log.locator('.answer', { hasText: /^.{10000}/s }).waitFor();
  const { x, y, width, height } = await button('Stop').boundingBox();
  await button('Stop').click();
  await log.getByText('Stopped.').waitFor();
  await page.mouse.click(x + width / 2, y + height / 2);
  const answers = await log.locator('.answer').allTextContents();
  assert.deepEqual([answers.length, answers[0]], [2, first]);
});

test('the address of a page on huggingface.co stands for its file or its repository', async () => {
  const files = {
    '/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/': llama,
    '/ann/pairs/resolve/v2/onnx/': folder,
  };
  const prepare = (page) =>
    page.context().route('https://huggingface.co/**', (route) => {
      const [, start, name] = /^(.*\/)(.*)$/.exec(new URL(route.request().url()).pathname);
      const path = files[start] && name && join(files[start], name);
      const headers = { 'access-control-allow-origin': '*' };
      return route.fulfill(path && existsSync(path) ? { path, headers } : { status: 404, headers });
    });
  const { program, sample, enter, loaded, ask, call, query } = await visitChat(
    {},
    { prepare, mocked: 'https://huggingface.co/' },
  );
  await sample('SmolLM2');
  assert.equal(await ask('Hi', 8), await answerTo(['Hi'], 8));
  const address = 'https://huggingface.co/ann/pairs/blob/v2/onnx/pair.onnx?download=true';
  await enter(address);
  await loaded('pair.onnx');
  assert.deepEqual([await call(), query().program], [['2xf32=0 0', '2xf32=0 0'], address]);
  await enter('https://hf.co/HuggingFaceTB/SmolLM2-135M-Instruct/blob/main/model.safetensors');
  await loaded('SmolLM2-135M-Instruct');
  await enter('https://huggingface.co/ann/pairs/tree/v2/onnx');
  assert.match(await program.getByRole('alert').textContent(), /give the address of its file/);
});

test('a download is kept between visits, until it changes or is cleared', async (t) => {
  const served = { name: 'pair.onnx', downloads: 0 };
  const address = await serve(t, ({ method }, response) => {
    served.downloads += Number(method === 'GET');
    response.writeHead(200, {
      etag: `"${served.name}"`,
      'access-control-expose-headers': 'etag',
      'cache-control': 'no-store',
    });
    response.end(readFileSync(join(folder, served.name)));
  });
  const { page, button, box, loaded } = await visit({ program: `${address}/model.onnx`, ...ON_CPU });
  const again = async () => {
    await page.reload();
    await loaded();
    return [served.downloads, (await box.inputValue()).split('=')[0]];
  };
  await page.getByText(`${readFileSync(join(folder, 'pair.onnx')).length} B of downloads`).waitFor();
  assert.deepEqual(await again(), [1, '2xf32']);
  served.name = 'grey.onnx';
  assert.deepEqual(await again(), [2, '1x5x5x1xf32']);
  await button('Clear the cache').click();
  await button('Clear the cache').waitFor({ state: 'detached' });
  assert.deepEqual(await again(), [3, '1x5x5x1xf32']);
});
