// What a user of transformers.js would write for each task. These functions run in a page, so they share nothing.

export async function embed({ model, texts, ...options }) {
  const extractor = await transformers.pipeline('feature-extraction', model, options);
  const { dims, data } = await extractor(texts, { pooling: 'mean', normalize: true });
  await extractor.dispose();
  return { dims, values: [...data] };
}

/** Without a photo's URL, it draws a pattern. */
export async function classify({ model, photo, ...options }) {
  const classifier = await transformers.pipeline('image-classification', model, options);
  const pixels = Uint8ClampedArray.from({ length: 40 * 48 * 3 }, (_, i) => (i * i) % 251);
  const best = await classifier(photo ?? new transformers.RawImage(pixels, 40, 48, 3), { top_k: 5 });
  await classifier.dispose();
  return { labels: best.map(({ label }) => label), scores: best.map(({ score }) => score) };
}

/** Greedy. */
export async function generate({ model, prompt, count, watched, ...options }) {
  const generator = await transformers.pipeline('text-generation', model, options);
  const tokens = [];
  const logits = watchLogits(generator, watched);
  const streamer = new transformers.TextStreamer(generator.tokenizer, {
    skip_prompt: true,
    callback_function: () => undefined,
    token_callback_function: ([token]) => tokens.push(Number(token)),
  });
  const [{ generated_text }] = await generator([{ role: 'user', content: prompt }], {
    max_new_tokens: count,
    do_sample: false,
    streamer,
  });
  await generator.dispose();
  return { tokens, text: generated_text.at(-1).content, logits: logits.flat() };
}

/** Without a recording's URL, it hears a rising tone. */
export async function transcribe({ model, recording, count, watched, ...options }) {
  const transcriber = await transformers.pipeline('automatic-speech-recognition', model, options);
  const tone = Float32Array.from({ length: 24000 }, (_, i) => Math.sin((i * i) / 30000));
  const logits = watchLogits(transcriber, watched);
  const { text } = await transcriber(recording ?? tone, { language: 'en', max_new_tokens: count });
  await transcriber.dispose();
  return { text, logits: logits.flat() };
}
