# What find_package(vkbuf) reads. The prefix is found from this file's place, so the tree may be moved.

if(NOT TARGET vkbuf::vkbuf)
  include("${CMAKE_CURRENT_LIST_DIR}/vkbufTargets.cmake")
  get_filename_component(_vkbuf_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  _vkbuf_add_targets("${_vkbuf_prefix}" "${_vkbuf_prefix}/include")
  unset(_vkbuf_prefix)
endif()
