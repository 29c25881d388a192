// The example in examples/blur, with a camera that films a photo. LiteRT says where the person is.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { example } from './examples.ts';

const { photo, needsShared, file, python, visit } = example('blur', 'selfie_segmentation.tflite');

/** For the page. It counts the calls that give a GPU work, and those that bring anything back from one. */
function prepare() {
  globalThis.calls = { work: 0, readback: 0 };
  for (const [kind, { prototype }, name] of [
    ['work', GPUComputePassEncoder, 'dispatchWorkgroups'],
    ['work', WebGL2RenderingContext, 'drawArrays'],
    ['readback', GPUBuffer, 'mapAsync'],
    ['readback', WebGL2RenderingContext, 'readPixels'],
    ['readback', CanvasRenderingContext2D, 'getImageData'],
    ['readback', OffscreenCanvasRenderingContext2D, 'getImageData'],
  ]) {
    const original = prototype[name];
    prototype[name] = function (...given) {
      calls[kind]++;
      return original.apply(this, given);
    };
  }
  globalThis.scene = Object.assign(document.createElement('canvas'), { width: 512, height: 512 });
  scene.getContext('2d');
  navigator.mediaDevices.getUserMedia = async () => scene.captureStream();
}

/** For the page. It films the photo, or its mirror image, until the example shows something new. */
async function film([png, isMirrored]) {
  const image = await createImageBitmap(new Blob([Uint8Array.from(atob(png), (c) => c.charCodeAt(0))]));
  const [context, shown] = [scene.getContext('2d'), document.querySelector('#background')];
  context.setTransform(isMirrored ? -1 : 1, 0, 0, 1, isMirrored ? scene.width : 0, 0);
  const status = document.querySelector('[role=status]');
  for (const before = shown.toDataURL(); shown.toDataURL() === before && !status.textContent.includes('Error');) {
    context.drawImage(image, 0, 0);
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

/** What is left of the photo's fine detail in each screenshot, well inside the person and well outside. */
const measure = (names: string[]) =>
  python(`
from PIL import ImageFilter, ImageOps

def detail(image):
    grey = np.asarray(image.convert("L"), float)
    return np.diff(grey, axis=0, prepend=0) ** 2 + np.diff(grey, axis=1, prepend=0) ** 2

def well_inside(region):
    image = Image.fromarray(np.uint8(region) * 255).resize(photo.size, Image.Resampling.NEAREST)
    return np.asarray(ImageOps.expand(ImageOps.crop(image, 1), 1).filter(ImageFilter.MinFilter(9))) > 0

out = []
for name, frame in zip(${JSON.stringify(names)}, [photo, ImageOps.mirror(photo)]):
    mask = litert(np.asarray(frame.reduce(2)) / 255)[0][..., 0]
    shown = Image.open(name).convert("RGB").crop((0, 0, *photo.size))
    out.append({
        part: {"area": region.mean(), "detail": detail(shown)[region].sum() / detail(frame)[region].sum(),
               "change": np.abs(np.asarray(shown, float) - np.asarray(frame))[region].mean()}
        for part, region in [("person", well_inside(mask > 0.99)), ("background", well_inside(mask < 0.01))]
    })`);

for (const device of ['webgpu', 'webgl2']) {
  test(`on ${device} the person stays sharp, the rest blurs, and nothing is read back`, needsShared, async (t) => {
    const page = await visit(t, { query: `?device=${device}`, prepare, isBuilt: device === 'webgl2' });
    // Then a pixel of the screen is one of the photo.
    await page.addStyleTag({ content: 'figure { position: fixed; left: 0; top: 0; width: 512px }' });
    await page.getByRole('button', { name: 'Use the camera' }).dispatchEvent('click');
    const screenshots = [file('first.png'), file('mirrored.png')];
    for (const [i, path] of screenshots.entries()) {
      await page.evaluate(film, [readFileSync(photo, 'base64'), i === 1]);
      assert.equal(await page.getByRole('status').textContent(), `The model is on ${device}.`);
      await page.screenshot({ path });
    }
    const { work, readback } = await page.evaluate(() => calls);
    assert.ok(work > 0);
    assert.equal(readback, 0);
    for (const found of measure(screenshots)) {
      const [{ person, background }, message] = [found, JSON.stringify(found)];
      assert.ok(person.area > 0.15 && person.detail > 0.9 && person.change < 2, message);
      assert.ok(background.area > 0.15 && background.detail < 0.15 && background.change < 40, message);
    }
  });
}

async function firstFramesWidth(page) {
  const status = page.getByRole('status');
  await page
    .locator('#person[width]')
    .or(status.filter({ hasText: 'Error' }))
    .waitFor();
  assert.equal(await status.textContent(), 'The model is on cpu.');
  return page.locator('#person').getAttribute('width');
}

test("it plays the browser's own test camera", needsShared, async (t) => {
  const page = await visit(t, { query: '?device=cpu' });
  await page.getByRole('status').filter({ hasText: /./ }).waitFor();
  await page.getByRole('button', { name: 'Use the camera' }).click();
  assert.equal(await firstFramesWidth(page), '640');
});

test('it plays a video file too, and says so if a file is not one', needsShared, async (t) => {
  const page = await visit(t, { query: '?device=cpu', prepare });
  const video = await page.evaluate(async () => {
    const [recorder, context, chunks] = [new MediaRecorder(scene.captureStream()), scene.getContext('2d'), []];
    recorder.ondataavailable = ({ data }) => chunks.push(data);
    recorder.start(100);
    context.fillStyle = 'blue';
    while (chunks.length < 5) {
      context.fillRect(0, 0, scene.width, scene.height);
      await new Promise(requestAnimationFrame);
    }
    await new Promise((resolve) => Object.assign(recorder, { onstop: resolve }).stop());
    return [...(await new Blob(chunks).bytes())];
  });
  const choose = (content) =>
    page.getByLabel('a video').setInputFiles({ name: 'a.webm', mimeType: 'video/webm', buffer: Buffer.from(content) });
  await choose(video);
  assert.equal(await firstFramesWidth(page), '512');
  // The CPU has to read each frame, which shows that the count can rise.
  assert.ok((await page.evaluate(() => calls.readback)) > 0);
  const [red, green, blue] = await page
    .locator('#background')
    .evaluate((canvas) => [...canvas.getContext('2d').getImageData(9, 9, 1, 1).data]);
  assert.ok(red < 50 && green < 50 && blue > 200, `The frame is ${[red, green, blue]}.`);
  await choose('text');
  await page.getByRole('status').filter({ hasText: 'NotSupportedError' }).waitFor();
});
