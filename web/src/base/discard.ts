/** Frees them now, as a message that nothing can receive. The collector would let 200 MB of them pile up first. */
export function discard(arrays: readonly Uint8Array[]): void {
  const buffers = [...new Set(arrays.map(({ buffer }) => buffer))];
  const { port1, port2 } = new MessageChannel();
  port2.close();
  port1.postMessage(null, buffers);
  port1.close();
}
