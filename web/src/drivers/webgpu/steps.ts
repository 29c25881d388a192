// The pipelines and bind groups of one layout, which serve its command lists at every size.
import { present } from '../../base/errors.js';
import type { Binding, CommandList, Dispatch, Layout } from '../commands.js';
import type { Context } from './context.js';
import type { Memory } from './staging.js';
import type { Place } from './weights.js';

interface Step {
  dispatch: Dispatch;
  pipeline: GPUComputePipeline;
  /** Its bindings of inputs and outputs, whose memory and size may change from run to run. */
  external: Binding[];
  /** For the last few choices of those. */
  groups: { memory: Memory[]; sizes: number[]; group: GPUBindGroup }[];
}

type Spaces = Record<'input' | 'output' | 'arena', readonly Memory[]>;

const MAX_GROUPS_PER_STEP = 8;

export class Steps {
  readonly uniforms: GPUBuffer;
  /** How many calls use it. */
  calls = 0;
  readonly #gpu: Context;
  readonly #weights: ReadonlyMap<number, Place>;
  readonly #steps: Step[];
  #arenas: readonly Memory[] = [];
  #written: Uint32Array | undefined;

  constructor(
    gpu: Context,
    { dispatches }: Layout,
    pipelines: ReadonlyMap<number, GPUComputePipeline>,
    weights: ReadonlyMap<number, Place>,
    uniforms: GPUBuffer,
  ) {
    this.uniforms = uniforms;
    this.#gpu = gpu;
    this.#weights = weights;
    this.#steps = dispatches.map((dispatch) => ({
      dispatch,
      pipeline: present(pipelines.get(dispatch.shader)),
      external: dispatch.bindings.filter(({ space }) => space === 'input' || space === 'output'),
      groups: [],
    }));
  }

  submit(list: CommandList, spaces: Spaces, chosen: Iterable<number> = this.#steps.keys()): void {
    const { pass, device } = this.#gpu;
    if (this.#arenas !== spaces.arena) for (const step of this.#steps) step.groups = [];
    this.#arenas = spaces.arena;
    if (this.#written !== list.uniforms) {
      // A write would overtake the dispatches that have not been submitted.
      pass.submit();
      device.queue.writeBuffer(this.uniforms, 0, (this.#written = list.uniforms));
    }
    const memoryOf = ({ space, index }: Binding): Memory => {
      if (space === 'uniforms') return this.uniforms;
      return present(space === 'weight' ? this.#weights.get(index)?.slab.buffer : spaces[space][index]);
    };
    const sizeOf = ({ space, index, size }: Binding): number =>
      space === 'input' || space === 'output'
        ? present((space === 'input' ? list.inputs : list.outputs)[index]).size
        : size;
    for (const i of chosen) {
      const step = present(this.#steps[i]);
      const group = this.#bindGroup(step, memoryOf, sizeOf);
      const grid = present(list.grids[i]);
      const part = list.parts[i];
      if (part) pass.submit();
      if (part && part < grid[0] * grid[1]) this.#runInParts(step, group, grid[0] * grid[1], part);
      else pass.dispatch(step.pipeline, group, grid);
    }
  }

  #runInParts({ dispatch, pipeline }: Step, group: GPUBindGroup, all: number, part: number): void {
    const { pass, device } = this.#gpu;
    const { offset, size } = present(dispatch.bindings.at(-1));
    for (let first = 0; first < all; first += part) {
      pass.dispatch(pipeline, group, [Math.min(part, all - first), 1]);
      pass.submit();
      device.queue.writeBuffer(this.uniforms, offset + size - 4, Uint32Array.of(first + part < all ? first + part : 0));
    }
  }

  #bindGroup(step: Step, memoryOf: (binding: Binding) => Memory, sizeOf: (binding: Binding) => number): GPUBindGroup {
    const { external, groups } = step;
    const known = groups.findLast(({ memory, sizes }) =>
      external.every((binding, i) => memoryOf(binding) === memory[i] && sizeOf(binding) === sizes[i]),
    );
    if (known) return known.group;
    const offsetOf = ({ space, index, offset }: Binding): number =>
      offset + (space === 'weight' ? present(this.#weights.get(index)).offset : 0);
    const group = this.#gpu.device.createBindGroup({
      layout: step.pipeline.getBindGroupLayout(0),
      entries: step.dispatch.bindings.map((entry, binding) => ({
        binding,
        resource: entry.texels
          ? (memoryOf(entry) as GPUTexture).createView({ mipLevelCount: 1 })
          : { buffer: memoryOf(entry) as GPUBuffer, offset: offsetOf(entry), size: sizeOf(entry) },
      })),
    });
    const made = { memory: external.map(memoryOf), sizes: external.map(sizeOf), group };
    if (groups.push(made) > MAX_GROUPS_PER_STEP) groups.shift();
    return group;
  }
}
