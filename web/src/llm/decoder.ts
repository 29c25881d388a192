// Generates tokens. It knows which tokens the model's cache holds, and gives the model only those that differ.
import { Tensor, WeftError, type Model } from 'weft';
import { nextTask } from '../base/waiting.js';
import type { Sampling } from './request.js';
import { Sampler } from './sampler.js';

/** The tokens of a prompt that go in one run. On the CPU a run holds the thread. */
const CHUNK = { gpu: 2048, cpu: 64 };
/**
 * How many more tokens a GPU has been asked for when one is awaited, so that it never waits for the host: as many as it
 * gave in the last `ms`. They are wasted at an answer's end, which a slow GPU would feel.
 */
const AHEAD = { least: 2, most: 8, ms: 12 };

export interface Job {
  prompt: readonly number[];
  sampling: Sampling;
  /** The most tokens to give. */
  count: number;
  signal: AbortSignal;
  onStart(cachedTokens: number): void;
  /** False ends the job. */
  onToken(id: number): boolean;
}

export class Decoder {
  readonly #model: Model;
  readonly #sampler: Sampler;
  /** A longer text is rotated otherwise, from its first token on. */
  readonly #restart: number;
  /** The tokens in the cache, as far as they are known. */
  #known: number[] = [];
  #length = 0;

  constructor(model: Model, vocabulary: number, restart: number) {
    this.#model = model;
    this.#sampler = new Sampler(model, vocabulary);
    this.#restart = restart;
  }

  /** One job at a time. */
  async run(job: Job): Promise<void> {
    try {
      await this.#generate(job);
    } catch (error) {
      // After a fault of the device, the cache may hold anything.
      if (!job.signal.aborted) this.#forget();
      throw error;
    }
  }

  dispose(): void {
    this.#sampler.dispose();
    this.#model.dispose();
  }

  async #generate(job: Job): Promise<void> {
    const { signal, count } = job;
    const isOnGpu = this.#model.device !== 'cpu';
    const text = [...job.prompt];
    const picker = await this.#sampler.start(job.sampling);
    const reads: Promise<number>[] = [];
    /** When each of the last few came. */
    const times: number[] = [];
    const ahead = (): number => {
      const since = (times.at(-1) ?? 0) - AHEAD.ms;
      return Math.max(times.filter((time) => time > since).length, AHEAD.least);
    };
    /** False once the job has ended. */
    const deliver = async (left: number): Promise<boolean> => {
      for (const read of reads.splice(0, Math.max(reads.length - left, 0))) {
        const id = await read;
        signal.throwIfAborted();
        if (id < 0)
          throw new WeftError(
            'invalid-model',
            "The model's logits are not numbers. Its weights may be damaged, or precision f16 too narrow for it.",
          );
        if (times.push(performance.now()) > AHEAD.most) times.shift();
        text.push(id);
        if (!job.onToken(id)) return false;
      }
      return true;
    };
    let logits: Tensor | undefined;
    let token: Tensor | undefined;
    try {
      logits = await this.#feed(text, signal, job.onStart.bind(job));
      this.#known = text;
      for (let made = 1; ; made++) {
        token?.dispose();
        token = await picker.pick(logits);
        logits.dispose();
        const read = token.data().then(([id]) => Number(id));
        read.catch(() => undefined);
        reads.push(read);
        const restarts = this.#length === this.#restart;
        if (!(await deliver(isOnGpu && made < count && !restarts ? ahead() : 0)) || made === count) return;
        if (!isOnGpu) await nextTask();
        signal.throwIfAborted();
        logits = restarts ? await this.#feed(text, signal) : await this.#step(token);
        this.#known = text;
      }
    } finally {
      for (const each of [logits, token, picker]) each?.[Symbol.dispose]();
    }
  }

  #forget(): void {
    [this.#known, this.#length] = [[], 0];
    try {
      this.#model.reset();
    } catch {
      // It has been disposed of.
    }
  }

  async #step(ids: Tensor): Promise<Tensor> {
    const { logits } = await this.#model.run([ids]);
    this.#length += ids.shape[1] ?? 0;
    return logits as Tensor;
  }

  /** Makes the cache hold this text, and gives the logits of what follows. */
  async #feed(text: readonly number[], signal: AbortSignal, onStart?: Job['onStart']): Promise<Tensor> {
    const isLong = text.length > this.#restart;
    const most = isLong === this.#length > this.#restart ? Math.min(this.#length, text.length - 1) : 0;
    let kept = 0;
    while (kept < most && this.#known[kept] === text[kept]) kept++;
    // Only a run that ends past the restart rotates as a long text needs.
    if (isLong && kept < this.#restart) kept = 0;
    onStart?.(kept);
    if (kept === 0) this.#forget();
    else if (kept < this.#length)
      await this.#model.run([new Tensor('i64', BigInt64Array.of(BigInt(kept)), [])], { function: 'rewind' });
    [this.#known, this.#length] = [[...text], kept];
    const chunk = this.#model.device === 'cpu' ? CHUNK.cpu : CHUNK.gpu;
    for (let earlier: Promise<unknown> | undefined; ;) {
      const end = this.#length + chunk;
      const ids = text.slice(this.#length, Math.max(end, isLong ? this.#restart + 1 : 0));
      const logits = await this.#step(new Tensor('i64', BigInt64Array.from(ids, BigInt), [1, ids.length]));
      if (this.#length === text.length) return logits;
      const done = logits.data().finally(() => {
        logits.dispose();
      });
      done.catch(() => undefined);
      // An abort is heard here, before the device has been given the whole prompt. It always has one chunk to work on.
      await Promise.all([earlier, nextTask()]);
      earlier = done;
      signal.throwIfAborted();
    }
  }
}
