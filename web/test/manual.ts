// The blocks of JavaScript and HTML in the README and docs/.
import assert from 'node:assert/strict';
import { globSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

export const root = resolve(import.meta.dirname, '../..');

const blocks = globSync(['README.md', 'docs/*.md'], { cwd: root }).flatMap((page) =>
  [...readFileSync(join(root, page), 'utf8').matchAll(/^ *```(\w*)\n(.*?)^ *```$/gms)]
    .filter(([, language]) => /^(m?js|javascript|ts|typescript|html)$/.test(language))
    .map(([, , code]) => ({ page, code })),
);
const claims: { page: string; fragment: string }[] = [];
const matches = (block, { page, fragment }) => block.page === page && block.code.includes(fragment);

/** Claims the one block of that page with the fragment in it, and gives a function for its code. */
export function block(page: string, fragment: string): () => string {
  claims.push({ page, fragment });
  return () => {
    const found = blocks.filter((block) => matches(block, { page, fragment }));
    assert.equal(found.length, 1, `${page} has ${found.length} blocks with "${fragment}".`);
    return found[0].code;
  };
}

export const unclaimed = () => blocks.filter((block) => !claims.some((claim) => matches(block, claim)));
