find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp kernels/*.cpp support/*.cpp)
add_executable(weft_tests ${sources})
target_include_directories(weft_tests PRIVATE .)
target_link_libraries(weft_tests PRIVATE weft_api weft_text GTest::gtest_main)
# These are mostly tables, which are slow to optimise and quick to run.
target_compile_options(weft_tests PRIVATE -O0)

add_executable(weft_calls models/calls.cpp)
target_link_libraries(weft_calls PRIVATE weft_cli)
