# A user's project that builds vkbuf from its source, which is at VKBUF_SOURCE, and is installed.

cmake_minimum_required(VERSION 3.21)
project(user CXX)
include(GNUInstallDirs)

add_compile_options(${OPTIONS})
add_subdirectory("${VKBUF_SOURCE}" vkbuf ${EXCLUDE})

# This project has no Vulkan::Headers, so vkbuf must bring its own.
find_library(LOADER vulkan REQUIRED)
add_executable(engine ../../examples/engine.cpp)
target_compile_features(engine PRIVATE cxx_std_17)
target_link_libraries(engine PRIVATE vkbuf::vkbuf ${LOADER})

set_target_properties(engine PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
install(TARGETS engine)
