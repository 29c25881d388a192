// One library in a frame of its own, so that each has its own module state and GPU device.
import { COPY_DST, MAP_READ, TENSOR_USAGE } from '../src/webgpu/flags.js';

export interface Workload {
  file: Uint8Array<ArrayBuffer>;
  x: Float32Array<ArrayBuffer> | Int32Array<ArrayBuffer>;
  shape: number[];
  integers: boolean;
  outputBytes: number;
}

/** From a host array in to a host array out. */
export type Run = () => Promise<ArrayLike<number>>;
export type Contender = (workload: Workload) => Promise<Run>;

function need<T>(value: T | undefined): T {
  if (value === undefined) throw new Error('the model has no output named y');
  return value;
}

const weft =
  (device: 'webgpu' | 'webgl2'): Contender =>
  async ({ file, x, shape, integers }) => {
    const { load, Tensor } = await import('weft');
    const model = await load(file, { device });
    return async () => {
      const y = need((await model.run({ x: new Tensor(integers ? 'i32' : 'f32', x, shape) })).y);
      const data = await y.data();
      y.dispose();
      return data as Float32Array;
    };
  };

async function importOrt(api = 'webgpu'): Promise<typeof import('onnxruntime-web/webgpu')> {
  const ort = await (api === 'webgl' ? import('onnxruntime-web/webgl') : import('onnxruntime-web/webgpu'));
  ort.env.logLevel = 'error';
  return ort;
}

const ortPlain =
  (api: 'webgpu' | 'webgl'): Contender =>
  async ({ file, x, shape, integers }) => {
    const ort = await importOrt(api);
    const session = await ort.InferenceSession.create(file, { executionProviders: [api] });
    return async () =>
      need((await session.run({ x: new ort.Tensor(integers ? 'int32' : 'float32', x, shape) })).y).data as Float32Array;
  };

// Graph capture takes only GPU buffers, so the transfers are done here, with buffers that are made once.
const ortCapture: Contender = async ({ file, x, shape, integers, outputBytes }) => {
  const ort = await importOrt();
  const session = await ort.InferenceSession.create(file, {
    executionProviders: ['webgpu'],
    enableGraphCapture: true,
    preferredOutputLocation: 'gpu-buffer',
  });
  const device = await ort.env.webgpu.device;
  const input = device.createBuffer({ size: x.byteLength, usage: TENSOR_USAGE });
  const staging = device.createBuffer({ size: outputBytes, usage: MAP_READ | COPY_DST });
  const feeds = { x: ort.Tensor.fromGpuBuffer(input, { dataType: integers ? 'int32' : 'float32', dims: shape }) };
  return async () => {
    device.queue.writeBuffer(input, 0, x);
    const y = need((await session.run(feeds)).y);
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(y.gpuBuffer, 0, staging, 0, outputBytes);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(MAP_READ);
    const data = new Float32Array(staging.getMappedRange().slice(0));
    staging.unmap();
    return data;
  };
};

const jaxJs: Contender = async ({ file, x, shape, integers }) => {
  const [jax, { ONNXModel }] = await Promise.all([import('@jax-js/jax'), import('@jax-js/onnx')]);
  await jax.init('webgpu');
  jax.defaultDevice('webgpu');
  const model = new ONNXModel(file);
  const run = jax.jit((input: InstanceType<typeof jax.numpy.Array>) => need(model.run({ x: input }).y));
  return () => run(jax.numpy.array(x, { shape, dtype: integers ? jax.numpy.int32 : jax.numpy.float32 })).data();
};

const contenders: Record<string, Contender> = {
  weft: weft('webgpu'),
  ort: ortPlain('webgpu'),
  'ort-capture': ortCapture,
  'jax-js': jaxJs,
  'weft-webgl2': weft('webgl2'),
  'ort-webgl': ortPlain('webgl'),
};
frameElement?.dispatchEvent(new CustomEvent('contenders', { detail: contenders }));
