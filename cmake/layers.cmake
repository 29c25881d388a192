# Makes a folder includable as <name>/... without its siblings, through a link in a folder of its own.
function(weft_expose name folder root_variable)
  set(root "${CMAKE_BINARY_DIR}/include/${name}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${folder}" "${root}/${name}" SYMBOLIC)
  set(${root_variable} "${root}" PARENT_SCOPE)
endfunction()

# weft_layer(name dependency...) builds src/<name> as the library weft_<name>. An include that goes
# against the layers does not compile.
function(weft_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(weft_${name} STATIC ${sources})
  weft_expose(${name} "${PROJECT_SOURCE_DIR}/src/${name}" root)
  target_include_directories(weft_${name} PUBLIC "${root}")
  # A schema NAME.fbs becomes NAME_generated.h.
  file(GLOB_RECURSE schemas CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${name}/*.fbs")
  set(generated "${CMAKE_BINARY_DIR}/generated/${name}")
  foreach(schema IN LISTS schemas)
    cmake_path(GET schema STEM stem)
    add_custom_command(OUTPUT "${generated}/${stem}_generated.h" DEPENDS "${schema}"
      COMMAND "${WEFT_ENV}/bin/flatc" --cpp --cpp-std c++17 --no-warnings -o "${generated}" "${schema}")
    target_sources(weft_${name} PRIVATE "${generated}/${stem}_generated.h")
    set_property(GLOBAL APPEND PROPERTY weft_generated "${generated}/${stem}_generated.h")
  endforeach()
  target_include_directories(weft_${name} SYSTEM PRIVATE "${generated}")
  list(TRANSFORM ARGN PREPEND weft_)
  target_link_libraries(weft_${name} PUBLIC ${ARGN})
endfunction()
