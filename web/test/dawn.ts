// Dawn is Chromium's WebGPU. In Node it can take Mesa's software adapter, which has f16 and subgroup matrices.
import { globSync } from 'node:fs';
import { join } from 'node:path';
import { create } from 'webgpu';

[process.env.VK_DRIVER_FILES] = globSync(join(process.execPath, '../../share/vulkan/icd.d/lvp_icd*.json'));
const gpu = create(['enable-dawn-features=allow_unsafe_apis']);

export const requestAdapter = () => gpu.requestAdapter();
