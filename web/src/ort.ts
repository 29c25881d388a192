// The entry `weft/ort`: ONNX Runtime Web's API, on top of `weft`.
import { env } from './ort/env.js';
import { InferenceSession } from './ort/session.js';
import { Tensor } from './ort/tensor.js';

export { env, InferenceSession, Tensor };
export default { env, InferenceSession, Tensor };
