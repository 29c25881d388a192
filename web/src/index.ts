// The `weft` package.
export { compile, type CompileOptions } from './compile.js';
export { verify, type Comparison, type Verdict, type VerifyOptions } from './verify.js';
export * from './runtime.js';
