# From version 22, clang-tidy skips system headers, which halves its time. Emscripten holds the main environment to 21.
name: weft-tidy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22
  - clang-22
