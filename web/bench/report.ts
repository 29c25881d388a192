// What the pages share: how they talk to bench/browser.py.

export const query = new URLSearchParams(location.search);

export async function fetchOk(path: string): Promise<Response> {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path}: HTTP ${String(response.status)}`);
  return response;
}

export async function fetchFloats(path: string): Promise<Float32Array> {
  return new Float32Array(await (await fetchOk(path)).arrayBuffer());
}

export async function requestAdapter(): Promise<GPUAdapter> {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) throw new Error('WebGPU found no adapter');
  return adapter;
}

/** Posts what `measure` gives, or why it failed. */
export async function report(measure: () => Promise<unknown>): Promise<void> {
  const body = await measure().then(
    (result) => ({ result }),
    (error: unknown) => ({ error: String(error) }),
  );
  await fetch('/', { method: 'POST', body: JSON.stringify(body) });
}
