// Writes small ONNX models of floats.

type Field = [number: number, value: number | string | Uint8Array | Field[]];

const varint = (value: number): number[] => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)]);

export function encode(fields: Field[]): number[] {
  return fields.flatMap(([number, value]) => {
    if (typeof value === 'number') return [...varint(number << 3), ...varint(value)];
    const bytes =
      typeof value === 'string' ? new TextEncoder().encode(value) : Array.isArray(value) ? encode(value) : value;
    return [...varint((number << 3) | 2), ...varint(bytes.length), ...bytes];
  });
}

export type Node = [op: string, inputs: string[], output: string];

/** A shape of null has any rank. */
export function onnxModel(inputs: Record<string, number[] | null>, nodes: Node[], outputs: string[]): Uint8Array {
  const value = (name: string, shape: number[] | null): Field[] => {
    const sizes: Field[] = shape ? [[2, shape.map((size): Field => [1, [[1, size]]])]] : [];
    return [
      [1, name],
      [2, [[1, [[1, 1], ...sizes]]]],
    ];
  };
  const graph: Field[] = [
    ...nodes.map(([op, reads, output]): Field => [1, [...reads.map((name): Field => [1, name]), [2, output], [4, op]]]),
    ...Object.entries(inputs).map(([name, shape]): Field => [11, value(name, shape)]),
    ...outputs.map((name): Field => [12, value(name, null)]),
  ];
  return Uint8Array.from(
    encode([
      [1, 8],
      [7, graph],
      [8, [[2, 17]]],
    ]),
  );
}
