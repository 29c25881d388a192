// Asks for a call's plan before the call is made, where the sizes grow by even steps, as a decoder's do for each token.
import { byteLength, sameType, type TensorType } from '../base/dtype.js';

/** With bytes only if those shape the work. */
interface Input extends TensorType {
  readonly bytes?: Uint8Array | undefined;
}

const sameBytes = (a: Uint8Array | undefined, b: Uint8Array | undefined): boolean =>
  a?.length === b?.length && (a ?? []).every((byte, i) => byte === b?.[i]);

const areSame = (a: readonly Input[], b: readonly Input[]): boolean =>
  a.length === b.length && a.every((each, i) => b[i] && sameType(each, b[i]) && sameBytes(each.bytes, b[i].bytes));

/** What follows `now` as that followed `before`. Elements go on as they end, as a mask's do. */
function following({ dtype, shape, bytes }: Input, before: TensorType | undefined): Input {
  const next = { dtype, shape: shape.map((size, axis) => Math.max(2 * size - (before?.shape[axis] ?? size), size)) };
  if (!bytes) return next;
  const longer = new Uint8Array(byteLength(next));
  longer.set(bytes);
  longer.set(bytes.subarray(Math.max(2 * bytes.length - longer.length, 0)), bytes.length);
  return { ...next, bytes: longer };
}

export class Forecast<Answer> {
  #last: readonly Input[] = [];
  #expected: readonly Input[] = [];
  #answer: Promise<Answer | undefined> | undefined;

  /** The answer for these inputs, if they were foreseen and that gave one. */
  take(inputs: readonly Input[]): Promise<Answer | undefined> | undefined {
    const answer = this.#answer;
    this.#answer = undefined;
    return answer && areSame(inputs, this.#expected) ? answer : undefined;
  }

  /** Once a call has been as expected, it has `ask` start on the next. */
  note(inputs: readonly Input[], ask: (next: readonly Input[]) => Promise<Answer>): void {
    const wasRight = areSame(inputs, this.#expected);
    this.#expected = inputs.map((input, i) => following(input, this.#last[i]));
    this.#last = inputs;
    if (wasRight) this.#answer = ask(this.#expected).catch(() => undefined);
  }
}
