// Moves bytes between the host and buffers or textures. A texture's rows are padded to 256 bytes on the way.
import type { Read } from '../gpu.js';
import { bufferSize } from '../pool.js';
import { texelBytes, type Texels } from '../texels.js';

export type Memory = GPUBuffer | GPUTexture;

const ROW_ALIGNMENT = 256;
const aligned = (bytes: number): number => Math.ceil(bytes / ROW_ALIGNMENT) * ROW_ALIGNMENT;
const rowBytes = ({ format, width }: Texels): number => width * texelBytes(format);

export const wholeWords = (bytes: number): number => Math.ceil(bytes / 4) * 4;
export const stagedRowBytes = (texels: Texels): number => aligned(rowBytes(texels));
export const stagedBytes = ({ lease: { texels }, bytes }: Read<Memory>): number =>
  texels ? stagedRowBytes(texels) * texels.height : aligned(bufferSize(bytes));

export function writeBuffer(queue: GPUQueue, buffer: GPUBuffer, bytes: Uint8Array, offset = 0): void {
  // Writes are in whole words.
  const whole = bytes.length - (bytes.length % 4);
  queue.writeBuffer(buffer, offset, bytes, 0, whole);
  if (whole === bytes.length) return;
  const tail = new Uint8Array(4);
  tail.set(bytes.subarray(whole));
  queue.writeBuffer(buffer, offset + whole, tail);
}

/** Calls `move` with each row's place in the tensor's bytes and in the staging buffer, and its length. */
function forEachRow(
  texels: Texels,
  bytes: number,
  move: (dense: number, staged: number, length: number) => void,
): void {
  const [length, stride] = [rowBytes(texels), stagedRowBytes(texels)];
  for (let row = 0; row * length < bytes; row++)
    move(row * length, row * stride, Math.min(length, bytes - row * length));
}

export function withPaddedRows(bytes: Uint8Array, texels: Texels): Uint8Array {
  if (rowBytes(texels) === stagedRowBytes(texels)) return bytes;
  const padded = new Uint8Array(stagedRowBytes(texels) * texels.height);
  forEachRow(texels, bytes.length, (dense, staged, length) => {
    padded.set(bytes.subarray(dense, dense + length), staged);
  });
  return padded;
}

export function copyUnpadded(from: Uint8Array, texels: Texels, to: Uint8Array): void {
  forEachRow(texels, to.length, (dense, staged, length) => {
    to.set(from.subarray(staged, staged + length), dense);
  });
}
