# Defines vkbuf::vkbuf, the shared library, and vkbuf::static.

if(TARGET vkbuf::vkbuf)
  return()
endif()

# vkbuf.h needs Vulkan's headers. An engine's own copy comes first.
if(NOT TARGET Vulkan::Headers)
  include(CMakeFindDependencyMacro)
  find_dependency(Vulkan)
endif()

get_filename_component(_vkbuf_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(vkbuf::vkbuf SHARED IMPORTED)
set_target_properties(vkbuf::vkbuf PROPERTIES
  IMPORTED_LOCATION "${_vkbuf_prefix}/lib/libvkbuf.so.0"
  IMPORTED_SONAME libvkbuf.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${_vkbuf_prefix}/include"
  INTERFACE_LINK_LIBRARIES Vulkan::Headers)

add_library(vkbuf::static STATIC IMPORTED)
set_target_properties(vkbuf::static PROPERTIES
  IMPORTED_LOCATION "${_vkbuf_prefix}/lib/libvkbuf.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_vkbuf_prefix}/include"
  INTERFACE_LINK_LIBRARIES "Vulkan::Headers;pthread;dl;m")

unset(_vkbuf_prefix)
