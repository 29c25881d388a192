// Asks Weft itself which devices work here.
import { Tensor } from 'weft';
import { messageOf } from '../format.js';
import { DEVICE_NAMES, type DeviceId, type DeviceStatus } from '../protocol.js';

async function adapterName(id: DeviceId): Promise<string | undefined> {
  if (id === 'cpu') return undefined;
  if (id === 'webgpu') {
    const info = (await navigator.gpu.requestAdapter({ powerPreference: 'high-performance' }))?.info;
    return info && (info.description || `${info.vendor} ${info.architecture}`.trim());
  }
  const gl = new OffscreenCanvas(1, 1).getContext('webgl2', { powerPreference: 'high-performance' });
  return gl?.getParameter(
    gl.getExtension('WEBGL_debug_renderer_info')?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER,
  ) as string;
}

async function probe(id: DeviceId): Promise<DeviceStatus> {
  try {
    (await new Tensor('f32', new Float32Array(1), [1]).to(id)).dispose();
    return { id, adapter: await adapterName(id) };
  } catch (error) {
    return { id, fault: messageOf(error) };
  }
}

export const probeDevices = (): Promise<DeviceStatus[]> =>
  Promise.all((Object.keys(DEVICE_NAMES) as DeviceId[]).map(probe));
