// The `weft` package.
export type { DType, DataOf } from './dtype.js';
export { WeftError, type ErrorCode } from './errors.js';
export { load, type LoadOptions } from './load.js';
export type { Declaration, Inputs, Model, Results, RunOptions, Signature, Timing } from './model.js';
export type { Progress, Source } from './sources.js';
export { Tensor } from './tensor.js';
