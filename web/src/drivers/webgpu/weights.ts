// Puts weights side by side in a few buffers, as each buffer that a submit uses costs the browser most of a microsecond.
import type { Binding } from '../commands.js';

const SLAB_BYTES = 1 << 24;
/** A slab is freed only with the last of its weights, so a larger one has a buffer to itself. */
const MOST_SHARING_BYTES = 1 << 21;
/** The most that a device may ask of a binding's offset. */
const ALIGNMENT = 256;

export interface Slab {
  size: number;
  /** How many weights are in it. */
  count: number;
  /** Once the first has come. */
  buffer?: GPUBuffer;
}

export interface Place {
  slab: Slab;
  offset: number;
}

/** By their numbers. */
export function placeWeights(weights: readonly Binding[]): Map<number, Place> {
  let open: Slab = { size: 0, count: 0 };
  return new Map(
    weights.map(({ index, size }) => {
      if (size > MOST_SHARING_BYTES) return [index, { slab: { size, count: 1 }, offset: 0 }];
      let offset = Math.ceil(open.size / ALIGNMENT) * ALIGNMENT;
      if (offset + size > SLAB_BYTES) [open, offset] = [{ size: 0, count: 0 }, 0];
      open.size = offset + size;
      open.count++;
      return [index, { slab: open, offset }];
    }),
  );
}
