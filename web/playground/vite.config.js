import { defineConfig } from 'vite';

export default defineConfig({
  base: './',
  // A missing model must be a 404, and not the page again.
  appType: 'mpa',
  build: { outDir: '../../build/playground', emptyOutDir: true, target: 'es2022' },
  worker: { format: 'es' },
  preview: {
    host: '127.0.0.1',
    // An isolated page has a finer clock.
    headers: { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' },
  },
});
