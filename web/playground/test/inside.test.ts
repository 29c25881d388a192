// The plan, the matmul lab and Verify.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { visit, write } from './site.ts';

write(
  'mixed.mlir',
  `func.func @main(%x: tensor<4x100xf32>) -> tensor<4x100xf64> {
    %w = stablehlo.constant dense<[${Array.from({ length: 100 }, (_, i) => `${i}.0`)}]> : tensor<100xf32>
    %wide = stablehlo.broadcast_in_dim %w, dims = [1] : (tensor<100xf32>) -> tensor<4x100xf32>
    %0 = stablehlo.add %x, %wide : tensor<4x100xf32>
    %1 = stablehlo.tanh %0 : tensor<4x100xf32>
    %2 = stablehlo.convert %1 : (tensor<4x100xf32>) -> tensor<4x100xf64>
    %3 = stablehlo.sine %2 : tensor<4x100xf64>
    return %3 : tensor<4x100xf64>
  }`,
);

for (const [device, language, opening, firstForm] of [
  ['webgpu', 'WGSL', /@compute/, 'buffers, re-tiled'],
  ['webgl2', 'GLSL', /^#version 300 es/, '4x4 re-tiled'],
]) {
  test(`${device}: the plan lists each kernel with its ops, time and shader, marks CPU steps, and gives memory`, async () => {
    const { page, loaded } = await visit({ program: 'mixed.mlir', device });
    await loaded();
    await page.getByRole('tab', { name: 'Kernels' }).click();
    const steps = page.getByRole('list', { name: 'Steps' }).getByRole('listitem');
    await steps.first().waitFor();
    assert.deepEqual(await steps.locator('.ops').allTextContents(), ['addtanh', 'CPU stepcastsin']);
    for (const time of await steps.locator('.time').allTextContents()) assert.match(time, /^[\d.]+ (µs|ms|s)$/);
    // The weights are 100 floats.
    assert.match(await page.getByRole('group', { name: 'GPU memory' }).innerText(), /400 B weights/);
    await steps.first().locator('summary').click();
    assert.equal(await steps.first().locator('figcaption').textContent(), language);
    assert.match(await steps.first().locator('pre').textContent(), opening);
    await page.getByRole('radio', { name: 'Slowest first' }).check();
    assert.equal(
      await steps
        .locator('.bar span')
        .first()
        .evaluate((bar) => bar.style.width),
      '100%',
    );
  });

  test(`${device}: the matmul lab times, charts and checks each form of storage`, async () => {
    const { page, button } = await visit({ device });
    await page.getByRole('tab', { name: 'Matmul lab' }).click();
    const shapes = page.getByRole('group', { name: 'Shapes' }).locator('label');
    assert.equal(
      (await shapes.allTextContents()).join(' '),
      '3136x64x64 3136x64x256 49x256x64 3136x512x256 784x768x128 784x2304x128 196x1024x256 49x2048x512',
    );
    await button('Run the lab').click();
    await button('Stop the lab').click();
    // The others take minutes on a GPU in software.
    for (const shape of await shapes.all()) await shape.setChecked((await shape.textContent()) === '49x256x64');
    await button('Run the lab').click();
    await page.locator('.measurements tbody tr').nth(3).waitFor();
    const rows = await page
      .locator('.measurements tbody tr')
      .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    assert.deepEqual(
      rows.slice(0, 3).map((row) => row[1]),
      ['one float a texel', 'four floats a texel', firstForm],
    );
    assert.deepEqual([rows[0][2], rows[2][2] === 'none'], ['none', false]);
    const seconds = (text) =>
      text === 'none' ? 0 : parseFloat(text) * { µs: 1e-6, ms: 1e-3, s: 1 }[text.split(' ')[1]];
    const heights = await page.locator('.columns i').evaluateAll((all) => all.map((i) => parseFloat(i.style.height)));
    const speeds = rows.map((row) => Number(row[5].replaceAll(',', '')));
    rows.forEach(([, , retiling, product, readback, , verdict], i) => {
      assert.match(verdict, /^matches/);
      assert.ok(seconds(readback) > 0);
      // Each figure is printed to three digits.
      const gflops = (2 * 49 * 256 * 64) / (seconds(retiling) + seconds(product)) / 1e9;
      assert.ok(Math.abs(speeds[i] / gflops - 1) < 0.02, `${speeds[i]} for ${gflops}`);
      assert.ok(Math.abs(heights[i] / heights[0] / (speeds[i] / speeds[0]) - 1) < 0.02);
    });
  });
}

// The sum has no bits left for its small terms in f32, and the reference adds in f64.
write(
  'cancelling.mlir',
  `func.func @main(%x: tensor<1x4xf32>, %y: tensor<4x1xf32>) -> tensor<1x1xf32> {
    %0 = stablehlo.dot %x, %y : (tensor<1x4xf32>, tensor<4x1xf32>) -> tensor<1x1xf32>
    %1 = stablehlo.negate %0 : tensor<1x1xf32>
    return %1 : tensor<1x1xf32>
  }`,
);

for (const [device, label] of [
  ['webgpu', 'WebGPU'],
  ['webgl2', 'WebGL2'],
]) {
  test(`${device}: Verify says that a call agrees, or names the node where it parts`, async () => {
    const query = { program: 'cancelling.mlir', device, arguments: '1x4xf32=1 2 3 4\n4x1xf32=1' };
    const { page, box, button, loaded } = await visit(query);
    await loaded();
    await page.getByRole('tab', { name: 'Verify' }).click();
    await button(`Verify on ${label}`).click();
    const panel = page.getByRole('tabpanel');
    assert.equal(await panel.getByRole('status').textContent(), 'The GPU agrees with the reference.');
    const name = panel.getByRole('rowheader', { name: 'output0' });
    assert.equal(await name.evaluate((cell) => getComputedStyle(cell).opacity), '1');
    await box.fill('1x4xf32=1e9 1 1 -1e9\n4x1xf32=1');
    await button('Verify again').click();
    assert.match(
      await panel.getByRole('alert').textContent(),
      /part at .*stablehlo\.dot.*from f32\[1, 4\], f32\[4, 1\]/,
    );
    assert.match(await panel.locator('td.wrong').textContent(), /^differs/);
  });
}
