name: weft
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compilers and build tools. Emscripten brings the clang that also builds the native code.
  - emscripten=4.0.9
  - clang-format=21
  - compiler-rt=21
  - cmake=4
  - ninja=1.13
  - ccache=4
  - nodejs=24
  - python=3.12
  # Native WebGPU, and a software Vulkan driver for machines without a GPU.
  - wgpu-native=27.0.4
  - webgpu-headers=0.0.0.2024.11.12.bac5208
  - libvulkan-loader=1.4
  - mesa-lavapipe=26.2
  # C++ libraries.
  - fmt=12.2
  - flatbuffers=25.12
  - libhwy=1.4
  - cli11=2.7
  - gtest=1.18
  - miniz=3.1
  - nlohmann_json=3.12
  # Tests and linters.
  - numpy=2.5
  - pytest=9
  - pytest-xdist=3
  - pillow=12
  - huggingface_hub=1
  - ruff=0.16
  - mypy=1.20
  # The other formats' own runtimes, which give the tests their expected values.
  - pip
  - pip:
      - ai-edge-litert==2.4.1
      - gguf==0.19.0
      - jax==0.12.1
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - safetensors==0.8.0
      - sentencepiece==0.2.3
      - tokenizers==0.23.3
