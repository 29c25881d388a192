// What a model needs of the device that runs it.
import type { TensorType } from './dtype.js';
import type { Tensor } from './tensor.js';

/** A call whose inputs have been captured. Exactly one of its methods is called. */
export interface PendingRun {
  start(signal: AbortSignal | undefined): Promise<Tensor[]>;
  cancel(): void;
}

export interface Runner {
  /** Takes the inputs as they are at this moment. */
  capture(inputs: readonly Tensor[]): PendingRun;
  /** Does ahead of time what a first run would. True if such runs will not need the model's files again. */
  warmUp(inputs: readonly TensorType[]): Promise<boolean>;
  /** Settles when the device has finished all that it was given. */
  idle(): Promise<unknown>;
  dispose(): void;
}
