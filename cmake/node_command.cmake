# `npx weft`: the native command as WebAssembly, on Node's files. src/node stands in for the GPU and zlib.
file(GLOB sources CONFIGURE_DEPENDS src/api/*.cpp src/cli/*.cpp src/device/cpu/*.cpp src/node/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(api/runner|api/peaks|cli/deflate)\\.cpp$")
add_executable(weft-cli EXCLUDE_FROM_ALL ${sources})
foreach(layer api cli device)
  weft_expose(${layer} "${PROJECT_SOURCE_DIR}/src/${layer}" root)
  target_include_directories(weft-cli PRIVATE "${root}")
endforeach()
weft_expose(CLI "${WEFT_ENV}/include/CLI" cli11_root)
target_include_directories(weft-cli SYSTEM PRIVATE "${cli11_root}")
target_compile_definitions(weft-cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft-cli PRIVATE weft_cpu weft_import weft_simd weft_text)

set(library "${PROJECT_SOURCE_DIR}/src/node/library.js")
set_target_properties(weft-cli PROPERTIES SUFFIX ".cjs" RUNTIME_OUTPUT_DIRECTORY command LINK_DEPENDS "${library}")
target_link_options(weft-cli PRIVATE -O1 -sENVIRONMENT=node -sNODERAWFS -sEXIT_RUNTIME -sALLOW_MEMORY_GROWTH
                    -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=8MB "--js-library=${library}")
