// One WebGL2 context, on a canvas of its own: its errors, its textures, and transfers to and from them.
import type { TensorType } from '../../base/dtype.js';
import { WeftError } from '../../base/errors.js';
import { nextTask } from '../../base/waiting.js';
import type { Resources } from '../commands.js';
import { Gpu, type Read, type Target } from '../gpu.js';
import { SOUND, type Lease } from '../pool.js';
import { foldIntoTexture, texelBytes, texelsText, type Texels } from '../texels.js';
import { WebGlExecutor } from './executor.js';
import { Texture } from './texture.js';
import { waitUntil } from './wait.js';

/** Fragments run in squares and blocks, which a narrower texture would leave part empty. */
const LEAST_WIDTH = 8;
const LOSS = 'The browser took the WebGL2 context away.';

function openContext(): WebGL2RenderingContext {
  const { OffscreenCanvas, document } = globalThis as Partial<typeof globalThis>;
  const options = { antialias: false, depth: false, powerPreference: 'high-performance' } as const;
  const gl =
    (OffscreenCanvas && new OffscreenCanvas(1, 1).getContext('webgl2', options)) ??
    (document?.createElement('canvas').getContext('webgl2', options) as WebGL2RenderingContext | null | undefined);
  if (!gl)
    throw new WeftError('device', 'WebGL2 is not available here. The browser may have turned it off for this GPU.');
  if (gl.getExtension('EXT_color_buffer_float')) return gl;
  if (gl.isContextLost()) throw new WeftError('device', LOSS);
  gl.getExtension('WEBGL_lose_context')?.loseContext();
  throw new WeftError(
    'device',
    "This GPU's WebGL2 lacks EXT_color_buffer_float, so it cannot compute in 32-bit floats. Use the device 'cpu'.",
  );
}

function rendererOf(gl: WebGL2RenderingContext): string {
  const plain = String(gl.getParameter(gl.RENDERER));
  // Firefox names it plainly, and logs a warning if asked for the extension.
  const extension = plain.startsWith('WebKit') ? gl.getExtension('WEBGL_debug_renderer_info') : null;
  return extension ? String(gl.getParameter(extension.UNMASKED_RENDERER_WEBGL)) : plain;
}

export class WebGl extends Gpu<Texture> {
  readonly name = 'webgl2';
  readonly gl: WebGL2RenderingContext;
  readonly isSoftware: boolean;
  readonly maxTensorBytes: number;
  readonly maxTextureSize: number;
  faults = 0;
  /** Whether work that can fail was given since `guard` began. Drawing what has been drawn cannot. */
  #risky = false;
  /** The verdict on such work, until it is known. Other work may be using a texture that failed to be made. */
  #unsettled = SOUND;
  #fault: WeftError | undefined;
  #lastWaitMs = 0;

  static async request(): Promise<WebGl> {
    return Promise.resolve(new WebGl(openContext()));
  }

  private constructor(gl: WebGL2RenderingContext) {
    super(
      new Promise((resolve) => {
        gl.canvas.addEventListener('webglcontextlost', () => {
          resolve(LOSS);
        });
      }),
    );
    this.gl = gl;
    this.isSoftware = /swiftshader|llvmpipe|softpipe|software|basic render/i.test(rendererOf(gl));
    const viewport = gl.getParameter(gl.MAX_VIEWPORT_DIMS) as Int32Array;
    const size = Math.min(gl.getParameter(gl.MAX_TEXTURE_SIZE) as number, ...viewport);
    this.maxTextureSize = 2 ** Math.floor(Math.log2(size));
    this.maxTensorBytes = Math.min(this.maxTextureSize ** 2 * 16, 2 ** 31 - 256);
    gl.disable(gl.DITHER);
  }

  override get isLost(): boolean {
    return this.gl.isContextLost();
  }

  target(): Target {
    return { kind: 'WebGl2', textureSize: this.maxTextureSize };
  }

  f16Support(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  guardRun(_dispatches: number, work: () => void): Promise<void> {
    return this.guard(work);
  }

  flush(): void {
    // It keeps nothing.
  }

  passOn(): Promise<unknown> {
    return nextTask();
  }

  protected hasIdle(): boolean {
    return false;
  }

  executor(resources: Resources): WebGlExecutor {
    return new WebGlExecutor(this, resources);
  }

  usualTexels(type: TensorType, hasFixedRows: boolean): Texels {
    const format = type.dtype === 'f32' ? 'rgba32float' : 'rgba32uint';
    return foldIntoTexture(type, format, this.maxTextureSize, hasFixedRows ? LEAST_WIDTH : undefined);
  }

  noteRisk(): void {
    this.#risky = true;
  }

  createTexture(texels: Texels): Texture {
    this.noteRisk();
    return new Texture(this.gl, texels);
  }

  // Asking for errors stalls the page until the browser has caught up, so it waits for that first.
  guard(work: () => void): Promise<void> {
    this.checkLoss();
    const known = this.#fault;
    work();
    if (!this.#takeRisk()) return this.#unsettled;
    const verdict = this.fence().then(() => {
      this.#noteFaults();
      if (this.#fault && this.#fault !== known) throw this.#fault;
    });
    verdict.catch(() => undefined);
    return (this.#unsettled = verdict);
  }

  override checkLoss(): void {
    if (this.isLost) this.failAsLost();
  }

  failAsLost(): never {
    throw this.noteLoss(LOSS);
  }

  /** Settles when the GPU has done all that came before, with the milliseconds that that took. */
  async fence(expectedMs?: number): Promise<number> {
    const { gl } = this;
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl.flush();
    const isDone = (): boolean => !fence || this.isLost || gl.clientWaitSync(fence, 0, 0) !== gl.TIMEOUT_EXPIRED;
    const waited = await waitUntil(isDone, expectedMs);
    gl.deleteSync(fence);
    this.checkLoss();
    return waited;
  }

  async idle(): Promise<void> {
    this.#lastWaitMs = await this.fence(this.#lastWaitMs);
  }

  copy(from: Lease<Texture>, to: Lease<Texture>): void {
    const { gl } = this;
    const { width, height } = from.memory.texels;
    from.memory.attach(gl.READ_FRAMEBUFFER);
    to.memory.attach(gl.DRAW_FRAMEBUFFER);
    gl.blitFramebuffer(0, 0, width, height, 0, 0, width, height, gl.COLOR_BUFFER_BIT, gl.NEAREST);
  }

  isWritable(): boolean {
    return true;
  }

  show({ memory }: Lease<Texture>): CanvasImageSource {
    const { gl } = this;
    const { canvas } = gl;
    const { width, height } = memory.texels;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    memory.attach(gl.READ_FRAMEBUFFER);
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, null);
    // A canvas has its first row at the bottom, and may have fewer pixels than were asked for.
    gl.blitFramebuffer(
      0,
      0,
      width,
      height,
      0,
      gl.drawingBufferHeight,
      gl.drawingBufferWidth,
      0,
      gl.COLOR_BUFFER_BIT,
      gl.NEAREST,
    );
    return canvas;
  }

  protected acquire(_bytes: number, texels: Texels): Lease<Texture> {
    const bytes = texels.width * texels.height * texelBytes(texels.format);
    return this.pool.acquire(texelsText(texels), bytes, () => this.createTexture(texels), texels);
  }

  protected upload(to: Lease<Texture>, source: Uint8Array | ImageBitmap): void {
    to.memory.write(source);
  }

  protected async transfer(reads: Read<Texture>[]): Promise<Uint8Array<ArrayBuffer>[]> {
    const { gl } = this;
    let total = 0;
    const placed = reads.map(({ lease: { memory }, bytes }) => {
      const offset = total;
      total += Math.ceil(memory.packedBytes / 16) * 16;
      return { texture: memory, offset, bytes };
    });
    let staging!: Lease<{ buffer: WebGLBuffer }>;
    const packed = this.guard(() => {
      staging = this.pool.acquire('pixels', total, () => this.#createPixelBuffer());
      gl.bindBuffer(gl.PIXEL_PACK_BUFFER, staging.memory.buffer);
      // Without this, Chromium logs a warning each time that the buffer is used again.
      gl.bufferData(gl.PIXEL_PACK_BUFFER, total, gl.STREAM_READ);
      for (const { texture, offset } of placed) texture.pack(offset);
    });
    try {
      await Promise.all([this.idle(), packed]);
      gl.bindBuffer(gl.PIXEL_PACK_BUFFER, staging.memory.buffer);
      const results = placed.map(({ texture, offset, bytes }) => texture.unpack(offset, bytes));
      this.checkLoss();
      return results;
    } finally {
      staging.release();
    }
  }

  #createPixelBuffer(): { buffer: WebGLBuffer; destroy(): void } {
    const { gl } = this;
    const buffer = gl.createBuffer();
    this.noteRisk();
    return {
      buffer,
      destroy: () => {
        gl.deleteBuffer(buffer);
      },
    };
  }

  #takeRisk(): boolean {
    const risky = this.#risky;
    this.#risky = false;
    return risky;
  }

  /** WebGL does not say which call failed, so a fault fails all the work that is waiting for its verdict. */
  #noteFaults(): void {
    const { gl } = this;
    const codes = new Set<number>();
    for (let code = gl.getError(); code !== gl.NO_ERROR && !codes.has(code); code = gl.getError()) codes.add(code);
    this.#unsettled = SOUND;
    this.checkLoss();
    if (codes.size === 0) return;
    // A texture that failed to be made must not be used again.
    this.pool.clear();
    this.faults++;
    const what = codes.has(gl.OUT_OF_MEMORY) ? 'out of memory' : `error ${[...codes].join(', ')}`;
    this.#fault = new WeftError('device', `WebGL2 failed: ${what}.`);
  }
}
