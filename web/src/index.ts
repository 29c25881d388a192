// The `weft` package.
export { compile, type CompileOptions } from './compile.js';
export * from './runtime.js';
