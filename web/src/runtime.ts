// The entry `weft/runtime`: all of the package that needs no importer.
/// <reference lib="esnext.disposable" preserve="true" />
export type { Inputs } from './arguments.js';
export type { Device } from './devices.js';
export type { DType, DataOf } from './dtype.js';
export { WeftError, type ErrorCode } from './errors.js';
export type { ImageOptions } from './images.js';
export { kernel, type Kernel, type KernelOptions, type KernelRunOptions } from './kernel/kernel.js';
export { load, type LoadOptions } from './load.js';
export type { Declaration, InspectOptions, Model, Results, RunOptions, Signature, Timing } from './model.js';
export type { Plan, PlanStep } from './plan.js';
export type { Progress, Source } from './sources.js';
export type { State } from './state.js';
export { Tensor, type StorageKind } from './tensor.js';
