// The package's own files. The compiler's WebAssembly is a main module, and the parts that scripts/split_wasm.py makes.
import { messageOf, WeftError } from '../base/errors.js';
import { nodeModule, urlOf } from '../base/node.js';
import { once } from '../base/waiting.js';
import type { Supplier } from './supplier.js';
import { unshare, UNSHARED } from './unshare.js';

/** Set by the build: false for `weft/runtime`. */
declare const HAS_IMPORTERS: boolean;

// Bundlers find a file only if its URL is written out in full.
const BESIDE: Partial<Record<string, () => URL>> = {
  'weft-worker.js': () => new URL('./weft-worker.js', import.meta.url),
  'weft-kernels.wasm': () => new URL('./weft-kernels.wasm', import.meta.url),
  'weft-kernels-relaxed.wasm': () => new URL('./weft-kernels-relaxed.wasm', import.meta.url),
  ...(HAS_IMPORTERS
    ? {
        'weft.wasm': () => new URL('./weft.wasm', import.meta.url),
        'weft.cpu.wasm': () => new URL('./weft.cpu.wasm', import.meta.url),
        'weft.webgl2.wasm': () => new URL('./weft.webgl2.wasm', import.meta.url),
        'weft.matrices.wasm': () => new URL('./weft.matrices.wasm', import.meta.url),
        'weft.images.wasm': () => new URL('./weft.images.wasm', import.meta.url),
        'weft.recurrent.wasm': () => new URL('./weft.recurrent.wasm', import.meta.url),
        'weft.ranking.wasm': () => new URL('./weft.ranking.wasm', import.meta.url),
        'weft.scatter.wasm': () => new URL('./weft.scatter.wasm', import.meta.url),
        'weft.blocks.wasm': () => new URL('./weft.blocks.wasm', import.meta.url),
        'weft.onnx.wasm': () => new URL('./weft.onnx.wasm', import.meta.url),
        'weft.onnx-rare.wasm': () => new URL('./weft.onnx-rare.wasm', import.meta.url),
        'weft.onnx-extra.wasm': () => new URL('./weft.onnx-extra.wasm', import.meta.url),
        'weft.tflite.wasm': () => new URL('./weft.tflite.wasm', import.meta.url),
        'weft.tflite-rare.wasm': () => new URL('./weft.tflite-rare.wasm', import.meta.url),
        'weft.mlir.wasm': () => new URL('./weft.mlir.wasm', import.meta.url),
        'weft.mlir-rare.wasm': () => new URL('./weft.mlir-rare.wasm', import.meta.url),
        'weft.language.wasm': () => new URL('./weft.language.wasm', import.meta.url),
        'weft.stored.wasm': () => new URL('./weft.stored.wasm', import.meta.url),
        'weft.text.wasm': () => new URL('./weft.text.wasm', import.meta.url),
        'weft.tools.wasm': () => new URL('./weft.tools.wasm', import.meta.url),
      }
    : {
        'weft-runtime.wasm': () => new URL('./weft-runtime.wasm', import.meta.url),
        'weft-runtime.cpu.wasm': () => new URL('./weft-runtime.cpu.wasm', import.meta.url),
        'weft-runtime.webgl2.wasm': () => new URL('./weft-runtime.webgl2.wasm', import.meta.url),
        'weft-runtime.matrices.wasm': () => new URL('./weft-runtime.matrices.wasm', import.meta.url),
        'weft-runtime.images.wasm': () => new URL('./weft-runtime.images.wasm', import.meta.url),
        'weft-runtime.recurrent.wasm': () => new URL('./weft-runtime.recurrent.wasm', import.meta.url),
        'weft-runtime.ranking.wasm': () => new URL('./weft-runtime.ranking.wasm', import.meta.url),
        'weft-runtime.scatter.wasm': () => new URL('./weft-runtime.scatter.wasm', import.meta.url),
        'weft-runtime.text.wasm': () => new URL('./weft-runtime.text.wasm', import.meta.url),
        'weft-runtime.blocks.wasm': () => new URL('./weft-runtime.blocks.wasm', import.meta.url),
      }),
};

let folder: URL | undefined;

/** Says where a copy of the package's `dist/` is served, for a build that has lost its files. Call it before a load. */
export function locateFiles(url: string | URL): void {
  folder = urlOf(url);
  if (!folder.pathname.endsWith('/')) folder.pathname += '/';
}

const ADVICE = 'Build with weft/plugin, or serve the files of its dist/ and call locateFiles(url).';

function urlOfFile(name: string): URL {
  const beside = BESIDE[name];
  if (!beside) throw new WeftError('internal', 'internal error: a function is in no part');
  try {
    return folder ? new URL(name, folder) : beside();
  } catch (cause) {
    throw new WeftError('io', `Weft cannot tell where ${name} is. ${ADVICE}`, { cause });
  }
}

async function compileFile(name: string, isUnshared: boolean): Promise<WebAssembly.Module> {
  const url = urlOfFile(name);
  try {
    const files = url.protocol === 'file:' ? nodeModule('fs') : undefined;
    const response = files ? new Response(await files.promises.readFile(url)) : await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${String(response.status)}`);
    // Streaming needs the right content type, which not every server sends.
    if (!isUnshared && response.headers.get('content-type') === 'application/wasm')
      return await WebAssembly.compileStreaming(response);
    const bytes = new Uint8Array(await response.arrayBuffer());
    if (isUnshared) unshare(bytes);
    return await WebAssembly.compile(bytes);
  } catch (cause) {
    throw new WeftError('io', `Weft could not load ${url.href}: ${messageOf(cause)}. ${ADVICE}`, { cause });
  }
}

const compiled = new Map<string, Promise<WebAssembly.Module>>();

/** @internal */
export const ownFiles: Supplier = {
  module(name) {
    const stem = name.startsWith('kernels')
      ? `weft-${name.replace(UNSHARED, '')}`
      : `weft${HAS_IMPORTERS ? '' : '-runtime'}${name === 'main' ? '' : `.${name}`}`;
    return once(compiled, name, () => compileFile(`${stem}.wasm`, name.endsWith(UNSHARED)));
  },
  workerUrl: () => urlOfFile('weft-worker.js').href,
};
