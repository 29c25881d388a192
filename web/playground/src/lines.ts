// The arguments box as lines: one tensor text each, whose values may be `@file`.

export interface Line {
  /** Counts from 1, blank lines included. */
  number: number;
  text: string;
  /** What comes before the `=`. A line that is only `@file` has none. */
  type: string;
  /** Where the values, or the `@`, start in `text`. */
  valuesAt: number;
  file: string | undefined;
}

export function argumentLines(box: string): Line[] {
  return box.split(/\r\n?|\n/).flatMap((text, i) => {
    if (!text.trim()) return [];
    const [head = '', type = ''] = /^\s*(?=@)/.exec(text) ?? /^([^=]*)=?\s*/.exec(text) ?? [];
    const file = text[head.length] === '@' ? text.slice(head.length + 1).trim() : undefined;
    return { number: i + 1, text, type: type.trim(), valuesAt: head.length, file };
  });
}
