// Runs a model on WebGPU: it asks the compiler once for each set of input sizes, and replays the answer.
import { decodeCommands } from '../commands.js';
import type { Argument, Session, Span } from '../core.js';
import { byteLength, typeText, type TensorType } from '../dtype.js';
import { present, refuse } from '../errors.js';
import type { PendingRun, Runner } from '../runner.js';
import { Tensor } from '../tensor.js';
import { Executor, type Call } from './executor.js';
import { COPY_SRC, TENSOR_USAGE } from './flags.js';
import type { Gpu } from './gpu.js';
import type { Lease } from './pool.js';

interface Captured extends Argument {
  /** On the device, or on its way there from another. */
  lease: Promise<Lease>;
}

interface Prepared {
  call: Call;
  outputs: TensorType[];
}

interface Recording {
  pinned: number[];
  outputs?: TensorType[];
  commands?: Span;
}

const MAX_PREPARED = 32;
/** An input this small may turn out to shape the graph, so a copy of it stays on the host. */
const MAX_KEPT_BYTES = 256;

export class GpuRunner implements Runner {
  readonly #gpu: Gpu;
  readonly #session: Session;
  readonly #executor: Executor;
  /** By the inputs' types and pinned values, the most recently used last. */
  readonly #prepared = new Map<string, Prepared>();
  #pinned: number[] = [];

  constructor(gpu: Gpu, session: Session) {
    this.#gpu = gpu;
    this.#session = session;
    session.json('use_gpu', gpu.vendor, gpu.device.limits.maxStorageBuffersPerShaderStage, gpu.maxTensorBytes);
    this.#executor = new Executor(gpu, {
      shader: (id) => session.text('shader', id),
      weight: (id) => session.bytes(session.json('weight', id) as Span),
    });
  }

  capture(tensors: readonly Tensor[]): PendingRun {
    const inputs = tensors.map((tensor): Captured => {
      const { host } = tensor.storage;
      const lease = this.#captureOne(tensor);
      lease.catch(() => undefined);
      return {
        dtype: tensor.dtype,
        shape: tensor.shape,
        lease,
        bytes: host && host.length <= MAX_KEPT_BYTES ? host.slice() : undefined,
      };
    });
    const cancel = (): void => {
      for (const { lease } of inputs)
        lease.then(
          (held) => {
            held.release();
          },
          () => undefined,
        );
    };
    return { cancel, start: (signal) => this.#run(inputs, signal).finally(cancel) };
  }

  async warmUp(inputs: readonly TensorType[]): Promise<boolean> {
    return (await this.#prepare(inputs)) !== undefined;
  }

  idle(): Promise<unknown> {
    return this.#gpu.device.queue.onSubmittedWorkDone();
  }

  dispose(): void {
    for (const { call } of this.#prepared.values()) call.uniforms.destroy();
    this.#prepared.clear();
    this.#executor.dispose();
    this.#gpu.pool.clear();
  }

  /** All that reads the tensor happens before the first await. */
  async #captureOne(tensor: Tensor): Promise<Lease> {
    const { host, gpu, lease } = tensor.storage;
    const size = byteLength(tensor);
    if (host) return this.#gpu.capture(host, size);
    if (gpu === this.#gpu) return present(lease).retain();
    if (gpu) return this.#gpu.capture(await tensor.snapshot(), size);
    const { buffer } = present(lease);
    if (!(buffer.usage & COPY_SRC)) refuse('A GPUBuffer must have the usage COPY_SRC to be an input.');
    tensor.adopt(this.#gpu);
    return this.#gpu.capture(buffer, size);
  }

  /** Gives nothing if it needs the value of an input that came without one. */
  async #prepare(inputs: readonly Argument[]): Promise<Prepared | undefined> {
    const keyOf = (): string =>
      [...inputs.map(typeText), ...this.#pinned.map((i) => inputs[i]?.bytes?.join())].join(' ');
    let prepared = this.#prepared.get(keyOf());
    if (!prepared) {
      this.#session.pass(inputs);
      const { pinned, outputs, commands } = this.#session.json('record') as Recording;
      this.#pinned = pinned;
      if (!outputs || !commands) return undefined;
      prepared = { call: await this.#executor.prepare(decodeCommands(this.#session.bytes(commands))), outputs };
    }
    const key = keyOf();
    this.#prepared.delete(key);
    this.#prepared.set(key, prepared);
    for (const [oldest, { call }] of this.#prepared) {
      if (this.#prepared.size <= MAX_PREPARED) break;
      call.uniforms.destroy();
      this.#prepared.delete(oldest);
    }
    return prepared;
  }

  async #run(inputs: Captured[], signal: AbortSignal | undefined): Promise<Tensor[]> {
    const leases = await Promise.all(inputs.map(({ lease }) => lease));
    let prepared: Prepared | undefined;
    while (!prepared) {
      for (const i of this.#pinned) {
        const input = inputs[i];
        if (input) input.bytes ??= new Uint8Array(await this.#gpu.read(present(leases[i]), byteLength(input)));
      }
      prepared = await this.#prepare(inputs);
    }
    signal?.throwIfAborted();
    const { call, outputs } = prepared;
    let results!: Lease[];
    const submitted = this.#gpu.guard(() => {
      results = outputs.map((type) => this.#gpu.pool.acquire(byteLength(type), TENSOR_USAGE));
      this.#executor.submit(
        call,
        leases.map(({ buffer }) => buffer),
        results.map(({ buffer }) => buffer),
      );
    });
    // Waiting for this would cost a round trip. Whoever reads a result waits for it instead.
    const valid = Promise.all(leases.map(async (lease) => lease.valid)).then(() => submitted);
    valid.catch(() => undefined);
    return results.map((lease, i) => Tensor.onGpu(present(outputs[i]), this.#gpu, Object.assign(lease, { valid })));
  }
}
