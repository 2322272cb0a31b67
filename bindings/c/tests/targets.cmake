# The choice of Rust's target, under the variables that CMake sets on other systems.
# Usage: cmake -P targets.cmake

cmake_minimum_required(VERSION 3.21)

# Each case runs in a cmake of its own, since a refusal ends it.
if(DEFINED HOST)
  foreach(assignment IN LISTS VARIABLES)
    string(REGEX MATCH "([^=]+)=(.*)" assignment "${assignment}")
    string(REPLACE "," ";" ${CMAKE_MATCH_1} "${CMAKE_MATCH_2}")
  endforeach()
  include("${CMAKE_CURRENT_LIST_DIR}/../package/target.cmake")
  _vkbuf_choose_target(target "${HOST}")
  message("chose '${target}'")
  return()
endif()

# The further arguments are VARIABLE=VALUE, with commas in a list.
function(expect pattern host)
  execute_process(COMMAND "${CMAKE_COMMAND}" "-DHOST=${host}" "-DVARIABLES=${ARGN}"
    -P "${CMAKE_CURRENT_LIST_FILE}" OUTPUT_QUIET ERROR_VARIABLE said)
  string(REGEX REPLACE "[ \n]+" " " said "${said}")
  if(NOT said MATCHES "${pattern}")
    message(SEND_ERROR "On ${host} with ${ARGN}: \"${said}\" does not match \"${pattern}\".")
  endif()
endfunction()

set(linux x86_64-unknown-linux-gnu)
set(narrow CMAKE_SIZEOF_VOID_P=4)
expect("chose ''" ${linux} CMAKE_SIZEOF_VOID_P=8)
expect("chose 'i686-unknown-linux-gnu'" ${linux} ${narrow})
expect("chose 'i686-unknown-linux-gnu'" ${linux} CMAKE_SIZEOF_VOID_P=8 CMAKE_CXX_SIZEOF_DATA_PTR=4)
expect("chose ''" i686-unknown-linux-gnu ${narrow})
expect("chose '${linux}'" i686-unknown-linux-gnu CMAKE_SIZEOF_VOID_P=8)
expect("Error.*-m32.*Set VKBUF_CARGO_TARGET" aarch64-unknown-linux-gnu ${narrow})
expect("Error.*-m32.*VKBUF_CARGO_TARGET is ${linux}" ${linux} ${narrow} VKBUF_CARGO_TARGET=${linux})
expect("Error.*CMAKE_SYSTEM_NAME.*Set VKBUF_CARGO_TARGET" ${linux} CMAKE_CROSSCOMPILING=ON)
expect("chose 'armv7-linux-androideabi'" ${linux} ${narrow} CMAKE_CROSSCOMPILING=ON
  VKBUF_CARGO_TARGET=armv7-linux-androideabi)

set(windows x86_64-pc-windows-msvc)
set(msvc WIN32=ON MSVC=ON CMAKE_C_COMPILER_ARCHITECTURE_ID)
expect("chose ''" ${windows} ${msvc}=x64)
expect("chose 'i686-pc-windows-msvc'" ${windows} ${narrow} ${msvc}=X86)
expect("chose 'aarch64-pc-windows-msvc'" ${windows} ${msvc}=ARM64)
expect("Error.*-A.*Set VKBUF_CARGO_TARGET" ${windows} ${narrow} ${msvc}=ARMV7)
expect("chose 'thumbv7a-pc-windows-msvc'" ${windows} ${narrow} ${msvc}=ARMV7
  VKBUF_CARGO_TARGET=thumbv7a-pc-windows-msvc)
expect("chose '${windows}'" x86_64-pc-windows-gnu ${msvc}=x64)
expect("chose 'x86_64-pc-windows-gnu'" ${windows} WIN32=ON MINGW=ON)
expect("chose 'i686-pc-windows-gnu'" ${windows} ${narrow} WIN32=ON MINGW=ON)

set(mac aarch64-apple-darwin)
set(apple APPLE=ON CMAKE_OSX_ARCHITECTURES)
expect("chose ''" ${mac} ${apple}=)
expect("chose ''" ${mac} ${apple}=arm64)
expect("chose 'x86_64-apple-darwin'" ${mac} ${apple}=x86_64)
expect("chose '${mac}'" x86_64-apple-darwin ${apple}=arm64)
expect("Error.*CMAKE_OSX_ARCHITECTURES.*one architecture" ${mac} ${apple}=arm64,x86_64)
