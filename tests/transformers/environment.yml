# What the scripts beside this file need to export models with Optimum. The build and the tests do not use it.
name: weft-optimum
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.8
  - onnx
  - onnxruntime
  - pillow
  - pip
  - pip:
      - onnx-ir
      - optimum-onnx==0.1.0
      - transformers==4.57.*
