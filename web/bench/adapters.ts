// Names the GPU behind each API.
import { report, requestAdapter } from './report.js';

await report(async () => {
  const info = await requestAdapter().then(
    ({ info }) => info,
    () => undefined,
  );
  const gl = new OffscreenCanvas(1, 1).getContext('webgl2');
  const names = gl?.getExtension('WEBGL_debug_renderer_info');
  return {
    webgpu: info ? [info.vendor, info.architecture, info.description].join(' ').trim() : 'none',
    webgl2: gl && names ? String(gl.getParameter(names.UNMASKED_RENDERER_WEBGL)) : 'none',
  };
});
