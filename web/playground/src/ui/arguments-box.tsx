// The arguments box, and the place in it where a call went wrong.
import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import type { ArgumentFault } from '../protocol.js';
import { argumentFault } from '../state/calls.js';
import { argumentsText } from '../state/form.js';
import { Fault } from './controls.js';

argumentsText.subscribe(() => (argumentFault.value = undefined));

function select(box: HTMLTextAreaElement, { line, column }: ArgumentFault): void {
  const before = box.value.split('\n').slice(0, line - 1);
  const start = before.reduce((length, text) => length + text.length + 1, column - 1);
  box.focus();
  box.setSelectionRange(start, start + box.value.slice(start).search(/[\s,=[\]]|$/));
}

export function ArgumentsBox(): JSX.Element {
  const box = useRef<HTMLTextAreaElement>(null);
  const fault = argumentFault.value;
  return (
    <div class="field">
      <div class="row spread">
        <label for="arguments">Arguments</label>
        <span class="hint">one tensor a line</span>
      </div>
      <textarea
        id="arguments"
        ref={box}
        rows={Math.min(Math.max(argumentsText.value.split('\n').length, 2), 8)}
        wrap="off"
        spellcheck={false}
        autocapitalize="off"
        placeholder="2x2xf32=1,2,3,4"
        aria-invalid={!!fault}
        aria-describedby={fault && 'argument-fault'}
        value={argumentsText.value}
        onInput={({ currentTarget }) => (argumentsText.value = currentTarget.value)}
      />
      {fault && (
        <Fault id="argument-fault">
          <button
            type="button"
            class="link"
            onClick={() => {
              if (box.current) select(box.current, fault);
            }}
          >
            Line {fault.line}, column {fault.column}
          </button>
          : {fault.message}
        </Fault>
      )}
    </div>
  );
}
