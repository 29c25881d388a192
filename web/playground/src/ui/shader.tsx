// A shader's text, lightly coloured.
import type { JSX } from 'preact';
import { CopyButton } from './controls.js';

const TOKENS = {
  keyword: /[@#]\w+|\b(?:fn|let|var|const|struct|if|else|for|while|return|break|uniform|precision|highp|out|void)\b/,
  type: /\b(?:[iub]?vec[234]\w?|[fiu]32|bool|u?int|float|array|[iu]?sampler2D|texture_\w+)\b/,
  number: /\b\d[\w.]*/,
};
const KINDS = Object.keys(TOKENS);
const ANY_TOKEN = new RegExp(
  Object.values(TOKENS)
    .map(({ source }) => `(${source})`)
    .join('|'),
);

/** Splitting gives the plain text and then one piece for each kind, over and over. */
const coloured = (text: string): (string | JSX.Element)[] =>
  text.split(ANY_TOKEN).map((piece, i) => {
    const kind = KINDS[(i % (KINDS.length + 1)) - 1];
    return kind && piece ? <span class={kind}>{piece}</span> : piece;
  });

export const Shader = ({ text, language }: { text: string; language: string }): JSX.Element => (
  <figure class="shader">
    <figcaption class="row spread">
      {language}
      <CopyButton text={text} label="Copy the shader" />
    </figcaption>
    <pre tabIndex={0}>{coloured(text)}</pre>
  </figure>
);
