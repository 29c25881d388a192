// Replays command lists on WebGPU. It holds one model's pipelines, weights and arenas, and knows no ops.
import type { Binding, CommandList, Dispatch, Resources } from '../commands.js';
import { messageOf, present, WeftError } from '../errors.js';
import { COPY_DST, TENSOR_USAGE, UNIFORM } from './flags.js';
import type { Gpu } from './gpu.js';
import { bufferSize } from './pool.js';

interface Step {
  dispatch: Dispatch;
  pipeline: GPUComputePipeline;
  /** Its bindings of inputs and outputs, whose buffers may change from run to run. */
  external: Binding[];
  /** For the last few choices of those buffers. */
  groups: { buffers: GPUBuffer[]; group: GPUBindGroup }[];
}

/** A command list whose shaders and weights are on the device. */
export interface Call {
  readonly steps: Step[];
  readonly uniforms: GPUBuffer;
  /** The arenas that its bind groups were made with. */
  arenas: readonly GPUBuffer[];
}

const MAX_GROUPS_PER_STEP = 8;
const FIRST_SUBMIT_STEPS = 32;

export class Executor {
  readonly #gpu: Gpu;
  readonly #resources: Resources;
  readonly #pipelines = new Map<number, GPUComputePipeline>();
  readonly #weights = new Map<number, GPUBuffer>();
  #arenas: readonly GPUBuffer[] = [];

  constructor(gpu: Gpu, resources: Resources) {
    this.#gpu = gpu;
    this.#resources = resources;
  }

  /** For tests, which fill them with NaNs. */
  get arenas(): readonly GPUBuffer[] {
    return this.#arenas;
  }

  /** One at a time. A failure leaves the executor as it was. */
  async prepare(list: CommandList): Promise<Call> {
    const { device } = this.#gpu;
    const made: GPUBuffer[] = [];
    const create = (size: number, usage: number): GPUBuffer =>
      present(made[made.push(device.createBuffer({ size, usage })) - 1]);
    const weights = new Map<number, GPUBuffer>();
    const arenas = [...this.#arenas];
    let uniforms!: GPUBuffer;
    let compiled!: Promise<unknown>;
    try {
      const uploaded = this.#gpu.guard(() => {
        // Every compile starts first, and goes on while the weights are prepared.
        compiled = this.#compile(list);
        compiled.catch(() => undefined);
        for (const { space, index, size } of list.dispatches.flatMap((dispatch) => dispatch.bindings)) {
          if (space !== 'weight' || this.#weights.has(index) || weights.has(index)) continue;
          const buffer = create(size, TENSOR_USAGE);
          this.#gpu.write(buffer, this.#resources.weight(index));
          weights.set(index, buffer);
        }
        list.arenaBytes.forEach((size, i) => {
          if ((arenas[i]?.size ?? 0) < size) arenas[i] = create(size, TENSOR_USAGE);
        });
        uniforms = create(bufferSize(list.uniforms.byteLength), UNIFORM | COPY_DST);
        device.queue.writeBuffer(uniforms, 0, list.uniforms);
      });
      await uploaded;
      await compiled;
    } catch (error) {
      for (const buffer of made) buffer.destroy();
      throw error;
    }
    for (const [index, buffer] of weights) this.#weights.set(index, buffer);
    const outgrown = this.#arenas.filter((arena) => !arenas.includes(arena));
    for (const arena of outgrown) arena.destroy();
    if (arenas.some((arena, i) => arena !== this.#arenas[i])) this.#arenas = arenas;
    const steps = list.dispatches.map((dispatch) => ({
      dispatch,
      pipeline: present(this.#pipelines.get(dispatch.shader)),
      external: dispatch.bindings.filter(({ space }) => space === 'input' || space === 'output'),
      groups: [],
    }));
    return { steps, uniforms, arenas: this.#arenas };
  }

  submit(call: Call, inputs: readonly GPUBuffer[], outputs: readonly GPUBuffer[]): void {
    const { device } = this.#gpu;
    if (call.arenas !== this.#arenas) for (const step of call.steps) step.groups = [];
    call.arenas = this.#arenas;
    const bufferOf = ({ space, index }: Binding): GPUBuffer => {
      if (space === 'uniforms') return call.uniforms;
      if (space === 'weight') return present(this.#weights.get(index));
      return present((space === 'arena' ? this.#arenas : space === 'input' ? inputs : outputs)[index]);
    };
    // The GPU starts on one part while the browser checks the next. Parts grow, since each submit has a cost.
    for (
      let first = 0, count = FIRST_SUBMIT_STEPS;
      first < call.steps.length;
      first += count, count += FIRST_SUBMIT_STEPS
    ) {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const step of call.steps.slice(first, first + count)) {
        pass.setPipeline(step.pipeline);
        pass.setBindGroup(0, this.#bindGroup(step, bufferOf));
        pass.dispatchWorkgroups(step.dispatch.groupsX, step.dispatch.groupsY);
      }
      pass.end();
      device.queue.submit([encoder.finish()]);
    }
  }

  dispose(): void {
    for (const buffer of [...this.#weights.values(), ...this.#arenas]) buffer.destroy();
    this.#weights.clear();
    this.#pipelines.clear();
    this.#arenas = [];
  }

  #compile(list: CommandList): Promise<unknown> {
    const { device } = this.#gpu;
    const missing = [...new Set(list.dispatches.map(({ shader }) => shader))].filter((id) => !this.#pipelines.has(id));
    return Promise.all(
      missing.map(async (id) => {
        const module = device.createShaderModule({ code: this.#resources.shader(id) });
        try {
          this.#pipelines.set(
            id,
            await device.createComputePipelineAsync({ layout: 'auto', compute: { module, entryPoint: 'main' } }),
          );
        } catch (cause) {
          throw new WeftError('device', `A shader failed to compile: ${messageOf(cause)}`, { cause });
        }
      }),
    );
  }

  #bindGroup(step: Step, bufferOf: (binding: Binding) => GPUBuffer): GPUBindGroup {
    const known = step.groups.find(({ buffers }) =>
      step.external.every((binding, i) => bufferOf(binding) === buffers[i]),
    );
    if (known) return known.group;
    const group = this.#gpu.device.createBindGroup({
      layout: step.pipeline.getBindGroupLayout(0),
      entries: step.dispatch.bindings.map((entry, binding) => ({
        binding,
        resource: { buffer: bufferOf(entry), offset: entry.offset, size: entry.size },
      })),
    });
    if (step.groups.push({ buffers: step.external.map(bufferOf), group }) > MAX_GROUPS_PER_STEP) step.groups.shift();
    return group;
  }
}
