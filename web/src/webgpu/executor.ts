// Replays command lists on WebGPU.
import {
  missingShaders,
  uploadWeights,
  type Binding,
  type Call,
  type CommandList,
  type Dispatch,
  type Executor,
  type Resources,
} from '../commands.js';
import { messageOf, present, shaderError } from '../errors.js';
import { phase } from '../phases.js';
import { bufferSize } from '../pool.js';
import { COPY_DST, TENSOR_USAGE, UNIFORM } from './flags.js';
import type { WebGpu } from './gpu.js';
import { writeBuffer, type Memory } from './staging.js';

interface Step {
  dispatch: Dispatch;
  pipeline: GPUComputePipeline;
  /** Its bindings of inputs and outputs, whose memory may change from run to run. */
  external: Binding[];
  /** For the last few choices of that memory. */
  groups: { memory: Memory[]; group: GPUBindGroup }[];
}

const MAX_GROUPS_PER_STEP = 8;

export class WebGpuExecutor implements Executor<Memory> {
  readonly #gpu: WebGpu;
  readonly #resources: Resources;
  readonly #pipelines = new Map<number, GPUComputePipeline>();
  readonly #weights = new Map<number, GPUBuffer>();
  #arenas: readonly GPUBuffer[] = [];

  constructor(gpu: WebGpu, resources: Resources) {
    this.#gpu = gpu;
    this.#resources = resources;
  }

  /** For tests. */
  fillArenas(byte: number): void {
    for (const arena of this.#arenas) writeBuffer(this.#gpu.device.queue, arena, new Uint8Array(arena.size).fill(byte));
  }

  async prepare(list: CommandList): Promise<Call<Memory>> {
    const { device } = this.#gpu;
    const made: GPUBuffer[] = [];
    const create = (size: number, usage: number): GPUBuffer =>
      present(made[made.push(device.createBuffer({ size, usage })) - 1]);
    const weights = new Map<number, GPUBuffer>();
    const arenas = [...this.#arenas];
    let uniforms!: GPUBuffer;
    let compiled!: Promise<unknown>;
    try {
      const allocated = this.#gpu.guard(() => {
        // Every compile starts first, and goes on while the weights are prepared.
        compiled = phase('shaders', () =>
          Promise.all(missingShaders(list, this.#pipelines).map((id) => this.#compile(id))),
        );
        compiled.catch(() => undefined);
        for (const { index, size } of list.arenas) {
          if ((arenas[index]?.size ?? 0) < size) arenas[index] = create(size, TENSOR_USAGE);
        }
        uniforms = create(bufferSize(list.uniforms.byteLength), UNIFORM | COPY_DST);
        device.queue.writeBuffer(uniforms, 0, list.uniforms);
      });
      await uploadWeights(this.#gpu, list, this.#weights, this.#resources, ({ index, size }, bytes) => {
        weights.set(index, create(size, TENSOR_USAGE));
        writeBuffer(device.queue, present(weights.get(index)), bytes);
      });
      await compiled;
      await allocated;
    } catch (error) {
      for (const buffer of made) buffer.destroy();
      throw error;
    }
    this.#gpu.flush();
    for (const [index, buffer] of weights) this.#weights.set(index, buffer);
    const outgrown = this.#arenas.filter((arena) => !arenas.includes(arena));
    for (const arena of outgrown) arena.destroy();
    if (arenas.some((arena, i) => arena !== this.#arenas[i])) this.#arenas = arenas;
    return this.#callOf(list, uniforms);
  }

  dispose(): void {
    this.#gpu.flush();
    for (const buffer of [...this.#weights.values(), ...this.#arenas]) buffer.destroy();
    this.#weights.clear();
    this.#pipelines.clear();
    this.#arenas = [];
  }

  async #compile(id: number): Promise<void> {
    const { device } = this.#gpu;
    const module = device.createShaderModule({ code: this.#resources.shader(id) });
    try {
      const compute = { module, entryPoint: 'main' };
      this.#pipelines.set(id, await device.createComputePipelineAsync({ layout: 'auto', compute }));
    } catch (cause) {
      const fault = (await module.getCompilationInfo()).messages.find(({ type }) => type === 'error');
      throw shaderError({ line: fault?.lineNum ?? 0, message: fault?.message ?? messageOf(cause) });
    }
  }

  #callOf(list: CommandList, uniforms: GPUBuffer): Call<Memory> {
    const steps = list.dispatches.map((dispatch): Step => ({
      dispatch,
      pipeline: present(this.#pipelines.get(dispatch.shader)),
      external: dispatch.bindings.filter(({ space }) => space === 'input' || space === 'output'),
      groups: [],
    }));
    let boundArenas = this.#arenas;
    return {
      submit: (inputs, outputs, chosen) => {
        if (boundArenas !== this.#arenas) for (const step of steps) step.groups = [];
        boundArenas = this.#arenas;
        this.#submit(chosen?.map((i) => present(steps[i])) ?? steps, ({ space, index }) => {
          if (space === 'uniforms') return uniforms;
          if (space === 'weight') return present(this.#weights.get(index));
          return present((space === 'arena' ? this.#arenas : space === 'input' ? inputs : outputs)[index]);
        });
      },
      release: () => {
        this.#gpu.flush();
        uniforms.destroy();
      },
    };
  }

  #submit(steps: Step[], memoryOf: (binding: Binding) => Memory): void {
    for (const step of steps)
      this.#gpu.pass.dispatch(step.pipeline, this.#bindGroup(step, memoryOf), step.dispatch.groups);
  }

  #bindGroup(step: Step, memoryOf: (binding: Binding) => Memory): GPUBindGroup {
    const known = step.groups.find(({ memory }) =>
      step.external.every((binding, i) => memoryOf(binding) === memory[i]),
    );
    if (known) return known.group;
    const group = this.#gpu.device.createBindGroup({
      layout: step.pipeline.getBindGroupLayout(0),
      entries: step.dispatch.bindings.map((entry, binding) => ({
        binding,
        resource: entry.texels
          ? (memoryOf(entry) as GPUTexture).createView({ mipLevelCount: 1 })
          : { buffer: memoryOf(entry) as GPUBuffer, offset: entry.offset, size: entry.size },
      })),
    });
    if (step.groups.push({ memory: step.external.map(memoryOf), group }) > MAX_GROUPS_PER_STEP) step.groups.shift();
    return group;
  }
}
