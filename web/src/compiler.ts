// Where a runner gets its command lists.
import { decodeCommands, type CommandList, type Resources } from './commands.js';
import type { Argument, Session, Span } from './core.js';
import type { TensorType } from './dtype.js';
import type { Description } from './plan.js';
import { formats, type Texels } from './texels.js';

/** A tensor of a call, and its texture if it is in one. */
export interface Placed extends Argument {
  texels?: Texels | undefined;
}

/** A part of a call. Values are numbered: the call's inputs, then each stage's outputs in turn. */
export interface Stage {
  inputs: number[];
  outputs: TensorType[];
  /** A stage has one of these two. */
  list?: CommandList;
  evaluate?: (inputs: readonly Argument[]) => Uint8Array[];
  /** Only in a recording that was asked to describe them. */
  steps?: Description[];
}

export interface Recording {
  outputs: TensorType[];
  stages: Stage[];
  /** The values that are the outputs. */
  results: number[];
}

export interface Compiler {
  /** The inputs whose values shape the work. The list may grow with each recording. */
  readonly pinned: readonly number[];
  /** `into` has the outputs that the caller placed. Gives nothing if a pinned input came without its bytes. */
  record(inputs: readonly Placed[], into: readonly (Placed | undefined)[], describes?: boolean): Recording | undefined;
}

interface Reply extends Omit<Recording, 'stages'> {
  pinned: number[];
  stages?: (Stage & { commands?: Span })[];
}

/** For one function of a session that has its program, and has been aimed at a GPU. */
export class ModelCompiler implements Compiler {
  pinned: readonly number[] = [];
  readonly #session: Session;
  readonly #function: number;

  constructor(session: Session, position: number) {
    this.#session = session;
    this.#function = position;
  }

  record(inputs: readonly Placed[], into: readonly (Placed | undefined)[], describes = false): Recording | undefined {
    const session = this.#session;
    session.pass(inputs);
    [inputs, into].forEach((list, isOutput) => {
      if (!list.some((placed) => placed?.texels)) return;
      for (const placed of list)
        session.json('place', isOutput, formats.indexOf(placed?.texels?.format), placed?.texels?.width ?? 0);
    });
    const { pinned, stages, outputs, results } = session.json('record', this.#function, Number(describes)) as Reply;
    this.pinned = pinned;
    const finished = stages?.map(({ commands, ...stage }, i): Stage => {
      if (commands) return { ...stage, list: decodeCommands(session.bytes(commands)) };
      return { ...stage, evaluate: (values) => this.#evaluate(inputs, i, values) };
    });
    return finished && { outputs, results, stages: finished };
  }

  #evaluate(call: readonly Argument[], stage: number, values: readonly Argument[]): Uint8Array[] {
    const session = this.#session;
    session.pass(call);
    session.json('choose_stage', this.#function, stage);
    session.pass(values);
    return (session.json('run_on_cpu', this.#function) as Span[]).map((span) => session.bytes(span).slice());
  }
}

export const resourcesOf = (session: Session): Resources => ({
  shader: (id) => session.text('shader', id),
  weight: (id) => session.attempt(() => session.bytes(session.json('weight', id) as Span)),
});
