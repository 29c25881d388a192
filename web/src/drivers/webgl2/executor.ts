// Replays command lists on WebGL2. Each dispatch is one draw, on its last texture.
import { present } from '../../base/errors.js';
import type { Binding, Executable, CommandList, Executor, Resources, Unused } from '../commands.js';
import { missingShaders, missingWeights, uploadWeights } from '../uploads.js';
import type { Context } from './context.js';
import { compilePrograms, type Program } from './programs.js';
import type { Texture } from './texture.js';

interface Draw {
  program: Program;
  reads: Binding[];
  target: Binding;
  sizes: Int32Array | undefined;
  part: number;
}

/** The GPU starts on the first draws while the page issues the next. */
const DRAWS_PER_FLUSH = 24;
/** A flush costs as much as a few draws, so fewer than this wait for the next one, or for a read. */
const LEAST_FLUSHED = 4;

/** Lists share the arenas that have one format and width, and are the same in number among those. */
function arenaNames({ arenas }: CommandList): string[] {
  const seen = new Map<string, number>();
  return arenas.map(({ texels }) => {
    const kind = `${present(texels).format} ${String(present(texels).width)}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return `${kind} ${String(seen.get(kind))}`;
  });
}

export class WebGlExecutor implements Executor<Texture> {
  drops = 0;
  readonly #gpu: Context;
  readonly #resources: Resources;
  readonly #programs = new Map<number, Program>();
  readonly #weights = new Map<number, Texture>();
  protected readonly arenas = new Map<string, Texture>();

  constructor(gpu: Context, resources: Resources) {
    this.#gpu = gpu;
    this.#resources = resources;
  }

  async prepare(list: CommandList): Promise<Executable<Texture>> {
    const gpu = this.#gpu;
    gpu.checkLoss();
    const names = arenaNames(list);
    const weights = new Map<number, Texture>();
    const arenas = new Map<string, Texture>();
    // Every compile starts first, and goes on while the weights are prepared.
    const compiled = this.compile(list);
    try {
      await uploadWeights(
        gpu,
        missingWeights(list, this.#weights),
        this.#resources,
        ({ index, texels }, bytes, offset) => {
          if (offset === 0) weights.set(index, gpu.createTexture(present(texels)));
          weights.get(index)?.write(bytes, offset);
        },
      );
      const outgrown = names
        .map((name, i) => ({ name, texels: present(list.arenas[i]?.texels) }))
        .filter(({ name, texels }) => (this.arenas.get(name)?.texels.height ?? 0) < texels.height);
      if (outgrown.length > 0)
        await gpu.guard(() => {
          for (const { name, texels } of outgrown) arenas.set(name, gpu.createTexture(texels));
        });
      await compiled;
    } catch (error) {
      for (const texture of [...weights.values(), ...arenas.values()]) texture.destroy();
      await compiled.catch(() => undefined);
      throw error;
    }
    for (const [index, texture] of weights) this.#weights.set(index, texture);
    for (const [name, texture] of arenas) {
      this.arenas.get(name)?.destroy();
      this.arenas.set(name, texture);
    }
    return this.#executableOf(list, names);
  }

  compile(list: CommandList): Promise<unknown> {
    return this.#compile(missingShaders(list, this.#programs));
  }

  drop({ shaders, weights }: Unused): void {
    this.drops++;
    for (const id of shaders) {
      this.#gpu.gl.deleteProgram(this.#programs.get(id)?.handle ?? null);
      this.#programs.delete(id);
    }
    for (const id of weights) {
      this.#weights.get(id)?.destroy();
      this.#weights.delete(id);
    }
  }

  dispose(): void {
    this.drop({ shaders: [...this.#programs.keys()], weights: [...this.#weights.keys()] });
    for (const texture of this.arenas.values()) texture.destroy();
    this.arenas.clear();
  }

  #compile(ids: number[]): Promise<void> {
    const sources = ids.map((id) => this.#resources.shader(id));
    const done = compilePrograms(this.#gpu, sources).then((programs) => {
      ids.forEach((id, i) => this.#programs.set(id, present(programs[i])));
    });
    done.catch(() => undefined);
    return done;
  }

  #executableOf(list: CommandList, arenas: string[]): Executable<Texture> {
    const draws = list.dispatches.map(({ shader, bindings }, i): Draw => {
      const textures = bindings.filter(({ texels }) => texels);
      const uniforms = bindings.find(({ space }) => space === 'uniforms');
      return {
        program: present(this.#programs.get(shader)),
        reads: textures.slice(0, -1),
        target: present(textures.at(-1)),
        sizes: uniforms && new Int32Array(list.uniforms.buffer, uniforms.offset, uniforms.size / 4),
        part: list.parts[i] ?? 0,
      };
    });
    return {
      submit: (inputs, outputs, chosen) => {
        this.#draw(chosen?.map((i) => present(draws[i])) ?? draws, ({ space, index }) => {
          if (space === 'weight') return present(this.#weights.get(index));
          if (space === 'arena') return present(this.arenas.get(present(arenas[index])));
          return present((space === 'input' ? inputs : outputs)[index]);
        });
      },
      release: () => undefined,
    };
  }

  #draw(draws: Draw[], textureOf: (binding: Binding) => Texture): void {
    const { gl, faults, backlog } = this.#gpu;
    backlog.add();
    draws.forEach(({ program, reads, target, sizes, part }, i) => {
      const { width, height } = present(target.texels);
      // A driver may finish a shader only at its first draw, and one that has failed there may fail again.
      if (program.drawnAfter !== faults) this.#gpu.noteRisk();
      program.drawnAfter = faults;
      gl.useProgram(program.handle);
      if (sizes) gl.uniform4iv(program.sizes, sizes);
      reads.forEach((binding, unit) => {
        gl.activeTexture(gl.TEXTURE0 + unit);
        gl.bindTexture(gl.TEXTURE_2D, textureOf(binding).handle);
      });
      textureOf(target).attach(gl.DRAW_FRAMEBUFFER);
      const rows = part > 0 ? part : height;
      for (let row = 0; row < height; row += rows) {
        if (part) gl.flush();
        gl.viewport(0, row, width, Math.min(rows, height - row));
        gl.drawArrays(gl.TRIANGLES, 0, 3);
      }
      if ((i + 1) % DRAWS_PER_FLUSH === 0) gl.flush();
    });
    if (draws.length % DRAWS_PER_FLUSH >= LEAST_FLUSHED) gl.flush();
  }
}
