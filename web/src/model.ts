// A loaded model: it names the inputs and outputs of its runs.
import { checkedDestination, inOrder, quoted, type Inputs } from './arguments.js';
import type { DType } from './dtype.js';
import { present, refuse, type WeftError } from './errors.js';
import type { Gpu } from './gpu.js';
import { isCanvas, paint, type Canvas } from './images.js';
import type { RunQueue } from './queue.js';
import type { Destination, Request } from './runner.js';
import type { Tensor } from './tensor.js';
import { WebGpu } from './webgpu/gpu.js';

export interface Declaration {
  readonly name: string;
  readonly dtype: DType;
  /** An open dim is its name. Null where the file does not even give the rank. */
  readonly shape: readonly (number | string)[] | null;
}

export interface Signature {
  readonly name: string;
  readonly inputs: readonly Declaration[];
  readonly outputs: readonly Declaration[];
}

/** In milliseconds. */
export interface Timing {
  total: number;
  invoke: number;
  readback: number;
}

export interface RunOptions {
  function?: string;
  /** The outputs to give, by name. The default is all of them. */
  outputs?: readonly string[];
  /** By an output's name: a tensor of its type to write it into, or a canvas to draw it on. */
  into?: Readonly<Record<string, Tensor | Canvas>>;
  signal?: AbortSignal;
  /** Makes the run wait for the device and read its results back, and then says how long that took. */
  onTiming?: (timing: Timing) => void;
  /** @internal For the benchmark. */
  onSteps?: Request['onSteps'];
}

/** Disposing of it disposes of each tensor, apart from those that the caller gave in `into`. */
export type Results = Record<string, Tensor> & Disposable;

/** By the outputs' positions. */
function destinationsOf(into: RunOptions['into'] = {}, outputs: readonly Declaration[]): (Destination | undefined)[] {
  const given = new Map(Object.entries(into));
  const tensors = [...given.values()].filter((each) => !isCanvas(each));
  const places = tensors.map((tensor) => (tensor as Partial<Tensor> | undefined)?.storage?.lease?.memory ?? tensor);
  if (new Set(places).size < places.length) refuse('Two outputs cannot go into one tensor.');
  return outputs.map(({ name }, i) => {
    const isFirst = outputs.findIndex((output) => output.name === name) === i;
    if (!isFirst || !given.has(name) || isCanvas(given.get(name))) return undefined;
    return { name, tensor: checkedDestination(name, given.get(name)) };
  });
}

export class Model implements Disposable {
  readonly functions: readonly Signature[];
  readonly device: 'webgpu' | 'webgl2' | 'cpu';
  /** The WebGPU device, for making buffers and textures that can be inputs and outputs. */
  readonly gpu: GPUDevice | undefined;
  /** Resolves if the device is lost. Load the model again to go on. */
  readonly lost: Promise<WeftError>;
  readonly #queue: RunQueue;

  /** @internal */
  constructor(functions: readonly Signature[], queue: RunQueue, gpu: Gpu | undefined) {
    this.functions = functions;
    this.device = gpu?.name ?? 'cpu';
    this.gpu = gpu instanceof WebGpu ? gpu.device : undefined;
    this.lost = gpu?.lost ?? new Promise(() => undefined);
    this.#queue = queue;
  }

  /** Captures the inputs now. Results stay on the device until `data()` reads them. Overlapping runs queue. */
  async run(inputs: Inputs, options: RunOptions = {}): Promise<Results> {
    const started = performance.now();
    const { signal, onTiming, onSteps } = options;
    const queue = this.#queue;
    queue.checkWanted(signal);
    const signature =
      this.functions.find(({ name }) => name === (options.function ?? 'main')) ??
      refuse(`The model has no function '${String(options.function)}'. It has ${quoted(this.functions)}.`);
    const { outputs } = signature;
    for (const wanted of [...(options.outputs ?? []), ...Object.keys(options.into ?? {})]) {
      if (!outputs.some(({ name }) => name === wanted))
        refuse(`The model has no output '${wanted}'. It gives ${quoted(outputs)}.`);
    }
    const into = options.into && destinationsOf(options.into, outputs);
    const tensors = await queue.run(inOrder('model', inputs, signature.inputs), { signal, into, onSteps });
    const own = tensors.filter((_, i) => !into?.[i]);
    const dispose = (): void => {
      for (const tensor of own) tensor.dispose();
    };
    const named = new Map<string, Tensor>();
    try {
      queue.checkWanted(signal);
      for (const [name, canvas] of Object.entries(options.into ?? {})) {
        if (isCanvas(canvas))
          await paint(name, present(tensors[outputs.findIndex((each) => each.name === name)]), canvas);
      }
      outputs.forEach(({ name }, i) => {
        if ((options.outputs?.includes(name) ?? true) && !named.has(name)) named.set(name, present(tensors[i]));
        else if (!into?.[i]) tensors[i]?.dispose();
      });
      if (onTiming) {
        await queue.runner.idle();
        const invoke = performance.now() - started;
        await Promise.all([...named.values()].map((tensor) => tensor.prefetch()));
        const total = performance.now() - started;
        onTiming({ total, invoke, readback: total - invoke });
      }
    } catch (error) {
      dispose();
      throw error;
    }
    return Object.defineProperty(Object.fromEntries(named), Symbol.dispose, { value: dispose }) as Results;
  }

  /** Frees the model, and the results that it left on a GPU. Runs that have not finished reject. */
  dispose(): void {
    this.#queue.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
