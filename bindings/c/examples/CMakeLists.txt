cmake_minimum_required(VERSION 3.16)
project(netc_examples C CXX)
find_package(netc 0.1 REQUIRED)

add_executable(norms norms.c)
target_link_libraries(norms netc::static)

add_executable(smooth smooth.cpp)
target_compile_features(smooth PRIVATE cxx_std_17)
target_link_libraries(smooth netc::netc)
