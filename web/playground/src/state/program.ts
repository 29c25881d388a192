// The loaded program. Each has a worker of its own, which ends when another is loaded.
import { computed, signal } from '@preact/signals';
import { proxy } from 'comlink';
import type { Progress, Signature } from 'weft';
import { Engine, Stopped } from '../engine.js';
import { messageOf } from '../format.js';
import type { DeviceId, ProgramSource } from '../protocol.js';
import { device, devicesProbed } from './devices.js';
import { functionName } from './form.js';

export interface Ready {
  status: 'ready';
  source: ProgramSource;
  engine: Engine;
  functions: readonly Signature[];
  device: DeviceId;
  /** Milliseconds to fetch, import, compile and upload it. */
  loadTime: number;
}

export type Program =
  | { status: 'empty' }
  | { status: 'loading'; source: ProgramSource; progress?: Progress }
  | { status: 'failed'; message: string; source?: ProgramSource }
  | Ready;

export const program = signal<Program>({ status: 'empty' });
export const ready = computed(() => (program.value.status === 'ready' ? program.value : undefined));
export const source = computed(() => ('source' in program.value ? program.value.source : undefined));
export const signature = computed(() => ready.value?.functions.find(({ name }) => name === functionName.value));

let current: Engine | undefined;

export function unload(next: Program = { status: 'empty' }): void {
  current?.stop();
  current = undefined;
  program.value = next;
}

/** `prepare` runs just before the program is ready, unless the load fails or another takes its place. */
export async function load(
  source: ProgramSource,
  prepare: (functions: readonly Signature[]) => Promise<void> | void,
): Promise<void> {
  unload({ status: 'loading', source });
  const engine = (current = new Engine());
  const onProgress = proxy((progress: Progress) => {
    if (engine === current && program.value.status === 'loading') program.value = { ...program.value, progress };
  });
  try {
    await devicesProbed;
    const [started, chosen] = [performance.now(), device.value];
    const functions = await engine.run((api) => api.loadProgram(source, chosen, onProgress));
    const loadTime = performance.now() - started;
    await prepare(functions);
    if (engine === current) program.value = { status: 'ready', source, engine, functions, device: chosen, loadTime };
  } catch (error) {
    if (engine === current && !(error instanceof Stopped))
      unload({ status: 'failed', source, message: messageOf(error) });
  }
}
