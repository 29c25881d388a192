// Starts the Chromium that the tests drive.
import { existsSync, globSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const settings = JSON.parse(readFileSync(new URL('../../bench/chromium.json', import.meta.url), 'utf8'));
const executablePath =
  process.env.CHROMIUM ||
  settings.names
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
    .find(existsSync);
const hasGpu = existsSync('/dev/nvidiactl') || globSync('/dev/dri/renderD*').length > 0;
// Without a GPU, WebGPU can show a canvas only if the browser itself draws through software Vulkan.
export const canvasFlags = hasGpu
  ? []
  : ['--use-angle=swiftshader', '--use-vulkan=swiftshader', '--enable-features=Vulkan'];
const withWebGpu = [...settings.flags, ...(hasGpu ? settings.withGpu : settings.withoutGpu)];

export const launch = (...more: string[]) => chromium.launch({ executablePath, args: [...withWebGpu, ...more] });
