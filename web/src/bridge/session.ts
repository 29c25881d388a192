// One model in the compiler: the exchanges that open it, aim it at a device, and run it on the CPU.
import { byteLength } from '../base/dtype.js';
import { refuse } from '../base/errors.js';
import type { Declaration, Signature } from '../base/signature.js';
import { nextTask } from '../base/waiting.js';
import { ownFiles } from '../io/package.js';
import { LocalPort } from './local-port.js';
import type { Message, Reply, RequestKind } from './messages.js';
import { DISPOSED, type Port } from './port.js';

/** The readings of a call that has only begun. */
export const NO_READINGS: Uint8Array = new Uint8Array();

const declarationOf = ({ name, dtype, axes }: Message<'Parameter'>): Declaration => ({
  name,
  dtype,
  shape: axes?.map((axis) => (axis.size >= 0 ? axis.size : axis.name || '?')) ?? null,
});

/** One of a model's own variables, and the input and output that it is to one function's calls. */
export interface OwnVariable extends Declaration {
  readonly link: Message<'Link'>;
}

export interface Description extends Omit<Message<'Described'>, 'functions'> {
  functions: Signature[];
}

/** Sends one request that needs no model. */
export async function ask<Kind extends RequestKind>(kind: Kind, request: Message<Kind>): Promise<Reply<Kind>> {
  const port = await LocalPort.open(ownFiles);
  try {
    return await port.send(kind, request);
  } finally {
    port.close();
  }
}

export class Session<Way extends Port = Port> {
  readonly port: Way;
  /** By the numbers in its command lists. */
  readonly shaders: string[] = [];
  /** How many of its plans have come with shaders or weights to drop. */
  sweeps = 0;
  /** By function, once it has been described. */
  variables: readonly (readonly OwnVariable[])[] = [];
  /** Its model was disposed of, and only waits for its runs to end. */
  isAbandoned = false;
  readonly #threads: number | undefined;
  readonly #released: number[] = [];
  #hasCpu = false;

  /** On this thread. */
  static async create(threads?: number): Promise<Session<LocalPort>> {
    return new Session(await LocalPort.open(ownFiles), threads);
  }

  /** `threads` is the most that its work on the CPU may use. */
  constructor(port: Way, threads: number | undefined) {
    this.port = port;
    this.#threads = threads;
  }

  dispose(): void {
    this.port.close();
  }

  /** Gives the paths of the external files that the model needs. */
  async open(model: Message<'Model'>): Promise<readonly string[]> {
    return (await this.port.send('Open', { model })).externalPaths;
  }

  async describe(given: Partial<Message<'Describe'>> = {}): Promise<Description> {
    const request = { externalFiles: [], dims: [], asksIfSmall: false, hasF16Caches: false, ...given };
    const { functions, ...rest } = await this.port.send('Describe', request);
    this.variables = functions.map(({ variables }) =>
      variables.map(({ parameter, link }) => ({ ...declarationOf(parameter), link })),
    );
    return {
      functions: functions.map(({ name, inputs, outputs }) => ({
        name,
        inputs: inputs.map(declarationOf),
        outputs: outputs.map(declarationOf),
      })),
      ...rest,
    };
  }

  /** Forgets its devices, and all that was made for them. */
  restart(): Promise<void> {
    this.shaders.length = 0;
    this.#hasCpu = false;
    return this.port.restart();
  }

  /** A JSON or text file that comes with the model, if it has that one. */
  async document(name: string): Promise<string | undefined> {
    return this.port.send('ReadDocument', { name }, ({ bytes }) => bytes && new TextDecoder().decode(bytes));
  }

  /** What variables start as. */
  async firstValues(request: Message<'FirstValues'>): Promise<Message<'Elements'>[]> {
    const { operands } = await this.port.send('FirstValues', request);
    return operands.map(({ dtype, shape, bytes }) => ({
      dtype,
      shape,
      bytes: bytes ?? new Uint8Array(byteLength({ dtype, shape })),
    }));
  }

  /** Fetches the `cpu` device, unless it is here. */
  async useCpu(): Promise<void> {
    if (this.#hasCpu) return;
    await this.port.send('Aim', { device: { kind: 'Cpu', ...(await this.port.openCpu(this.#threads)) } });
    this.#hasCpu = true;
  }

  /** `checkWanted` may throw whenever a loop has paused, to end the run. */
  async runOnCpu(request: Message<'Run'>, checkWanted: () => void): Promise<Message<'Finished'>> {
    let ran = await this.port.send('Run', request);
    while (ran.kind === 'Paused') {
      await nextTask();
      try {
        if (this.isAbandoned) refuse(DISPOSED);
        checkWanted();
      } catch (error) {
        await this.port.send('Continue', { abandons: true });
        throw error;
      }
      ran = await this.port.send('Continue', { abandons: false });
      if (ran.kind === 'Restart') ran = await this.port.send('Run', request);
    }
    return ran as Message<'Finished'>;
  }

  /** Those of one task go in one message, as a decoder lets go of dozens at a time. */
  release(handle: number): void {
    if (this.#released.push(handle) > 1) return;
    queueMicrotask(() => {
      const handles = this.#released.splice(0);
      // Closing the port releases them all.
      this.port.send('Release', { handles }).catch((error: unknown) => {
        if (!this.port.isClosed) throw error;
      });
    });
  }
}
