// A chat that shows each word as it is generated. Nothing here names Weft: vite.config.js puts it underneath.
import { pipeline, TextStreamer } from '@huggingface/transformers';

const MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';

const log = document.querySelector('[role=log]');
const status = document.querySelector('[role=status]');
const form = document.querySelector('form');
const controls = form.querySelector('fieldset');
const input = form.querySelector('input');
let messages = [];

function addParagraph(className, textContent) {
  return log.appendChild(Object.assign(document.createElement('p'), { className, textContent }));
}

async function answer(generator, content) {
  addParagraph('user', content);
  const reply = addParagraph('assistant', '');
  const streamer = new TextStreamer(generator.tokenizer, {
    skip_prompt: true,
    callback_function: (text) => reply.append(text),
  });
  const options = { max_new_tokens: 128, do_sample: false, streamer };
  const [{ generated_text }] = await generator([...messages, { role: 'user', content }], options);
  messages = generated_text;
}

function showProgress({ status: stage, progress }) {
  if (stage === 'progress_total') status.textContent = `Loading the model… ${Math.round(progress)}%`;
}

function showReady(message = 'Ready.') {
  status.textContent = message;
  controls.disabled = false;
  input.focus();
}

function start(generator) {
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    const content = input.value;
    form.reset();
    controls.disabled = true;
    status.textContent = 'Writing…';
    answer(generator, content).then(showReady, (error) => showReady(`The model could not answer: ${error.message}`));
  });
  showReady();
}

pipeline('text-generation', MODEL, { device: 'webgpu', dtype: 'q4', progress_callback: showProgress }).then(
  start,
  (error) => (status.textContent = `The model could not be loaded: ${error.message}`),
);
