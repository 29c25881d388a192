export default {
  resolve: { alias: { 'onnxruntime-web/webgpu': 'weft/ort', 'onnxruntime-common': 'weft/ort' } },
};
