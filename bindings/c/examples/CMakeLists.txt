cmake_minimum_required(VERSION 3.21)
project(vkbuf_examples C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)

find_package(Vulkan REQUIRED)
find_package(vkbuf 0.1 REQUIRED)

add_executable(roundtrip roundtrip.c)
target_link_libraries(roundtrip PRIVATE vkbuf::static)

add_executable(engine engine.cpp)
target_link_libraries(engine PRIVATE vkbuf::vkbuf Vulkan::Vulkan)
