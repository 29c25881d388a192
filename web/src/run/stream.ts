// The values that a series of runs gives its variables, which stay on their device. A run changes them only by `commit`.
import { present } from '../base/errors.js';
import type { Session } from '../bridge/session.js';
import type { RunQueue } from './queue.js';
import type { LateInput, Request, Variable } from './runner.js';
import { Value } from './value.js';

/** By a name that is the same in each function that has it. */
export type Variables = ReadonlyMap<string, Variable>;

/** One run's use of a stream. */
export interface Transaction {
  /** By position: for each variable's input, what gives it once the runs before have ended. */
  inputs: Map<number, LateInput>;
  request: Required<Pick<Request, 'after' | 'variables' | 'onResults'>>;
  /** The variables take their next values. Call it only when nothing can reject the run any more. */
  commit(): void;
  /** Lets the next run start. */
  end(): void;
}

export class Stream {
  readonly #queue: RunQueue;
  readonly #session: Session;
  readonly #seed: number;
  /** A reset starts another map, as the runs that have been asked for still use this one. */
  #values = new Map<string, Value>();
  /** Settles when those runs have ended. */
  #idle = Promise.resolve();

  /** Without a seed, it draws other random numbers than any other stream. */
  constructor(queue: RunQueue, session: Session, seed = Math.floor(Math.random() * 2 ** 53)) {
    this.#queue = queue;
    this.#session = session;
    this.#seed = seed;
  }

  /** Runs that are asked for from now on start from the first values again. */
  reset(): void {
    const old = this.#values;
    this.#values = new Map();
    void this.#idle.then(() => {
      for (const value of old.values()) value.dispose();
    });
  }

  /** For a run of the function at that position. There is none if it has no variables, linked or of its own. */
  begin(callee: number, linked: Variables = new Map()): Transaction | undefined {
    const own = present(this.#session.variables[callee]);
    if (own.length + linked.size === 0) return undefined;
    const variables = [...linked, ...own.map(({ name, link }) => [`own ${name}`, link] as const)];
    const [values, after] = [this.#values, this.#idle];
    let next: Map<string, Value> | undefined = new Map();
    let settle: () => void;
    const ended = new Promise<void>((resolve) => (settle = resolve));
    this.#idle = after.then(() => ended);
    // They come in one message, as a decoder has dozens.
    let firsts: Promise<Map<Variable, Value>> | undefined;
    const firstValues = async (given: Parameters<LateInput>[0]): Promise<Map<Variable, Value>> => {
      const unset = variables.filter(([name]) => !values.has(name)).map(([, variable]) => variable);
      const found = await this.#session.firstValues({ callee, variables: unset, given, seed: this.#seed });
      return new Map(found.map((first, i) => [present(unset[i]), new Value(first, { host: first.bytes })]));
    };
    return {
      inputs: new Map(
        variables.map(([name, variable]) => [
          variable.input,
          (given) => values.get(name) ?? (firsts ??= firstValues(given)).then((all) => present(all.get(variable))),
        ]),
      ),
      request: {
        after,
        variables: variables.map(([, variable]) => variable),
        onResults: (results) => {
          for (const [name, { output }] of variables) next?.set(name, present(results[output]).share());
          for (const value of next?.values() ?? []) this.#queue.own(value);
        },
      },
      commit: () => {
        for (const [name, value] of present(next)) {
          values.get(name)?.dispose();
          values.set(name, value);
        }
        next = undefined;
      },
      end: () => {
        for (const value of next?.values() ?? []) value.dispose();
        next = undefined;
        settle();
      },
    };
  }
}
