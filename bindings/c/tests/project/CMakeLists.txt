# A user's project that builds vkbuf from its source, which is at VKBUF_SOURCE.

cmake_minimum_required(VERSION 3.21)
project(user CXX)

if(FETCH)
  include(FetchContent)
  FetchContent_Declare(vkbuf SOURCE_DIR "${VKBUF_SOURCE}")
  FetchContent_MakeAvailable(vkbuf)
  set(library vkbuf::vkbuf)
else()
  add_subdirectory("${VKBUF_SOURCE}" vkbuf EXCLUDE_FROM_ALL)
  set(library vkbuf::static)
endif()

# This project has no Vulkan::Headers, so vkbuf must bring its own.
find_library(LOADER vulkan REQUIRED)
add_executable(engine ../../examples/engine.cpp)
target_compile_features(engine PRIVATE cxx_std_17)
target_link_libraries(engine PRIVATE ${library} ${LOADER})
