// The conversation with a language model, and the box in which to write to it.
import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { countText, numberText, timeText } from '../format.js';
import { DEVICE_NAMES } from '../protocol.js';
import { canSend, chatFault, clearChat, draft, exchanges, sendMessage, stopWriting } from '../state/chat.js';
import { writing, type Exchange } from '../state/chat.js';
import { ready } from '../state/program.js';
import { Empty, Fault } from './controls.js';

/** In pixels. A reader who has scrolled further up than this is left there. */
const NEAR_END = 80;

function figuresOf({ end, device }: Exchange): string {
  if (!end) return 'Stopped.';
  const { tokens, toFirst, afterFirst, isCut } = end;
  // The first token's time is mostly the prompt's.
  const speed =
    tokens > 1 && afterFirst > 0 ? ` at ${numberText((1000 * (tokens - 1)) / afterFirst)} tokens a second` : '';
  const times = `${speed} on ${DEVICE_NAMES[device]}. The first took ${timeText(toFirst)}.`;
  return `${countText(tokens, 'token')}${times}${isCut ? ' It was cut at the limit.' : ''}`;
}

function Log(): JSX.Element {
  const [log, follows] = [useRef<HTMLDivElement>(null), useRef(true)];
  const all = [...exchanges.value, ...(writing.value ? [writing.value] : [])];
  useLayoutEffect(() => {
    if (follows.current || writing.value?.answer === '') log.current?.scrollTo(0, log.current.scrollHeight);
  });
  const onScroll = ({ currentTarget: box }: { currentTarget: HTMLElement }): void => {
    follows.current = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END;
  };
  return (
    <div
      ref={log}
      class="log"
      role="log"
      aria-label="Conversation"
      aria-busy={!!writing.value}
      tabIndex={0}
      onScroll={onScroll}
    >
      {all.length === 0 && (
        <Empty title={`Chat with ${ready.value?.source.name ?? ''}`}>
          <p>It runs in this tab, and what you write stays here.</p>
        </Empty>
      )}
      {all.map((each, i) => (
        <article key={i}>
          <p class="asked">{each.asked}</p>
          <p class="answer">{each.answer}</p>
          <p class="hint">{each === writing.value ? 'Writing…' : figuresOf(each)}</p>
        </article>
      ))}
    </div>
  );
}

function submit(event: Event): void {
  event.preventDefault();
  void sendMessage();
}

function onKeyDown(event: KeyboardEvent): void {
  if (event.key === 'Enter' && !event.shiftKey && !event.isComposing) submit(event);
}

export const Chat = (): JSX.Element => (
  <div class="chat">
    <Log />
    <Fault>{chatFault.value}</Fault>
    <form aria-label="Write" onSubmit={submit}>
      <textarea
        aria-label="Message"
        rows={2}
        placeholder="Enter sends. Shift+Enter starts a new line."
        value={draft.value}
        onInput={({ currentTarget }) => (draft.value = currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <button class="primary" disabled={!canSend.value}>
        Send
      </button>
      {/* It keeps its place, since an answer may end just before the press. */}
      <button
        type="button"
        disabled={!writing.value}
        onClick={() => {
          stopWriting();
        }}
      >
        Stop
      </button>
      <button type="button" disabled={!!writing.value || exchanges.value.length === 0} onClick={clearChat}>
        New chat
      </button>
    </form>
  </div>
);
