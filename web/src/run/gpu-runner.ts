// Runs work on a GPU: it asks the compiler once for each set of sizes and textures, and replays the answer.
import { byteLength, sameType, typeText, type TensorType } from '../base/dtype.js';
import { present } from '../base/errors.js';
import { phase } from '../base/phases.js';
import { AT_START, type Command, type Compiler, type Midway, type Placed } from '../bridge/compiler.js';
import { Bound, memoryOf, type Operand } from '../drivers/bound.js';
import type { Executor } from '../drivers/commands.js';
import type { Gpu } from '../drivers/gpu.js';
import { allSound, type Lease } from '../drivers/pool.js';
import { texelsText } from '../drivers/texels.js';
import { enforceOnGpu, enforceOnHost, type Check, type Held } from './checks.js';
import { Replay, type ReadyCommand, type ReadySubmit } from './replay.js';
import { checkDestinations, type Captured, type Request, type Runner } from './runner.js';
import { Tuner } from './tuner.js';
import { Value } from './value.js';

interface Upload extends Placed, Captured {
  /** On the device, or on its way there. */
  lease: Promise<Lease>;
}

/** A segment of a call. */
interface Prepared {
  commands: ReadyCommand[];
  /** Set if the call is just this. */
  whole: ReadySubmit | undefined;
  checks: readonly Check[];
  /** What each run adds towards a tuned plan. */
  tuningShare: number;
}

function releaseAll(commands: readonly ReadyCommand[]): void {
  for (const command of commands) if (command.kind === 'Submit') command.executable.release();
}

const MAX_PREPARED = 32;
/** An input this small may turn out to shape the graph, so a copy of it stays on the host. */
const MAX_KEPT_BYTES = 256;

const eachByteALetter = new TextDecoder('latin1');
const bytesText = (bytes: Uint8Array | undefined): string => (bytes ? `=${eachByteALetter.decode(bytes)}` : '');

const placedText = (placed: Placed | undefined): string =>
  placed ? `${typeText(placed)} ${texelsText(placed.texels)}` : '';

const isAlike = (a: Placed | undefined, b: Placed | undefined): boolean =>
  a && b ? sameType(a, b) && a.texels?.format === b.texels?.format && a.texels?.width === b.texels?.width : a === b;

const areAlike = (a: readonly (Placed | undefined)[], b: readonly (Placed | undefined)[]): boolean =>
  a.length === b.length && a.every((each, i) => isAlike(each, b[i]));

export class GpuRunner implements Runner<Upload> {
  readonly #gpu: Gpu;
  readonly #compiler: Compiler;
  readonly #executor: Executor;
  readonly #tuner: Tuner;
  readonly #fixedRows: readonly boolean[];
  /** By the tensors' types and textures and the pinned values, the most recently used last. */
  readonly #prepared = new Map<string, Prepared>();
  /** The inputs that a call has checked. None until the first has been planned. */
  #checked: Set<number> | undefined;
  /** The executor's count, when these were prepared. A model's functions share the executor. */
  #drops = 0;
  /** Most calls are like the one before, which is quicker to check than a key is to make. */
  #last: { inputs: readonly Placed[]; into: readonly (Placed | undefined)[]; prepared: Prepared } | undefined;

  /** `fixedRows` says which inputs have a last axis that no call changes, which a texture's width may follow. */
  constructor(gpu: Gpu, compiler: Compiler, executor: Executor, fixedRows: readonly boolean[]) {
    this.#gpu = gpu;
    this.#compiler = compiler;
    this.#executor = executor;
    this.#tuner = new Tuner(executor);
    this.#fixedRows = fixedRows;
  }

  capture(tensor: Value, position: number): Upload {
    const { host } = tensor.storage;
    const lease = tensor.captureOn(this.#gpu, this.#fixedRows[position] ?? false);
    lease.catch(() => undefined);
    const release = (): void => {
      lease.then(
        (held) => {
          held.release();
        },
        () => undefined,
      );
    };
    const isChecked = this.#checked?.has(position) ?? (tensor.dtype === 'i32' || tensor.dtype === 'i64');
    const isKept = host && (host.length <= MAX_KEPT_BYTES || isChecked || this.#compiler.pinned.includes(position));
    const bytes = isKept ? host.slice() : undefined;
    return { dtype: tensor.dtype, shape: tensor.shape, lease, bytes, release };
  }

  async run(captured: readonly Upload[], request: Request): Promise<Value[]> {
    const gpu = this.#gpu;
    const leases: Lease[] = [];
    for (const { lease } of captured) leases.push(await lease);
    const inputs = captured.map(({ dtype, shape, bytes }, i) => ({ dtype, shape, bytes, texels: leases[i]?.texels }));
    const given = request.into?.map((to) => (to?.tensor.isOn(gpu) ? to.tensor : undefined)) ?? [];
    const into = given.some(Boolean)
      ? given.map((to) => to && { dtype: to.dtype, shape: to.shape, texels: to.storage.lease?.texels })
      : [];
    const prepare = async (midway: Midway): Promise<Prepared> => {
      for (;;) {
        for (const i of this.#compiler.pinned) {
          const input = inputs[i];
          if (input) input.bytes ??= await gpu.read(present(leases[i]), byteLength(input));
        }
        const prepared = await this.#prepare(inputs, into, midway);
        if (prepared) return prepared;
      }
    };
    const noteRun = (prepared: Prepared, midway: Midway): void => {
      if (prepared.tuningShare === 0) return;
      const tune = () => this.#compiler.tune?.(inputs, into, midway);
      if (this.#tuner.count(prepared.tuningShare, tune)) prepared.tuningShare = 0;
    };
    if (this.#tuner.hasCompiled) {
      await this.#tuner.adopt();
      this.#forgetPrepared();
    }
    if (this.#drops !== this.#executor.drops) this.#forgetPrepared();
    const last = this.#last;
    let segment =
      last && areAlike(last.inputs, inputs) && areAlike(last.into, into) ? last.prepared : await prepare(AT_START);
    const { whole } = segment;
    if (whole && !request.inspection)
      return gpu.backlog.whenRoom(() => {
        checkDestinations(whole.outputs, request);
        request.signal?.throwIfAborted();
        const operands = inputs.map((type, i) => ({ type, bytes: type.bytes, lease: present(leases[i]) }));
        enforceOnHost(segment.checks, operands);
        const results = this.#submit(whole, segment.checks, operands, given);
        noteRun(segment, AT_START);
        return results;
      });
    const held = inputs.map(({ dtype, shape, bytes }, i) => ({ type: { dtype, shape }, bytes, lease: leases[i] }));
    const replay = new Replay(gpu, held, request);
    try {
      for (; ; segment = await prepare(replay.midway)) {
        request.signal?.throwIfAborted();
        const described = request.inspection && (await this.#compiler.plan(inputs, into, replay.midway, true));
        const { midway } = replay;
        const results = await replay.play(segment.commands, described);
        noteRun(segment, midway);
        if (results) return results;
      }
    } finally {
      replay.dispose();
    }
  }

  async warmUp(inputs: readonly TensorType[]): Promise<boolean> {
    const placed = inputs.map((type) => ({ ...type, texels: this.#gpu.usualTexels(type, true) }));
    const prepared = await this.#prepare(placed, [], AT_START);
    // A CPU step reads its weights each time, and what follows a reading is not known yet.
    return prepared?.commands.every(({ kind }) => kind === 'Submit' || kind === 'Return') ?? false;
  }

  idle(): Promise<unknown> {
    return this.#gpu.idle();
  }

  dispose(): void {
    this.#forgetPrepared();
    this.#executor.dispose();
    this.#gpu.freeIdleMemory();
  }

  #forgetPrepared(): void {
    for (const { commands } of this.#prepared.values()) releaseAll(commands);
    this.#prepared.clear();
    this.#last = undefined;
    this.#drops = this.#executor.drops;
  }

  /** Gives nothing if it needs the value of an input that came without one. */
  async #prepare(
    inputs: readonly Placed[],
    into: readonly (Placed | undefined)[],
    midway: Midway,
  ): Promise<Prepared | undefined> {
    const places = [inputs, into, midway.made].map((list) => list.map(placedText));
    const keyOf = (): string =>
      [...places, midway.readings, ...this.#compiler.pinned.map((i) => bytesText(inputs[i]?.bytes))].join(';');
    let prepared = this.#prepared.get(keyOf());
    if (!prepared) {
      const planned = await phase('lowering', () => this.#compiler.plan(inputs, into, midway));
      if (this.#compiler.unused) this.#executor.drop(this.#compiler.unused);
      if (this.#drops !== this.#executor.drops) this.#forgetPrepared();
      if (!planned) return undefined;
      prepared = await this.#load(planned);
    }
    const key = keyOf();
    this.#prepared.delete(key);
    this.#prepared.set(key, prepared);
    for (const [oldest, { commands }] of this.#prepared) {
      if (this.#prepared.size <= MAX_PREPARED) break;
      releaseAll(commands);
      this.#prepared.delete(oldest);
    }
    this.#last = midway === AT_START && this.#compiler.pinned.length === 0 ? { inputs, into, prepared } : undefined;
    return prepared;
  }

  async #load(planned: readonly Command[]): Promise<Prepared> {
    const commands: ReadyCommand[] = [];
    try {
      for (const command of planned)
        commands.push(
          command.kind === 'Submit' ? { ...command, executable: await this.#executor.prepare(command.list) } : command,
        );
    } catch (error) {
      releaseAll(commands);
      throw error;
    }
    const [first, second] = commands;
    const tuningShare = commands.reduce((sum, each) => sum + (each.kind === 'Submit' ? each.tuningShare : 0), 0);
    const last = commands.at(-1);
    const checks = last?.kind === 'Return' ? last.bounds : [];
    this.#checked = new Set([...(this.#checked ?? []), ...checks.map(({ value }) => value)]);
    return {
      commands,
      whole: first?.kind === 'Submit' && second?.kind === 'Return' ? first : undefined,
      checks,
      tuningShare,
    };
  }

  #submit(
    { executable, list, outputs }: ReadySubmit,
    checks: readonly Check[],
    inputs: readonly (Operand & Held)[],
    given: (Value | undefined)[],
  ): Value[] {
    const gpu = this.#gpu;
    const isDirect = given.map((tensor, i) => {
      const lease = tensor?.storage.lease;
      return lease !== undefined && gpu.isWritable(lease, byteLength(present(outputs[i])));
    });
    const targets = given.map((tensor) => tensor?.claim(gpu));
    const direct = targets.map((target, i) => (isDirect[i] ? target : undefined));
    const bound = new Bound(gpu, list, inputs, outputs, direct);
    const results = bound.outputs;
    const verdicts = [...bound.inputs, ...results.filter((_, i) => !direct[i])].map((lease) => lease.valid);
    const [reads, writes] = [memoryOf(bound.inputs), memoryOf(results)];
    verdicts.push(
      gpu.guardRun(
        list.dispatches.length,
        executable.submit.bind(executable, reads, writes, undefined),
        list.caches.length > 0,
      ),
    );
    bound.releaseInputs();
    targets.forEach((target, i) => {
      if (!target || direct[i]) return;
      const result = present(results[i]);
      verdicts.push(
        gpu.guard(() => {
          gpu.copy(result, target, byteLength(present(outputs[i])));
        }),
      );
      result.release();
      results[i] = target;
    });
    // Waiting for this would cost a round trip. Whoever reads a result waits for it instead.
    let valid = allSound(verdicts);
    if (checks.length > 0) {
      const made = outputs.map((type, i) => ({ type, lease: results[i] }));
      const report = checks.at(-1)?.isReport ? results.pop() : undefined;
      if (report) report.valid = valid;
      valid = allSound([valid, enforceOnGpu(checks, [...inputs, ...made], gpu)]);
      report?.release();
    }
    for (const lease of results) lease.valid = valid;
    return results.map((lease, i) => given[i] ?? Value.onGpu(present(outputs[i]), gpu, lease));
  }
}
