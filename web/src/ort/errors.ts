// Throws the WeftError of `weft` itself. Bundling ../errors.ts into this entry would make a second class.
import { WeftError } from 'weft';

/** @internal */
export function refuse(message: string): never {
  throw new WeftError('invalid-input', message);
}

/** @internal */
export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
