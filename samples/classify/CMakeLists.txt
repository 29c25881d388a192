cmake_minimum_required(VERSION 3.20)
project(Classify LANGUAGES CXX)

find_package(Weft 0.1 REQUIRED)
add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE Weft::weft)
