// Small ONNX models with parts that bench/onnx.ts does not write.
import { encode } from '../bench/onnx.ts';

const [FLOAT, INT64, BOOL, DOUBLE] = [1, 7, 9, 11];

const value = (name, type, shape) => {
  const dims = shape.map((size) => [1, [[typeof size === 'string' ? 2 : 1, size]]]);
  const tensor = [
    [1, type],
    [2, dims],
  ];
  return [
    [1, name],
    [2, [[1, tensor]]],
  ];
};
const node = (op, inputs, output, ...more) => [1, [...inputs.map((name) => [1, name]), [2, output], [4, op], ...more]];
const model = (graph) =>
  Uint8Array.from(
    encode([
      [1, 8],
      [7, graph],
      [8, [[2, 17]]],
    ]),
  );

/** y = x + w, where w is four floats at the start of another file. */
export function addingExternal(location: string): Uint8Array {
  const where = [
    [1, 'location'],
    [2, location],
  ];
  return model([
    node('Add', ['x', 'w'], 'y'),
    [
      5,
      [
        [1, 4],
        [2, FLOAT],
        [8, 'w'],
        [13, where],
        [14, 1],
      ],
    ],
    [11, value('x', FLOAT, [4])],
    [12, value('y', FLOAT, [4])],
  ]);
}

/** y = x, and then y += step for as long as y < limit. With a step of 0 it never ends. */
export const stepping = model([
  node('Less', ['x', 'limit'], 'begins'),
  node('Loop', ['', 'begins', 'x'], 'y', [
    5,
    [
      [1, 'body'],
      [20, 5],
      [
        6,
        [
          node('Add', ['before', 'step'], 'after'),
          node('Less', ['after', 'limit'], 'goes_on'),
          [11, value('turn', INT64, [])],
          [11, value('went_on', BOOL, [])],
          [11, value('before', FLOAT, [])],
          [12, value('goes_on', BOOL, [])],
          [12, value('after', FLOAT, [])],
        ],
      ],
    ],
  ]),
  ...['x', 'step', 'limit'].map((name) => [11, value(name, FLOAT, [])]),
  [12, value('y', FLOAT, [])],
]);

const ofRows = (...nodes) => model([...nodes, [11, value('x', FLOAT, ['n', 4])], [12, value('y', FLOAT, ['n', 4])]]);

/** y = x times its transpose, times x. It has a value between two kernels. */
export const cubing = ofRows(
  node('Transpose', ['x'], 't'),
  node('MatMul', ['t', 'x'], 'square'),
  node('MatMul', ['x', 'square'], 'y'),
);

/** y = softmax(x times its transpose) times x. */
export const attending = ofRows(
  node('Transpose', ['x'], 't'),
  node('MatMul', ['x', 't'], 'scores'),
  node('Softmax', ['scores'], 'weights'),
  node('MatMul', ['weights', 'x'], 'y'),
);

/** y = x[i], and z = x[negated], where negated = -i. */
export const gathering = model([
  node('Gather', ['x', 'i'], 'y'),
  node('Neg', ['i'], 'negated'),
  node('Gather', ['x', 'negated'], 'z'),
  [11, value('x', FLOAT, ['n'])],
  [11, value('i', INT64, ['k'])],
  [12, value('y', FLOAT, ['k'])],
  [12, value('z', FLOAT, ['k'])],
  [12, value('negated', INT64, ['k'])],
]);

/** z = (x, more)[-i], and beside it a square root in f64, which is a CPU step. */
export const gatheringBesideTheCpu = model([
  node('Concat', ['x', 'more'], 'all', [
    5,
    [
      [1, 'axis'],
      [3, 0],
      [20, 2],
    ],
  ]),
  node('Neg', ['i'], 'negated'),
  node('Gather', ['all', 'negated'], 'z'),
  node('Sqrt', ['wide'], 'root'),
  [11, value('x', FLOAT, ['n'])],
  [11, value('more', FLOAT, ['m'])],
  [11, value('i', INT64, ['k'])],
  [11, value('wide', DOUBLE, ['w'])],
  [12, value('z', FLOAT, ['k'])],
  [12, value('root', DOUBLE, ['w'])],
]);

/** y = -x. */
export const negating = ofRows(node('Neg', ['x'], 'y'));

/** For a page. `runsRight(model, name, n)` runs one of those two on small whole numbers, for which it is exact. */
export function defineRunsRight(): void {
  const exact = {
    negating: (x) => x.map((each) => -each),
    cubing: (x) => {
      const square = new Float32Array(16);
      x.forEach((each, i) => [0, 1, 2, 3].forEach((j) => (square[(i % 4) * 4 + j] += each * x[i - (i % 4) + j])));
      return x.map((_, i) => [0, 1, 2, 3].reduce((sum, k) => sum + x[i - (i % 4) + k] * square[k * 4 + (i % 4)], 0));
    },
  };
  globalThis.rows = (n, seed = 0) =>
    new weft.Tensor(
      'f32',
      Float32Array.from({ length: 4 * n }, (_, i) => ((i * i + seed) % 7) - 3),
      [n, 4],
    );
  globalThis.runsRight = async (model, name, n, seed = 0) => {
    const x = rows(n, seed);
    using results = await model.run([x]);
    return `${await results.y.data()}` === `${exact[name](await x.data())}`;
  };
}

/** y = x + start, start + 1... up to `limit`. A range of floats is a weight, which each call's values make anew. */
export const addingARange = model([
  node('Range', ['start', 'limit', 'step'], 'range'),
  node('Add', ['x', 'range'], 'y'),
  ...['start', 'limit', 'step'].map((name) => [11, value(name, FLOAT, [])]),
  [11, value('x', FLOAT, [64])],
  [12, value('y', FLOAT, [64])],
]);
