// The ways in which a program comes to the page: a link, a sample, an address or files.
import { signal } from '@preact/signals';
import type { Signature } from 'weft';
import type { ProgramSource } from '../protocol.js';
import { attachArray, attachPhoto, clearAttachments, readLabels } from './attachments.js';
import { catalogueRead, modelsPath, sampleAt, type Sample } from './catalogue.js';
import { wantedDevice } from './devices.js';
import { argumentsText, chooseFunction, functionName, iterationsText, pictureType, referTo } from './form.js';
import { changeLink, readLink, type Link } from './link.js';
import { load, signature, source, unload } from './program.js';

const MODEL_FILE = /\.(weft|onnx|tflite|mlir)$/i;

/** Says that a link named a function which its program lacks. */
export const functionNotice = signal<string | undefined>(undefined);

/** What the form is to hold once the program has loaded. A link without a program leaves it for the first file. */
let pending: Link | undefined;

async function fetchDemoFiles({ photo, labels }: Sample): Promise<void> {
  const owner = source.value;
  const fetchFile = async (name: string): Promise<Blob> => {
    const response = await fetch(modelsPath(name));
    if (response.ok) return response.blob();
    throw new Error(`${name} could not be fetched: the server answered ${String(response.status)}.`);
  };
  const [picture, names] = await Promise.all([photo && fetchFile(photo), labels && fetchFile(labels)]);
  if (source.value !== owner) return;
  await Promise.all([photo && picture && attachPhoto(photo, picture), names && readLabels(names)]);
}

async function fillForm(functions: readonly Signature[]): Promise<void> {
  if (!pending) return;
  const { function: wanted, arguments: text } = pending;
  pending = undefined;
  const named = (wanted: string | undefined): Signature | undefined => functions.find(({ name }) => name === wanted);
  const chosen = named(wanted) ?? named('main') ?? functions[0];
  const isLacking = wanted !== undefined && !named(wanted);
  if (isLacking) functionNotice.value = `This program has no function '${wanted}'.`;
  if (chosen) chooseFunction(chosen, isLacking ? undefined : text);
  await catalogueRead;
  const sample = sampleAt(source.value?.model);
  if (sample) await fetchDemoFiles(sample);
}

function setForm(form: Link): void {
  pending = form;
  clearAttachments();
  functionNotice.value = undefined;
  functionName.value = form.function ?? '';
  argumentsText.value = form.arguments ?? '';
}

function open(next: ProgramSource, form: Link): void {
  setForm(form);
  void load(next, fillForm);
}

function fileNameOf({ pathname, host }: URL): string {
  const last = pathname.split('/').at(-1) || host;
  try {
    return decodeURIComponent(last);
  } catch {
    return last;
  }
}

export function openAddress(address: string, form: Link = {}): void {
  const url = URL.canParse(address, location.href) ? new URL(address, location.href) : undefined;
  if (url && /^https?:$/.test(url.protocol)) open({ name: fileNameOf(url), model: url.href, others: [] }, form);
  else unload({ status: 'failed', message: `'${address}' is not an http or https address.` });
}

export function openSample({ program, function: name, arguments: text }: Sample): void {
  const link = { program, function: name, arguments: text };
  changeLink(link);
  if (program) openAddress(program, link);
}

/** Photos and .npy files become arguments of the loaded function. False if these are not such files. */
function attachFiles(files: File[]): boolean {
  const target = signature.value;
  const isPhoto = ({ type }: File): boolean => type.startsWith('image/');
  if (!target || !files.every((file) => isPhoto(file) || /\.npy$/i.test(file.name))) return false;
  files.forEach((file, i) => {
    const position = isPhoto(file) && files.length === 1 ? Math.max(target.inputs.findIndex(pictureType), 0) : i;
    const refer = (): void => {
      referTo(file.name, isPhoto(file), target, position);
    };
    void (isPhoto(file) ? attachPhoto(file.name, file, refer) : attachArray(file, refer));
  });
  return true;
}

export function openFiles(files: File[]): void {
  if (files.length === 0 || attachFiles(files)) return;
  const form = source.value ? {} : (pending ?? {});
  changeLink({ program: undefined });
  const [model, second] = files.length === 1 ? files : files.filter(({ name }) => MODEL_FILE.test(name));
  if (model && !second) open({ name: model.name, model, others: files.filter((file) => file !== model) }, form);
  else {
    const message = 'Choose one .weft, .onnx, .tflite or .mlir file, with any files that hold its weights.';
    unload({ status: 'failed', message });
  }
}

export function cancel(): void {
  unload();
  setForm({});
}

/** Loads the program again in a new worker, and leaves the form as it is. */
export function reopen(): void {
  if (source.value) void load(source.value, fillForm);
}

export function openLink(): void {
  const link = readLink();
  wantedDevice.value = link.device;
  iterationsText.value = link.iterations ?? '1';
  setForm(link);
  if (link.program) openAddress(link.program, link);
}
