cmake_minimum_required(VERSION 3.28)
project(Weft VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}")

add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)

include(cmake/layers.cmake)

# A layer sees the headers of the layers named here, and no others.
weft_layer(base)
weft_layer(text base)
weft_layer(graph base)
weft_layer(reference graph)
weft_layer(program reference)
weft_layer(import program)
weft_layer(passes reference)
weft_layer(kernels graph)
weft_layer(emit kernels)
weft_layer(lower emit passes)
weft_layer(runtime program lower)

# {fmt} and FlatBuffers are used from their headers. Only their own folders are exposed, since the environment's
# other headers are not for WebAssembly.
weft_expose(flatbuffers "${WEFT_ENV}/include/flatbuffers" flatbuffers_root)
target_include_directories(weft_program SYSTEM PUBLIC "${flatbuffers_root}")
find_path(FMT_INCLUDE_DIR fmt/base.h PATHS "${WEFT_ENV}/include" NO_CMAKE_FIND_ROOT_PATH REQUIRED)
weft_expose(fmt "${FMT_INCLUDE_DIR}/fmt" fmt_root)
target_include_directories(weft_base SYSTEM PUBLIC "${fmt_root}")
target_include_directories(weft_base PUBLIC include)
target_compile_definitions(weft_base PUBLIC FMT_USE_LOCALE=0 FMT_OPTIMIZE_SIZE=2)

# What clang-tidy needs built.
get_property(generated GLOBAL PROPERTY weft_generated)
add_custom_target(weft_schemas DEPENDS ${generated})

if(EMSCRIPTEN)
  # The second loads .weft files alone.
  foreach(module weft weft-runtime)
    add_executable(${module} src/wasm/exports.cpp src/wasm/session.cpp)
    target_link_libraries(${module} PRIVATE weft_runtime weft_text)
    set_target_properties(${module} PROPERTIES SUFFIX ".wasm")
    target_link_options(${module} PRIVATE --no-entry -sSTANDALONE_WASM -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
                        -sSTACK_SIZE=1MB -sINITIAL_HEAP=4MB -sFILESYSTEM=0 -O1)
    # Above -O1, Emscripten passes flags that its own package's Binaryen is too old for, so Binaryen is run here.
    add_custom_command(TARGET ${module} POST_BUILD
      COMMAND "${WEFT_ENV}/bin/wasm-opt" -Os --strip-debug --strip-producers --enable-exception-handling --enable-simd
              --enable-bulk-memory --enable-sign-ext --enable-nontrapping-float-to-int --enable-mutable-globals
              --enable-reference-types --enable-multivalue ${module}.wasm -o ${module}.wasm)
  endforeach()
  target_link_libraries(weft PRIVATE weft_import)
  target_compile_definitions(weft PRIVATE WEFT_HAS_IMPORTERS=1)
  # Weights are prepared by the evaluator's loops. Everything else is built for size.
  target_compile_options(weft_reference PRIVATE -O2)
  set_source_files_properties(src/base/dtype.cpp PROPERTIES COMPILE_OPTIONS -O2)
  return()
endif()

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CLI11 REQUIRED)
find_library(WGPU_LIBRARY wgpu_native REQUIRED)

weft_layer(device runtime)
target_link_libraries(weft_device PUBLIC "${WGPU_LIBRARY}" Threads::Threads)
weft_layer(api device import)
add_library(Weft::weft ALIAS weft_api)
weft_layer(cli api text)
target_link_libraries(weft_cli PRIVATE ZLIB::ZLIB)

add_executable(weft src/cli/main.cpp)
target_link_libraries(weft PRIVATE weft_cli CLI11::CLI11)
target_compile_definitions(weft PRIVATE WEFT_VERSION="${PROJECT_VERSION}")

add_executable(weft_tune bench/tune.cpp)
target_link_libraries(weft_tune PRIVATE weft_api)

add_subdirectory(tests)
