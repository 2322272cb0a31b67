# What find_package(vkbuf) reads. Each folder is found from this file's place, so the tree may be moved.

if(NOT TARGET vkbuf::vkbuf)
  include("${CMAKE_CURRENT_LIST_DIR}/vkbufTargets.cmake")
  get_filename_component(_vkbuf_lib "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
  get_filename_component(_vkbuf_bin "${_vkbuf_lib}/@LIB_TO_BIN@" ABSOLUTE)
  get_filename_component(_vkbuf_include "${_vkbuf_lib}/@LIB_TO_INCLUDE@" ABSOLUTE)
  _vkbuf_add_targets("${_vkbuf_lib}" "${_vkbuf_bin}" "${_vkbuf_include}")
  unset(_vkbuf_lib)
  unset(_vkbuf_bin)
  unset(_vkbuf_include)
endif()
