// One WebGPU device: its errors, its memory, and transfers to and from it.
import { messageOf, present, refuse, WeftError } from '../../base/errors.js';
import type { Resources } from '../commands.js';
import { Gpu, type F16Support, type Read, type Target } from '../gpu.js';
import { bufferSize, type Lease } from '../pool.js';
import { texelBytes, texelsText, type Texels } from '../texels.js';
import { StagingBelt } from './belt.js';
import { WebGpuExecutor } from './executor.js';
import { findF16Support, F16_FEATURES } from './f16.js';
import { COPY_DST, COPY_SRC, MAP_READ, STORAGE, TENSOR_USAGE, TextureUsage } from './flags.js';
import { Readback } from './readback.js';
import { stagedRowBytes, wholeWords, withPaddedRows, writeBuffer, type Memory } from './staging.js';
import { Pass, RunBatch } from './submits.js';
import { Waiter } from './wait.js';

const FILTERS = ['validation', 'out-of-memory', 'internal'] as const;
const RAISED_LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxStorageBuffersPerShaderStage',
  'maxComputeWorkgroupStorageSize',
] as const;
const wrappers = new WeakMap<GPUDevice, WebGpu>();

const textureOf = ({ memory }: Lease<Memory>): { texture: GPUTexture } => ({ texture: memory as GPUTexture });

function copyRows(encoder: GPUCommandEncoder, from: Lease<Memory>, to: Lease<Memory>, bytes: number): void {
  const rows = (from.room ?? to.room)?.rows ?? 1;
  const length = wholeWords(bytes / rows);
  for (let row = 0; row < rows; row++) {
    const start = ({ room }: Lease<Memory>): number => row * (room?.pitch ?? length);
    encoder.copyBufferToBuffer(from.memory as GPUBuffer, start(from), to.memory as GPUBuffer, start(to), length);
  }
}

export class WebGpu extends Gpu<Memory> {
  readonly name = 'webgpu';
  readonly device: GPUDevice;
  /** If Weft opened the device. */
  adapter: GPUAdapter | undefined;
  readonly pass: Pass;
  readonly isSoftware: boolean;
  readonly maxTensorBytes: number;
  readonly maxTextureSize: number;
  readonly #vendor: string;
  readonly #runs = new RunBatch(
    (work) => this.#scoped(work),
    () => this.#waiter.isWaiting,
  );
  readonly #waiter: Waiter;
  readonly #belt: StagingBelt;
  #f16Support: Promise<F16Support | undefined> | undefined;
  #screen: GPUCanvasContext | undefined;

  static of(device: GPUDevice): WebGpu {
    const gpu = wrappers.get(device) ?? new WebGpu(device);
    wrappers.set(device, gpu);
    return gpu;
  }

  static async request(): Promise<WebGpu> {
    const api = (globalThis as { navigator?: { gpu?: GPU } }).navigator?.gpu;
    if (!api)
      throw new WeftError(
        'device',
        'WebGPU is not available here. It needs a recent browser, and a page on https or localhost.',
      );
    const adapter = await api.requestAdapter({ powerPreference: 'high-performance' });
    if (!adapter)
      throw new WeftError('device', 'WebGPU found no adapter. The browser may have turned it off for this GPU.');
    return WebGpu.onAdapter(adapter);
  }

  static async onAdapter(adapter: GPUAdapter): Promise<WebGpu> {
    const requiredLimits = Object.fromEntries(RAISED_LIMITS.map((name) => [name, adapter.limits[name]]));
    const requiredFeatures = F16_FEATURES.filter((name) => adapter.features.has(name));
    try {
      return Object.assign(WebGpu.of(await adapter.requestDevice({ requiredLimits, requiredFeatures })), { adapter });
    } catch (cause) {
      throw new WeftError('device', `WebGPU could not open its adapter: ${messageOf(cause)}`, { cause });
    }
  }

  private constructor(device: GPUDevice) {
    super(device.lost.then(({ message }) => message));
    const info: Partial<GPUAdapterInfo> = (device as Partial<GPUDevice>).adapterInfo ?? {};
    this.device = device;
    this.pass = new Pass(device, this.backlog, () => this.#waiter.isWaiting);
    this.#waiter = new Waiter(device);
    this.#belt = new StagingBelt(device, this.pass);
    this.#vendor = info.vendor ?? '';
    this.isSoftware = info.isFallbackAdapter === true || info.architecture === 'swiftshader';
    this.maxTensorBytes = Math.min(device.limits.maxStorageBufferBindingSize, device.limits.maxBufferSize);
    this.maxTextureSize = device.limits.maxTextureDimension2D;
  }

  /** The device, for code that may submit work of its own. */
  lend(): GPUDevice {
    this.#runs.stopKeeping();
    return this.device;
  }

  target(): Target {
    const { limits } = this.device;
    return {
      kind: 'WebGpu',
      vendor: this.#vendor,
      storageBuffers: limits.maxStorageBuffersPerShaderStage,
      bindingBytes: this.maxTensorBytes,
      workgroupBytes: limits.maxComputeWorkgroupStorageSize,
      workgroupThreads: Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
    };
  }

  f16Support(): Promise<F16Support | undefined> {
    return (this.#f16Support ??= findF16Support(this.device));
  }

  executor(resources: Resources): WebGpuExecutor {
    return new WebGpuExecutor(this, resources);
  }

  usualTexels(): undefined {
    return undefined;
  }

  guard(work: () => void): Promise<void> {
    if (this.loss) throw this.loss;
    this.flush();
    return this.#scoped(work);
  }

  guardRun(dispatches: number, work: () => void, isDecoding = false): Promise<void> {
    if (this.loss) throw this.loss;
    return this.#runs.add(dispatches, work, isDecoding);
  }

  flush(): void {
    this.#runs.end();
    this.pass.submit();
  }

  passOn(): Promise<unknown> {
    // Without a submit, Chromium takes new staging memory for every write.
    this.pass.send();
    return this.#waiter.ask();
  }

  override freeIdleMemory(): void {
    super.freeIdleMemory();
    this.#belt.clear();
  }

  idle(): Promise<unknown> {
    this.flush();
    const done = this.device.queue.onSubmittedWorkDone();
    this.#waiter.hurry(done);
    return done;
  }

  /** Firefox fails the work of a lost device, and tells of the loss only once its queue has drained. */
  async ruleOutLoss(): Promise<void> {
    await this.idle().catch(() => undefined);
    await this.#waiter.ask();
    this.checkLoss();
  }

  copy(from: Lease<Memory>, to: Lease<Memory>, bytes: number): void {
    const { texels } = from;
    if (!(from.memory.usage & (texels ? TextureUsage.COPY_SRC : COPY_SRC)))
      refuse(`A ${texels ? 'GPUTexture' : 'GPUBuffer'} must have the usage COPY_SRC to be read.`);
    const encoder = this.pass.encoder();
    if (texels) encoder.copyTextureToTexture(textureOf(from), textureOf(to), [texels.width, texels.height]);
    else copyRows(encoder, from, to, bytes);
  }

  isWritable({ memory, texels }: Lease<Memory>, bytes: number): boolean {
    if (texels ? memory.usage & TextureUsage.STORAGE_BINDING : memory.usage & STORAGE) {
      if (texels ?? (memory as GPUBuffer).size >= bufferSize(bytes)) return true;
    }
    if (memory.usage & (texels ? TextureUsage.COPY_DST : COPY_DST)) return false;
    return refuse(
      texels
        ? 'A GPUTexture must have the usage STORAGE_BINDING or COPY_DST to be written.'
        : `A GPUBuffer must have the usage COPY_DST to be written, or STORAGE and ${String(bufferSize(bytes))} bytes.`,
    );
  }

  show(lease: Lease<Memory>): CanvasImageSource {
    const { width, height } = present(lease.texels);
    const screen = (this.#screen ??= this.#openScreen());
    const { canvas } = screen;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    this.pass.copy((encoder) => {
      encoder.copyTextureToTexture(textureOf(lease), { texture: screen.getCurrentTexture() }, [width, height]);
    });
    return canvas;
  }

  protected hasIdle(bytes: number, texels: Texels | undefined): boolean {
    return !texels && this.pool.hasIdle(String(TENSOR_USAGE), bufferSize(bytes));
  }

  protected acquire(bytes: number, texels: Texels | undefined): Lease<Memory> {
    if (!texels) return this.#buffer(bufferSize(bytes), TENSOR_USAGE);
    const { format, width, height } = texels;
    const { RENDER_ATTACHMENT, ...others } = TextureUsage;
    const usage = Object.values(others).reduce((a, b) => a | b, format === 'rgba8unorm' ? RENDER_ATTACHMENT : 0);
    const create = (): GPUTexture => this.device.createTexture({ format, size: [width, height], usage });
    return this.pool.acquire(texelsText(texels), width * height * texelBytes(format), create, texels);
  }

  protected upload(to: Lease<Memory>, source: Uint8Array | ImageBitmap): void {
    const { queue } = this.device;
    const { texels } = to;
    if (!(source instanceof Uint8Array)) {
      queue.copyExternalImageToTexture({ source }, textureOf(to), [source.width, source.height]);
    } else if (texels) {
      const bytesPerRow = stagedRowBytes(texels);
      const staging = this.#buffer(bytesPerRow * texels.height, COPY_SRC | COPY_DST);
      writeBuffer(queue, staging.memory, withPaddedRows(source, texels));
      this.pass.copy((encoder) => {
        encoder.copyBufferToTexture({ buffer: staging.memory, bytesPerRow }, textureOf(to), [
          texels.width,
          texels.height,
        ]);
      });
      staging.release();
    } else {
      const written = this.#belt.write(to.memory as GPUBuffer, source);
      if (written < source.length) writeBuffer(queue, to.memory as GPUBuffer, source.subarray(written), written);
    }
  }

  protected async transfer(reads: Read<Memory>[]): Promise<Uint8Array<ArrayBuffer>[]> {
    const readback = new Readback(reads);
    try {
      this.checkLoss();
      // If making its buffer failed, the runs in its submit would fail too.
      const [size, ...more] = readback.sizes;
      if (more.length > 0 || !this.pool.hasIdle(String(MAP_READ | COPY_DST), present(size))) this.flush();
      const copied = this.#runs.endWith(() => {
        readback.start(this.pass, (bytes) => this.#buffer(bytes, MAP_READ | COPY_DST));
      });
      const results = readback.finish(copied, () => this.#waiter.ask());
      this.#waiter.hurry(readback.mapped);
      return await results;
    } catch (error) {
      // Only a loss aborts a mapping, and `device.lost` may be slower to say so than a caller is to load again.
      throw error instanceof Error && error.name === 'AbortError' ? this.noteLoss(error.message) : error;
    } finally {
      readback.release();
      // The caller may now hold the thread.
      this.flush();
    }
  }

  #scoped(work: () => void): Promise<void> {
    for (const filter of FILTERS) this.device.pushErrorScope(filter);
    let errors: Promise<GPUError | null>[];
    try {
      work();
    } finally {
      this.pass.submit();
      errors = FILTERS.map(() => this.device.popErrorScope());
    }
    const verdict = Promise.allSettled(errors).then(async (outcomes) => {
      const found = outcomes.map((each) => (each.status === 'fulfilled' ? each.value : (each.reason as Error)));
      const error = found.find((each) => each !== null);
      if (!error) return;
      // A buffer that failed to be made must not be used again.
      this.pool.clear();
      await this.ruleOutLoss();
      throw new WeftError('device', `WebGPU failed: ${error.message}`);
    });
    verdict.catch(() => undefined);
    return verdict;
  }

  #buffer(size: number, usage: number): Lease<GPUBuffer> {
    return this.pool.acquire(String(usage), size, () => this.device.createBuffer({ size, usage }));
  }

  #openScreen(): GPUCanvasContext {
    const screen = new OffscreenCanvas(1, 1).getContext('webgpu') as GPUCanvasContext;
    const usage = TextureUsage.COPY_DST | TextureUsage.RENDER_ATTACHMENT;
    screen.configure({ device: this.device, format: 'rgba8unorm', alphaMode: 'premultiplied', usage });
    return screen;
  }
}
