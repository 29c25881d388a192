// Where a GPU's runner gets its commands, and the shaders and weights that they name.
import { discard } from '../base/discard.js';
import { present } from '../base/errors.js';
import {
  CommandDecoder,
  type CommandList,
  type KnownLayout,
  type Resources,
  type Unused,
} from '../drivers/commands.js';
import type { Texels } from '../drivers/texels.js';
import { Forecast } from './forecast.js';
import type { Message } from './messages.js';
import { NO_READINGS, type Session } from './session.js';

export type Description = Message<'Step'>;
export type Lowering = Omit<Message<'Aim'>, 'device'>;

export interface Placed extends Message<'Operand'> {
  readonly texels?: Texels | undefined;
}

type Sent<Kind> = Extract<Message<'Command'>, { kind: Kind }>;

export interface Submit extends Omit<Sent<'Submit'>, 'words'> {
  readonly list: CommandList;
}

export interface Evaluate extends Sent<'Evaluate'> {
  run(operands: readonly Message<'Elements'>[], checkWanted: () => void): Promise<readonly Message<'Elements'>[]>;
}

/** As in schema.ts, and ready to be replayed. */
export type Command = Submit | Evaluate | Sent<'Restart' | 'Read' | 'Return'>;

/** How far a call has come. */
export interface Midway {
  /** The values that follow the inputs. */
  made: readonly Placed[];
  /** The bytes of all that it has read. */
  readings: Uint8Array;
}

export const AT_START: Midway = { made: [], readings: NO_READINGS };

export interface Compiler {
  /** The inputs whose values shape the work. The list may grow with each plan. */
  readonly pinned: readonly number[];
  /**
   * Gives a call's next segment, or nothing if a pinned input came without its bytes. `into` has the outputs that the
   * caller placed.
   */
  plan(
    inputs: readonly Placed[],
    into: readonly (Placed | undefined)[],
    midway: Midway,
    describes?: boolean,
  ): Promise<Command[] | undefined>;
  /** What the last plan has shown to be of no more use, if anything. */
  readonly unused?: Unused | undefined;
  /** Plans the same segment with schedules for just such sizes. `plan` uses those only after `adopt`. */
  tune?(inputs: readonly Placed[], into: readonly (Placed | undefined)[], midway: Midway): Promise<Tuned>;
}

export interface Tuned {
  lists: CommandList[];
  adopt(): Promise<unknown>;
}

interface Answer {
  commands: Command[] | undefined;
  plans: readonly number[];
  unused: Unused | undefined;
  /** The session's count. A later sweep may have taken what the commands name. */
  sweeps: number;
}

/** For one function of a session that has been described, and aimed at a GPU. */
export class ModelCompiler implements Compiler {
  pinned: readonly number[] = [];
  unused: Unused | undefined;
  readonly #session: Session;
  readonly #callee: number | undefined;
  readonly #decoder = new CommandDecoder();
  readonly #forecast = new Forecast<Answer>();

  /** Without a function's position, it is for the call that the verifier wants next. */
  constructor(session: Session, callee: number | undefined) {
    this.#session = session;
    this.#callee = callee;
  }

  async plan(
    inputs: readonly Placed[],
    into: readonly (Placed | undefined)[],
    midway: Midway,
    describes = false,
  ): Promise<Command[] | undefined> {
    const isPlain = midway === AT_START && into.length === 0 && !describes && !inputs.some(({ texels }) => texels);
    const shaping = inputs.map(({ dtype, shape, bytes }, i) => ({
      dtype,
      shape,
      bytes: this.pinned.includes(i) ? bytes : undefined,
    }));
    const foreseen = isPlain ? await this.#forecast.take(shaping) : undefined;
    // A plan that describes comes while the driver is still using its lists.
    const { commands, unused } =
      foreseen?.sweeps === this.#session.sweeps
        ? foreseen
        : await this.#ask(inputs, midway, { into, describes, tunes: false, sweeps: !describes });
    this.unused = unused;
    const [first, second] = commands ?? [];
    const grows = first?.kind === 'Submit' && first.list.caches.length > 0 && second?.kind === 'Return';
    if (isPlain && grows)
      this.#forecast.note(shaping, (next) => this.#ask(next, midway, { into, describes, tunes: false, sweeps: false }));
    return commands;
  }

  async tune(inputs: readonly Placed[], into: readonly (Placed | undefined)[], midway: Midway): Promise<Tuned> {
    const options = { into, describes: false, tunes: true, sweeps: false };
    const { commands = [], plans } = await this.#ask(inputs, midway, options);
    return {
      lists: commands.flatMap((command) => (command.kind === 'Submit' ? [command.list] : [])),
      adopt: () => this.#session.port.send('Adopt', { plans }),
    };
  }

  #ask(
    inputs: readonly Placed[],
    { made, readings }: Midway,
    options: Pick<Message<'Plan'>, 'into' | 'describes' | 'tunes' | 'sweeps'>,
  ): Promise<Answer> {
    const { port, shaders } = this.#session;
    const call = { callee: this.#callee, inputs, readings };
    const knownShaders = shaders.length;
    const known = this.#decoder.latest;
    return port.send('Plan', { call, made, knownShaders, knownLayout: known?.id, ...options }, (planned) => {
      this.pinned = planned.pinned;
      planned.shaders.forEach((text, i) => (shaders[knownShaders + i] = text));
      const { commands, tuned, unused } = planned;
      for (const id of unused?.shaders ?? []) if (id < shaders.length) shaders[id] = '';
      if (unused) this.#session.sweeps++;
      return {
        sweeps: this.#session.sweeps,
        commands: commands?.map((command) => this.#ready(command, call, known)),
        plans: tuned,
        unused,
      };
    });
  }

  #ready(command: Message<'Command'>, call: Message<'Invocation'>, known: KnownLayout | undefined): Command {
    if (command.kind === 'Submit') {
      const { words, ...rest } = command;
      return { ...rest, list: this.#decoder.decode(words, known) };
    }
    if (command.kind !== 'Evaluate') return command;
    const run: Evaluate['run'] = async (operands, checkWanted) => {
      // Only the body of a loop is worth the CPU's kernels.
      if (command.hasLoop) await this.#session.useCpu();
      const only = { stage: command.stage, operands };
      return (await this.#session.runOnCpu({ call, only, variables: [] }, checkWanted)).results;
    };
    return { ...command, run };
  }
}

const LEAST_DISCARDED_BYTES = 1 << 16;

export function resourcesOf({ port, shaders }: Session): Resources {
  const packed = new WeakSet<Uint8Array>();
  // One at a time, since a range of a file that is in pieces is a copy.
  function* bytesOf(weights: readonly Message<'Weight'>[]): Generator<Uint8Array> {
    for (const weight of weights) {
      if (weight.kind === 'Packed') packed.add(weight.bytes);
      yield port.bytesOf(weight);
    }
  }
  // The others are views of the caller's array.
  const release = (bytes: Uint8Array): void => {
    if (packed.has(bytes) && bytes.length >= LEAST_DISCARDED_BYTES) discard([bytes]);
  };
  return {
    shader: (id) => present(shaders[id]),
    release: port.lent && release,
    weights: (ids, use) =>
      port.send('PackWeights', { ids, lent: port.lent ?? [] }, ({ weights }) => {
        use(bytesOf(weights));
      }),
  };
}
