// What the page and the compiler's Worker share.
import { transferHandlers, type TransferHandler } from 'comlink';
import { messageOf, WeftError, type ErrorCode } from '../base/errors.js';

/** What the Worker asks of the page. */
export interface PageSide {
  module(name: string): Promise<WebAssembly.Module>;
  /** Gives the Worker a file of the model's folder, and says under which key. */
  find(name: string): Promise<number | undefined>;
  /** The file's length, once it has so many bytes or has ended. */
  arrival(key: number, end: number): Promise<number>;
  offerShader(text: string): void;
  read(key: number, start: number, end: number): Promise<ArrayBuffer>;
}

/** Comlink would drop an error's class and its code. */
export function keepErrorCodes(): void {
  const usual = transferHandlers.get('throw') as TransferHandler<{ value: unknown }, unknown>;
  transferHandlers.set('throw', {
    canHandle: (value): value is unknown => usual.canHandle(value),
    serialize: ({ value }: { value: unknown }) => [
      [value instanceof WeftError ? value.code : 'internal', messageOf(value)],
      [],
    ],
    deserialize([code, message]: [ErrorCode, string]) {
      throw new WeftError(code, message);
    },
  });
}
