// Decodes a command list. src/backends/gpu/command_list.h defines it.
import { present } from '../base/errors.js';
import { formats, type Texels } from './texels.js';

export const spaces = ['input', 'output', 'weight', 'arena', 'uniforms'] as const;

export interface Binding {
  space: (typeof spaces)[number];
  index: number;
  offset: number;
  size: number;
  texels?: Texels | undefined;
}

export interface Dispatch {
  shader: number;
  bindings: Binding[];
}

/** Of workgroups. A draw has none, and covers its last texture. */
export type Grid = [x: number, y: number, z?: number];

export interface Cache {
  input: number;
  output: number;
  rows: number;
  pitch: number;
}

/** What lists for several sizes may share. The sizes of inputs and outputs in it are those of the first. */
export interface Layout {
  arenas: Binding[];
  dispatches: Dispatch[];
}

export interface CommandList extends Layout {
  inputs: Binding[];
  outputs: Binding[];
  caches: Cache[];
  uniforms: Uint32Array<ArrayBuffer>;
  /** By dispatch. */
  grids: Grid[];
  /** Likewise: how many groups or rows of it a submit takes, if it starts one. */
  parts: number[];
}

/** What a command list refers to by number. */
export interface Resources {
  shader(id: number): string;
  /** Set if the bytes of `weights` still hold after `use` has returned. It is told when they have been written. */
  readonly release?: ((weight: Uint8Array) => void) | undefined;
  /** Gives `use` the first of these, at least one, once they have been downloaded. */
  weights(ids: readonly number[], use: (weights: Iterable<Uint8Array>) => void): Promise<void>;
}

export interface Unused {
  readonly shaders: readonly number[];
  readonly weights: readonly number[];
}

/** A command list whose shaders and weights are on the device. */
export interface Executable<Memory = unknown> {
  /** `steps` picks dispatches by position, in place of them all. */
  submit(inputs: readonly Memory[], outputs: readonly Memory[], steps?: readonly number[]): void;
  release(): void;
}

/** Replays command lists. It holds one model's shaders, weights and arenas, and knows no ops. */
export interface Executor<Memory = unknown> {
  /** One at a time. A failure leaves the executor as it was. */
  prepare(list: CommandList): Promise<Executable<Memory>>;
  /** Compiles a list's shaders, while other lists are prepared and run. */
  compile(list: CommandList): Promise<unknown>;
  /** Starts on a shader that the first list is likely to have. */
  expect?(shader: string): void;
  /** Frees them. No executable from before then may be submitted again. */
  drop(unused: Unused): void;
  /** How often it has done that. */
  readonly drops: number;
  dispose(): void;
}

export interface KnownLayout {
  id: number;
  layout: Layout;
}

const MAX_LAYOUTS = 32;

/** Lists that have one layout get the same arrays for it. */
export class CommandDecoder {
  latest: KnownLayout | undefined;
  readonly #layouts = new Map<number, Layout>();

  /** A list of the `known` layout may end before that. */
  decode(bytes: Uint8Array, known?: KnownLayout): CommandList {
    const words = new Uint32Array(bytes.slice().buffer);
    let at = 0;
    const word = (): number => present(words[at++]);
    const list = <T>(item: () => T): T[] => {
      const items: T[] = [];
      for (let left = word(); left > 0; left--) items.push(item());
      return items;
    };
    const texels = (): Texels | undefined => {
      const [format, width, height] = [formats[word()], word(), word()];
      return format && { format, width, height };
    };
    const bindings = (): Binding[] =>
      list(() => ({ space: present(spaces[word()]), index: word(), offset: word(), size: word(), texels: texels() }));
    const [id, inputs, outputs] = [word(), bindings(), bindings()];
    const caches = list(() => ({ input: word(), output: word(), rows: word(), pitch: word() }));
    const length = word();
    const uniforms = words.slice(at, (at += length));
    const parts: number[] = [];
    const grids = list(() => {
      const grid: Grid = [word(), word()];
      parts.push(word());
      return grid;
    });
    const layout = (known?.id === id ? known.layout : this.#layouts.get(id)) ?? {
      arenas: bindings(),
      dispatches: grids.map(() => ({ shader: word(), bindings: bindings() })),
    };
    this.#layouts.set(id, layout);
    this.latest = { id, layout };
    if (this.#layouts.size > MAX_LAYOUTS) this.#layouts.delete(present(this.#layouts.keys().next().value));
    return { inputs, outputs, caches, uniforms, grids, parts, ...layout };
  }
}
