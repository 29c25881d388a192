// Picks tokens on the model's device, with the models of src/formats/language/sampler.h.
import { Tensor, type Model } from 'weft';
import type { Sampling } from './request.js';

const MOST_MODELS = 4;
const MOST_DRAWS = 64;
/** The chance that no draw is within top_p. */
const MISS = 1e-6;
/** Below this, only a tie is not settled, and the scores would overflow. */
const LEAST_TEMPERATURE = 1e-6;

function formOf(
  { temperature, topP, topK }: Sampling,
  vocabulary: number,
): { draws: number; top: number; renormalises: boolean } {
  if (temperature < LEAST_TEMPERATURE || topP === 0 || topK === 1) return { draws: 0, top: 0, renormalises: false };
  if (topK > 0 && topK < vocabulary) return { draws: 1, top: topK, renormalises: true };
  const draws = topP === 1 ? 1 : Math.max(Math.ceil(Math.log(MISS) / Math.log1p(-topP)), 2);
  if (draws <= MOST_DRAWS) return { draws: Math.min(draws, vocabulary), top: 0, renormalises: false };
  // The likeliest tokens have at least their share, so no more than these are within top_p.
  return { draws: 1, top: Math.ceil(topP * vocabulary), renormalises: false };
}

/** The picks of one request. */
export interface Picker extends Disposable {
  /** The token, as the model takes it. It is -1 if a logit is NaN. */
  pick(logits: Tensor): Promise<Tensor>;
}

export class Sampler {
  readonly #model: Model;
  readonly #vocabulary: number;
  readonly #known = new Map<string, Model>();

  constructor(model: Model, vocabulary: number) {
    this.#model = model;
    this.#vocabulary = vocabulary;
  }

  async start(sampling: Sampling): Promise<Picker> {
    const { temperature, topP, frequencyPenalty, presencePenalty, bias, seed } = sampling;
    const vocabulary = this.#vocabulary;
    const adjusts = bias.length > 0 || frequencyPenalty !== 0 || presencePenalty !== 0;
    const model = await this.#modelFor({ kind: 'Sampler', vocabulary, ...formOf(sampling, vocabulary), adjusts });
    const settings = Float32Array.of(temperature, topP === 1 ? 2 : topP, frequencyPenalty, presencePenalty);
    // The counter's first two words are added, so the seed is spread, or the next seed would be the next step.
    const key = BigInt.asUintN(64, BigInt(seed) * 0x9e3779b97f4a7c15n);
    const counter = Uint32Array.of(0, Number(key >> 32n), Number(key & 0xffffffffn));
    // Each pick gives these to the next, so that only the first uploads anything.
    let carried: Tensor[] = [new Tensor('f32', settings, [4]), new Tensor('u32', counter, [3])];
    if (adjusts) {
      const history = new Float32Array(2 * vocabulary);
      for (const [id, value] of bias) history[id] = value;
      carried.push(new Tensor('f32', history, [2, vocabulary]));
    }
    const carry = (next: Tensor[]): void => {
      for (const tensor of carried) tensor.dispose();
      carried = next;
    };
    return {
      pick: async (logits) => {
        const { token, ...rest } = await model.run([logits, ...carried]);
        carry(Object.values(rest));
        return token as Tensor;
      },
      [Symbol.dispose]: () => {
        carry([]);
      },
    };
  }

  dispose(): void {
    for (const model of this.#known.values()) model.dispose();
    this.#known.clear();
  }

  async #modelFor(form: Parameters<Model['beside']>[0]): Promise<Model> {
    const key = Object.values(form).join();
    const model = this.#known.get(key) ?? (await this.#model.beside(form));
    this.#known.delete(key);
    this.#known.set(key, model);
    for (const [oldest, each] of this.#known) {
      if (this.#known.size <= MOST_MODELS) break;
      each.dispose();
      this.#known.delete(oldest);
    }
    return model;
  }
}
