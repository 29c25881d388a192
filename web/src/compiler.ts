// Where a runner gets its command lists.
import { decodeCommands, type CommandList, type Resources } from './commands.js';
import type { Argument, Session, Span } from './core.js';
import type { TensorType } from './dtype.js';
import { formats, type Texels } from './texels.js';

/** A tensor of a call, and its texture if it is in one. */
export interface Placed extends Argument {
  texels?: Texels | undefined;
}

export interface Recording {
  outputs: TensorType[];
  list: CommandList;
  descriptions: string[];
}

export interface Compiler extends Resources {
  /** The inputs whose values shape the work. The list may grow with each recording. */
  readonly pinned: readonly number[];
  /** `into` has the outputs that the caller placed. Gives nothing if a pinned input came without its bytes. */
  record(inputs: readonly Placed[], into: readonly (Placed | undefined)[]): Recording | undefined;
}

interface Reply extends Omit<Recording, 'list'> {
  pinned: number[];
  commands?: Span;
}

/** For a session that has its program, and has been aimed at a GPU. */
export class ModelCompiler implements Compiler {
  pinned: readonly number[] = [];
  readonly #session: Session;

  constructor(session: Session) {
    this.#session = session;
  }

  record(inputs: readonly Placed[], into: readonly (Placed | undefined)[]): Recording | undefined {
    const session = this.#session;
    session.pass(inputs);
    [inputs, into].forEach((list, isOutput) => {
      if (!list.some((placed) => placed?.texels)) return;
      for (const placed of list)
        session.json('place', isOutput, formats.indexOf(placed?.texels?.format), placed?.texels?.width ?? 0);
    });
    const { pinned, commands, ...rest } = session.json('record') as Reply;
    this.pinned = pinned;
    return commands && { ...rest, list: decodeCommands(session.bytes(commands)) };
  }

  shader(id: number): string {
    return this.#session.text('shader', id);
  }

  weight(id: number): Uint8Array {
    return this.#session.bytes(this.#session.json('weight', id) as Span);
  }
}
