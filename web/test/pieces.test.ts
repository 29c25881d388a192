// Files that are held in pieces.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { page } from './page.ts';

// An ONNX model whose one weight lies at `offset` in the file 'weights'.
function withExternalWeight(offset: number, count: number) {
  const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
  const number = (field, n) => [field << 3, ...varint(n)];
  const nested = (field, ...parts) => {
    const bytes = parts.flatMap((part) => (typeof part === 'string' ? [...Buffer.from(part)] : part));
    return [(field << 3) | 2, ...varint(bytes.length), ...bytes];
  };
  const entry = (key, value) => nested(13, nested(1, key), nested(2, String(value)));
  const place = [entry('location', 'weights'), entry('offset', offset), entry('length', 4 * count), number(14, 1)];
  const declared = (name) => [
    nested(1, name),
    nested(2, nested(1, number(1, 1), nested(2, nested(1, number(1, count))))),
  ];
  const graph = [
    nested(1, nested(1, 'x'), nested(1, 'w'), nested(2, 'y'), nested(4, 'Add')),
    nested(5, number(1, count), number(2, 1), nested(8, 'w'), ...place),
    nested(11, ...declared('x')),
    nested(12, ...declared('y')),
  ];
  return [...number(1, 8), ...nested(7, ...graph), ...nested(8, number(2, 17))];
}

for (const device of ['webgpu', 'cpu']) {
  test(`${device}: a weight is read whole from across two pieces of a long file`, async () => {
    const [offset, count] = [2 ** 28 - 10000, 5000];
    const right = await page.evaluate(
      async ({ device, file, offset, count }) => {
        const x = counting([count]);
        const weights = new Blob([new Uint8Array(offset), await x.data(), new Uint8Array(9)]);
        using model = await weft.load(new Uint8Array(file), { device, externalData: { weights } });
        return (await (await model.run({ x })).y.data()).every((value, i) => value === 2 * (i + 1));
      },
      { device, file: withExternalWeight(offset, count), offset, count },
    );
    assert.ok(right);
  });
}
