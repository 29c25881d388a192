// Finds where an ONNX file has its large weights. That only decides which bytes are copied first, so it may be wrong.

export type Span = readonly [start: number, end: number];

/** The fields that lead to them: the graph, its initializers, and their raw data. */
const PATH = [7, 5, 9];
/** The importer reads a smaller constant at once. */
const LEAST_BYTES = 40_000;
/** And it reads this far past a tensor's description. */
const MARGIN = 4096;
const MOST_FIELDS = 200_000;

export function onnxWeights(bytes: Uint8Array): Span[] {
  const found: Span[] = [];
  let [at, fields] = [0, 0];
  const varint = (): number => {
    let value = 0;
    for (let scale = 1, byte = 128; byte >= 128 && scale < 2 ** 64; scale *= 128)
      value += ((byte = bytes[at++] ?? 0) & 127) * scale;
    return value;
  };
  const visit = (end: number, depth: number): void => {
    while (at < end && fields++ < MOST_FIELDS) {
      const tag = varint();
      const type = tag % 8;
      const number = type === 0 || type === 2 ? varint() : type === 1 ? 8 : 4;
      const next = type === 0 ? at : at + number;
      if (next > end) return;
      if (type === 2 && tag >>> 3 === PATH[depth] && number >= LEAST_BYTES) {
        if (depth + 1 < PATH.length) visit(next, depth + 1);
        else found.push([at + MARGIN, next]);
      }
      at = next;
    }
  };
  if (bytes[0] === 8) visit(bytes.length, 0);
  return found;
}
