// Calls of the loaded program, and what came of the last ones.
import { signal } from '@preact/signals';
import type { Remote } from 'comlink';
import type { Plan, Verdict } from 'weft';
import { Stopped } from '../engine.js';
import { messageOf } from '../format.js';
import type { ArgumentFault, CallRequest, CallResult, Reply } from '../protocol.js';
import type { Api } from '../worker/main.js';
import { captureAttachments, inUse, usesCamera } from './attachments.js';
import { argumentsText, functionName, iterations, normalisation } from './form.js';
import { ready } from './program.js';

export interface Result extends CallResult {
  /** The first picture among the arguments. */
  picture: ImageBitmap | undefined;
}

export const busy = signal<'calling' | 'inspecting' | 'verifying' | undefined>(undefined);
/** Whether a call with the camera goes on, frame after frame. */
export const live = signal(false);
export const result = signal<Result | undefined>(undefined);
export const plan = signal<Plan | undefined>(undefined);
export const verdict = signal<Verdict | undefined>(undefined);
export const argumentFault = signal<ArgumentFault | undefined>(undefined);
export const callFault = signal<string | undefined>(undefined);

// Results belong to one function of one loaded program.
for (const owner of [ready, functionName])
  owner.subscribe(() => {
    result.value = plan.value = verdict.value = argumentFault.value = callFault.value = undefined;
  });

/** Sends the form to the worker. Gives nothing if that failed, and then the page says why. */
async function send<T>(
  work: (api: Remote<Api>, request: CallRequest) => Promise<Reply<T>>,
): Promise<{ value: T; request: CallRequest } | undefined> {
  const usesPicture = inUse.value.some(([, each]) => !(each instanceof Blob));
  const [program, scaling] = [ready.value, usesPicture ? normalisation.value : { mean: [0], std: [1] }];
  if (!program || !scaling) return undefined;
  argumentFault.value = callFault.value = undefined;
  try {
    const form = { function: functionName.value, text: argumentsText.value, normalisation: scaling };
    const request = { ...form, attachments: await captureAttachments() };
    const reply = await program.engine.run((api) => work(api, request));
    if (form.function !== functionName.value) return undefined;
    if ('value' in reply) return { value: reply.value, request };
    argumentFault.value = reply.fault;
  } catch (error) {
    if (!(error instanceof Stopped)) callFault.value = messageOf(error);
  }
  return undefined;
}

/** Does nothing while other work goes on. */
async function alone(activity: NonNullable<typeof busy.value>, work: () => Promise<void>): Promise<void> {
  if (busy.value) return;
  busy.value = activity;
  await work().finally(() => (busy.value = undefined));
}

export const call = (): Promise<void> =>
  alone('calling', async () => {
    do {
      const count = iterations.value;
      if (count === undefined) return;
      const reply = await send((api, request) => api.call(request, count));
      const picture = [...(reply?.request.attachments.values() ?? [])].find((each) => each instanceof ImageBitmap);
      result.value = reply && { ...reply.value, picture };
    } while (result.value && live.value && usesCamera.value);
  });

export const inspect = (): Promise<void> =>
  alone('inspecting', async () => {
    plan.value = (await send((api, request) => api.inspect(request)))?.value;
  });

export const verify = (): Promise<void> =>
  alone('verifying', async () => {
    const source = ready.value?.source;
    verdict.value = source && (await send((api, request) => api.verifyProgram(source, request)))?.value;
  });
