// A tiny language model with seeded weights, in each form that the page takes.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { compile } from '../../dist/index.js';
import { loadLanguageModel } from '../../dist/llm.js';
import { folder, python, root } from './site.ts';

python(`
import sys
sys.path.append(${JSON.stringify(join(root, 'tests/models'))})
from language_cases import *
from gguf_files import convert
from safetensors.numpy import load_file, save_file
settings = config("llama", max_position_embeddings=1 << 20)
file = write_folder(Path("llama"), settings) / "model.safetensors"
# No special token is ever the likeliest, so an answer goes on until it is stopped or cut.
tensors = load_file(file)
tensors["lm_head.weight"][:3] = 0
save_file(tensors, file, {"format": "pt"})
convert(file.parent, Path("llama.gguf"), splitting="gpt-2", tensors_a_file=12)`);
export const llama = join(folder, 'llama');
writeFileSync(join(folder, 'llama.weft'), await (await compile(`${llama}/`)).bytes());

/** What the package answers in Node, with no page. The texts are the user's and the model's in turn. */
export async function answerTo(texts: string[], max_tokens: number, system?: string) {
  using llm = await loadLanguageModel(llama, { device: 'cpu' });
  const messages = texts.map((content, i) => ({ role: i % 2 ? 'assistant' : 'user', content }));
  if (system) messages.unshift({ role: 'system', content: system });
  const { choices } = await llm.chat.completions.create({ messages, temperature: 0, max_tokens });
  return choices[0].message.content;
}
