name: weft
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compilers and build tools. Emscripten brings the clang that also builds the native code.
  - emscripten=4.0.9
  - clang-tools=21
  - compiler-rt=21
  - cmake
  - ninja
  - ccache
  - nodejs=24
  - python=3.12
  # Native WebGPU, and a software Vulkan driver for machines without a GPU.
  - wgpu-native=27.0.4
  - webgpu-headers
  - libvulkan-loader
  - mesa-lavapipe
  # C++ libraries.
  - fmt
  - cli11
  - gtest
  - zlib
  # Tests and linters.
  - onnx=1.21
  - onnxruntime
  - pytest
  - pillow
  - huggingface_hub
  - ruff
  - mypy
