# Defines vkbuf::shared, vkbuf::static, and vkbuf::vkbuf for whichever BUILD_SHARED_LIBS asks for. It
# serves an installed tree, and one that is being built.

# Sets the libraries' file names, and the system libraries that the static one needs.
macro(_vkbuf_describe_platform)
  set(vkbuf_static libvkbuf.a)
  set(vkbuf_import "")
  if(WIN32)
    # An import library holds the name that cargo gave its DLL.
    set(vkbuf_shared vkbuf_c.dll)
    set(vkbuf_system kernel32 ntdll userenv ws2_32 dbghelp advapi32 bcrypt)
    if(MSVC OR CMAKE_C_SIMULATE_ID STREQUAL "MSVC" OR CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC")
      set(vkbuf_static vkbuf.lib)
      set(vkbuf_import vkbuf.dll.lib)
    else()
      set(vkbuf_import libvkbuf.dll.a)
    endif()
  elseif(APPLE)
    set(vkbuf_shared libvkbuf.1.dylib)
    set(vkbuf_system "")
  elseif(ANDROID)
    set(vkbuf_shared libvkbuf.so)
    set(vkbuf_system dl log m)
  else()
    set(vkbuf_shared libvkbuf.so.1)
    set(vkbuf_system pthread ${CMAKE_DL_LIBS} m)
  endif()
endmacro()

# The first three arguments are folders; `bin` holds the DLL. Others, such as GLOBAL, go to add_library.
function(_vkbuf_add_targets lib bin include)
  # An engine's own copy of the headers comes first. The loader is not needed, as with volk.
  if(NOT TARGET Vulkan::Headers)
    find_package(Vulkan QUIET)
  endif()
  set(headers "")
  if(TARGET Vulkan::Headers)
    set(headers Vulkan::Headers)
  elseif(Vulkan_INCLUDE_DIR)
    list(APPEND include "${Vulkan_INCLUDE_DIR}")
  endif()

  _vkbuf_describe_platform()
  set(shared_targets vkbuf::shared)
  set(static_targets vkbuf::static)
  if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
    list(APPEND static_targets vkbuf::vkbuf)
  else()
    list(APPEND shared_targets vkbuf::vkbuf)
  endif()

  foreach(target IN LISTS static_targets)
    add_library(${target} STATIC IMPORTED ${ARGN})
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${lib}/${vkbuf_static}")
    target_link_libraries(${target} INTERFACE ${headers} ${vkbuf_system})
  endforeach()

  set(soname "${vkbuf_shared}")
  if(APPLE)
    set(soname "@rpath/${soname}")
  endif()
  foreach(target IN LISTS shared_targets)
    add_library(${target} SHARED IMPORTED ${ARGN})
    if(WIN32)
      set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${bin}/${vkbuf_shared}" IMPORTED_IMPLIB "${lib}/${vkbuf_import}")
    else()
      set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${lib}/${vkbuf_shared}" IMPORTED_SONAME "${soname}")
    endif()
    target_link_libraries(${target} INTERFACE ${headers})
  endforeach()

  set_target_properties(${shared_targets} ${static_targets} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${include}")
endfunction()
