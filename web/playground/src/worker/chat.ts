// The language model that a worker holds in place of a program, and its answers.
import type { LoadOptions, Signature } from 'weft';
import { loadLanguageModel, type LanguageModel } from 'weft/llm';
import type { AnswerEnd, ProgramSource, Question } from '../protocol.js';
import { checkpoint, interruption } from './interruption.js';
import { open } from './opening.js';

let held: LanguageModel | undefined;

/** Whether they are those that a language model has as a plain one. */
export const areOfLanguageModel = (functions: readonly Signature[]): boolean =>
  functions.map(({ name, inputs }) => `${name}(${inputs.map((input) => input.name).join()})`).join() ===
  'main(input_ids),rewind(length)';

/** Gives the length of its context. */
export async function loadChat(source: ProgramSource, own: LoadOptions): Promise<number> {
  held = await open(source, (model, options) => loadLanguageModel(model, { ...options, ...own }));
  return held.contextLength;
}

/** `onText` gets the whole answer so far, one call at a time: a model may write faster than the page draws. */
export async function answer(question: Question, onText: (text: string) => unknown): Promise<AnswerEnd> {
  if (!held) throw new Error('No language model is loaded.');
  const [signal, started] = [interruption(), performance.now()];
  let [text, first] = ['', undefined as number | undefined];
  let [shown, isShowing] = ['', false];
  const show = async (): Promise<void> => {
    if (isShowing) return;
    isShowing = true;
    while (shown !== text) await onText((shown = text));
    isShowing = false;
  };
  for await (const { choices, usage } of await held.chat.completions.create(
    { ...question, stream: true },
    { signal },
  )) {
    const now = performance.now();
    first ??= now;
    text += choices[0]?.delta.content ?? '';
    if (usage) {
      const [tokens, context] = [usage.completion_tokens, usage.total_tokens];
      const isCut = choices[0]?.finish_reason === 'length';
      return { text, tokens, context, isCut, toFirst: first - started, afterFirst: now - first };
    }
    void show();
    await checkpoint(signal);
  }
  throw new Error('The answer broke off.');
}
