// What the pages share: how they talk to bench/browser.py, and how they check a result.

export const query = new URLSearchParams(location.search);

export async function fetchOk(path: string): Promise<Response> {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path}: HTTP ${String(response.status)}`);
  return response;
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

/** A result that is NaN, or has the wrong length, is as wrong as can be. */
export function relativeError(actual: ArrayLike<number>, expected: Float32Array): number {
  let difference = 0;
  let norm = 0;
  expected.forEach((value, i) => {
    difference += ((actual[i] ?? NaN) - value) ** 2;
    norm += value ** 2;
  });
  const error = Math.sqrt(difference / norm);
  return actual.length === expected.length && Number.isFinite(error) ? error : Number.MAX_VALUE;
}
