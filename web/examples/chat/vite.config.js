export default {
  resolve: { alias: { 'onnxruntime-web/webgpu': 'weft/ort', 'onnxruntime-common': 'weft/ort' } },
  // Only because Weft is linked from the checkout here. A package that is installed needs nothing.
  server: { fs: { allow: ['.', '../../dist'] } },
};
