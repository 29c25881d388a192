// Finds the memory that a command list runs on. A cache, such as a decoder's keys, grows in place.
import { byteLength, type TensorType } from '../base/dtype.js';
import { present } from '../base/errors.js';
import type { Cache, CommandList } from './commands.js';
import type { Gpu } from './gpu.js';
import { allSound, Lease, SOUND, type Room } from './pool.js';

/** A tensor that is the first `bytes` of the room, counted over all of its rows. */
function prefixOf(room: Room, bytes: number, valid: Promise<void>): Lease {
  const prefix = new Lease(room.lease.memory, undefined, () => {
    room.prefixes.splice(room.prefixes.indexOf(bytes), 1);
    room.lease.release();
  });
  room.prefixes.push(bytes);
  return Object.assign(prefix, { room, valid });
}

/**
 * Appending leaves every shorter tensor in a room as it was, so a cache stays where it is unless its room is full, or a
 * longer tensor is still using the rest.
 */
function grownInPlace({ rows, pitch }: Cache, { type, lease }: Operand, bytes: number): Lease | undefined {
  const { room } = lease;
  if (room?.rows !== rows || room.pitch !== pitch || room.prefixes.some((used) => used > byteLength(type)))
    return undefined;
  room.lease.retain();
  return prefixOf(room, bytes, lease.valid);
}

/** Memory for `bytes`, whose rows start with those of `past`. It belongs inside a guard. */
function moved(gpu: Gpu, { rows, pitch }: Cache, { type, lease: past }: Operand, bytes: number): Lease {
  const lease = prefixOf({ lease: gpu.allocate(rows * pitch, undefined), rows, pitch, prefixes: [] }, bytes, SOUND);
  if (byteLength(type) === 0) return lease;
  // Rows are copied one to one, and another model may have cut them elsewhere.
  const source = past.room?.rows === rows ? past.retain() : gpu.dense(past, byteLength(type));
  gpu.copy(source, lease, byteLength(type));
  lease.valid = source.valid;
  source.release();
  return lease;
}

export interface Operand {
  type: TensorType;
  lease: Lease;
}

/** The memory that a command list runs on. */
export class Bound {
  readonly inputs: Lease[];
  /** The caller takes these over. */
  readonly outputs: Lease[];

  /** `given` is memory for some of the outputs. */
  constructor(
    gpu: Gpu,
    list: CommandList,
    inputs: readonly Operand[],
    outputs: readonly TensorType[],
    given: readonly (Lease | undefined)[] = [],
  ) {
    const made: Lease[] = [];
    const kept = <T extends Lease | undefined>(lease: T): T => {
      if (lease) made.push(lease);
      return lease;
    };
    const grow = <T extends Lease | undefined>(
      cache: Cache,
      how: (cache: Cache, past: Operand, bytes: number) => T,
    ): T => kept(how(cache, present(inputs[cache.input]), byteLength(present(outputs[cache.output]))));
    try {
      this.inputs = inputs.map(({ type, lease }, i) =>
        kept(list.inputs[i]?.size ? gpu.dense(lease, byteLength(type)) : lease.retain()),
      );
      const placed = [...given];
      const moving = list.caches.filter((cache) => !(placed[cache.output] ??= grow(cache, grownInPlace)));
      if (moving.length > 0) {
        // A decoder's dozens move at once, so they share a submit.
        const first = made.length;
        const valid = gpu.guard(() => {
          for (const cache of moving) placed[cache.output] = grow(cache, moved.bind(undefined, gpu));
        });
        for (const lease of made.slice(first)) lease.valid = allSound([lease.valid, valid]);
      }
      this.outputs = outputs.map((type, i) => placed[i] ?? kept(gpu.capture(undefined, type, list.outputs[i]?.texels)));
    } catch (error) {
      for (const lease of made) lease.release();
      throw error;
    }
  }

  /** Once the work has been submitted. */
  releaseInputs(): void {
    for (const lease of this.inputs) lease.release();
  }
}

export const memoryOf = (leases: readonly Lease[]): unknown[] => leases.map(({ memory }) => memory);
