// Decodes a command list. src/runtime/command_list.h defines it.
import { present } from './errors.js';

export const spaces = ['input', 'output', 'weight', 'arena', 'uniforms'] as const;

export interface Binding {
  space: (typeof spaces)[number];
  index: number;
  offset: number;
  size: number;
}

export interface Dispatch {
  shader: number;
  groupsX: number;
  groupsY: number;
  bindings: Binding[];
}

export interface CommandList {
  arenaBytes: number[];
  uniforms: Uint32Array<ArrayBuffer>;
  dispatches: Dispatch[];
}

/** What a command list refers to by number. */
export interface Resources {
  shader(id: number): string;
  /** The view holds until the next call. */
  weight(id: number): Uint8Array;
}

export function decodeCommands(bytes: Uint8Array): CommandList {
  const words = new Uint32Array(bytes.slice().buffer);
  let at = 0;
  const word = (): number => present(words[at++]);
  const list = <T>(item: () => T): T[] => Array.from({ length: word() }, item);
  const binding = (): Binding => ({ space: present(spaces[word()]), index: word(), offset: word(), size: word() });
  return {
    arenaBytes: list(word),
    uniforms: Uint32Array.from(list(word)),
    dispatches: list(() => ({ shader: word(), groupsX: word(), groupsY: word(), bindings: list(binding) })),
  };
}
