// Replays command lists on WebGPU.
import { messageOf, present, shaderError } from '../../base/errors.js';
import { phase } from '../../base/phases.js';
import { once } from '../../base/waiting.js';
import type { Executable, CommandList, Dispatch, Executor, Resources, Unused } from '../commands.js';
import { bufferSize } from '../pool.js';
import { missingShaders, missingWeights, uploadWeights } from '../uploads.js';
import type { Context } from './context.js';
import { COPY_DST, TENSOR_USAGE, UNIFORM } from './flags.js';
import { writeBuffer, type Memory } from './staging.js';
import { Steps } from './steps.js';
import { placeWeights, type Place } from './weights.js';

export class WebGpuExecutor implements Executor<Memory> {
  drops = 0;
  readonly #gpu: Context;
  readonly #resources: Resources;
  readonly #pipelines = new Map<number, GPUComputePipeline>();
  readonly #compiling = new Map<number, Promise<GPUComputePipeline>>();
  readonly #weights = new Map<number, Place>();
  readonly #layouts = new Map<Dispatch[], Steps>();
  /** By their text, until the first list has come. */
  #expected: Map<string, Promise<GPUComputePipeline>> | undefined = new Map();
  protected arenas: readonly GPUBuffer[] = [];

  constructor(gpu: Context, resources: Resources) {
    this.#gpu = gpu;
    this.#resources = resources;
  }

  async prepare(list: CommandList): Promise<Executable<Memory>> {
    const known = this.#layouts.get(list.dispatches);
    if (known) return this.#executableOf(list, known);
    const { device } = this.#gpu;
    const made: GPUBuffer[] = [];
    const create = (size: number, usage: number): GPUBuffer =>
      present(made[made.push(device.createBuffer({ size, usage })) - 1]);
    const missing = missingWeights(list, this.#weights);
    const places = placeWeights(missing);
    const arenas = [...this.arenas];
    let uniforms!: GPUBuffer;
    let compiled!: Promise<unknown>;
    try {
      const allocated = this.#gpu.guard(() => {
        // Every compile starts first, and goes on while the weights are prepared.
        compiled = phase('shaders', () => this.compile(list));
        compiled.catch(() => undefined);
        for (const { index, size } of list.arenas) {
          if ((arenas[index]?.size ?? 0) < size) arenas[index] = create(size, TENSOR_USAGE);
        }
        uniforms = create(bufferSize(list.uniforms.byteLength), UNIFORM | COPY_DST);
      });
      await uploadWeights(this.#gpu, missing, this.#resources, ({ index }, bytes, start) => {
        const { slab, offset } = present(places.get(index));
        writeBuffer(device.queue, (slab.buffer ??= create(slab.size, TENSOR_USAGE)), bytes, offset + start);
      });
      await compiled;
      await allocated;
    } catch (error) {
      for (const buffer of made) buffer.destroy();
      throw error;
    }
    this.#gpu.flush();
    for (const [index, place] of places) this.#weights.set(index, place);
    const outgrown = this.arenas.filter((arena) => !arenas.includes(arena));
    for (const arena of outgrown) arena.destroy();
    if (arenas.some((arena, i) => arena !== this.arenas[i])) this.arenas = arenas;
    const steps = new Steps(this.#gpu, list, this.#pipelines, this.#weights, uniforms);
    this.#layouts.set(list.dispatches, steps);
    return this.#executableOf(list, steps);
  }

  compile(list: CommandList): Promise<unknown> {
    // Chromium parses them in turn, and compiles them side by side, so the longest must start first.
    const length = (id: number): number => this.#resources.shader(id).length;
    const missing = missingShaders(list, this.#pipelines).sort((a, b) => length(b) - length(a));
    const expected = this.#expected;
    this.#expected = undefined;
    return Promise.all(
      missing.map(async (id) => {
        const code = this.#resources.shader(id);
        const compiling = once(this.#compiling, id, () => expected?.get(code) ?? this.#compile(code));
        this.#pipelines.set(id, await compiling);
        this.#compiling.delete(id);
      }),
    );
  }

  expect(shader: string): void {
    if (!this.#expected || this.#expected.has(shader) || this.#gpu.isLost) return;
    let pipeline!: Promise<GPUComputePipeline>;
    // A fault shows in the pipeline, if that proves to be wanted.
    void this.#gpu.guard(() => {
      pipeline = this.#compile(shader);
    });
    pipeline.catch(() => undefined);
    this.#expected.set(shader, pipeline);
  }

  drop({ shaders, weights }: Unused): void {
    this.drops++;
    this.#gpu.flush();
    for (const id of shaders) this.#pipelines.delete(id);
    this.#dropWeights(weights);
  }

  dispose(): void {
    this.#gpu.flush();
    this.#dropWeights([...this.#weights.keys()]);
    for (const arena of this.arenas) arena.destroy();
    this.#pipelines.clear();
    this.#layouts.clear();
    this.#expected = undefined;
    this.arenas = [];
  }

  #dropWeights(ids: readonly number[]): void {
    for (const id of ids) {
      const slab = this.#weights.get(id)?.slab;
      if (slab && --slab.count === 0) slab.buffer?.destroy();
      this.#weights.delete(id);
    }
  }

  async #compile(code: string): Promise<GPUComputePipeline> {
    const { device } = this.#gpu;
    const module = device.createShaderModule({ code });
    try {
      const compute = { module, entryPoint: 'main' };
      return await device.createComputePipelineAsync({ layout: 'auto', compute });
    } catch (cause) {
      const fault = (await module.getCompilationInfo()).messages.find(({ type }) => type === 'error');
      // Firefox draws the line in its message.
      const message = (fault?.message ?? messageOf(cause)).replace(/\n[ \d]*[┌│].*/g, '').trim();
      await this.#gpu.ruleOutLoss();
      throw shaderError({ line: fault?.lineNum ?? 0, message });
    }
  }

  #executableOf(list: CommandList, steps: Steps): Executable<Memory> {
    steps.calls++;
    return {
      submit: (inputs, outputs, chosen) => {
        steps.submit(list, { input: inputs, output: outputs, arena: this.arenas }, chosen);
      },
      release: () => {
        if (--steps.calls > 0) return;
        this.#layouts.delete(list.dispatches);
        this.#gpu.flush();
        steps.uniforms.destroy();
      },
    };
  }
}
