// What the next call will be: its function, arguments, normalisation and iterations.
import { computed, signal } from '@preact/signals';
import type { Declaration, Signature } from 'weft';
import { typeText } from '../format.js';
import { argumentLines } from '../lines.js';
import type { Normalisation } from '../protocol.js';

export const MAX_ITERATIONS = 10000;

export const functionName = signal('');
export const argumentsText = signal('');
export const iterationsText = signal('1');
export const meanText = signal('0');
export const stdText = signal('1');

export const iterations = computed(() => {
  const count = /^\s*\d+\s*$/.test(iterationsText.value) ? Number(iterationsText.value) : 0;
  return count >= 1 && count <= MAX_ITERATIONS ? count : undefined;
});

function channelNumbers(text: string): number[] | undefined {
  const values = text.match(/[^\s,]+/g)?.map(Number) ?? [];
  return [1, 3, 4].includes(values.length) && values.every(Number.isFinite) ? values : undefined;
}

export const normalisation = computed((): Normalisation | undefined => {
  const [mean, std] = [channelNumbers(meanText.value), channelNumbers(stdText.value)];
  return mean && std && !std.includes(0) ? { mean, std } : undefined;
});

export const NORMALISATIONS = {
  '−1 to 1': ['127.5', '127.5'],
  '0 to 1': ['0', '255'],
  '0 to 255': ['0', '1'],
  '−128 to 127': ['128', '1'],
  ImageNet: ['123.675, 116.28, 103.53', '58.395, 57.12, 57.375'],
} as const;

export function setNormalisation(name: keyof typeof NORMALISATIONS): void {
  [meanText.value, stdText.value] = NORMALISATIONS[name];
}

/** The type that a picture would have as this input, if it can be one. Open sides get a usual size. */
export function pictureType({ dtype, shape }: Declaration): string | undefined {
  const [batch = 1, ...others] = shape?.slice(0, -3) ?? [];
  const sizes = shape?.slice(-3).map((size) => (typeof size === 'string' ? 256 : size)) ?? [];
  const isChannels = (size: number | undefined): boolean => size === 1 || size === 3 || size === 4;
  if (others.length > 0 || (typeof batch === 'number' && batch > 1)) return undefined;
  if (sizes.filter((size) => size > 4).length !== 2 || !(isChannels(sizes[0]) || isChannels(sizes[2])))
    return undefined;
  return sizes.length === 3 ? typeText({ dtype, shape: shape?.length === 4 ? [1, ...sizes] : sizes }) : undefined;
}

function zerosText(input: Declaration): string {
  const shape = (input.shape ?? [1]).map((size) => (typeof size === 'string' ? 1 : size));
  return `${pictureType(input) ?? typeText({ ...input, shape })}=0`;
}

/** Without `text`, the arguments are zeros of each input's type. */
export function chooseFunction({ name, inputs }: Signature, text?: string): void {
  functionName.value = name;
  argumentsText.value = text ?? inputs.map(zerosText).join('\n');
  const dtype = inputs.find(pictureType)?.dtype ?? 'f32';
  setNormalisation(dtype === 'i8' ? '−128 to 127' : dtype.includes('f') ? '−1 to 1' : '0 to 255');
}

/** Makes an input's line refer to an attachment. */
export function referTo(file: string, isPicture: boolean, { inputs }: Signature, position: number): void {
  const lines = argumentLines(argumentsText.value).map(({ text }) => text);
  const refer = (input: Declaration): string => {
    const type = isPicture ? pictureType(input) : undefined;
    return type ? `${type}=@${file}` : `@${file}`;
  };
  argumentsText.value = inputs
    .map((input, i) => (i === position ? refer(input) : (lines[i] ?? zerosText(input))))
    .join('\n');
}
