# Builds the C library with cargo, defines its targets for add_subdirectory and FetchContent, and
# installs it for find_package. See docs/c.md.

cmake_minimum_required(VERSION 3.21)
file(STRINGS Cargo.toml VERSION REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" VERSION "${VERSION}")
project(vkbuf VERSION ${VERSION} LANGUAGES C)

find_program(VKBUF_CARGO cargo PATHS "$ENV{CARGO_HOME}" "$ENV{HOME}/.cargo" "$ENV{USERPROFILE}/.cargo"
  PATH_SUFFIXES bin NO_CMAKE_FIND_ROOT_PATH DOC "The cargo that builds vkbuf")
set(VKBUF_CARGO_PROFILE release CACHE STRING "Cargo's profile, whatever the build type")
set(VKBUF_CARGO_TARGET "$ENV{CARGO_BUILD_TARGET}" CACHE STRING "Rust's target; empty to follow the compiler")
set(VKBUF_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
option(VKBUF_INSTALL "Install vkbuf, also when it is part of another project" ON)

if(NOT VKBUF_CARGO)
  message(FATAL_ERROR "vkbuf is built with Rust: install it, or set VKBUF_CARGO to cargo's path.")
endif()
set(package "${PROJECT_SOURCE_DIR}/bindings/c/package")
set(include "${PROJECT_SOURCE_DIR}/bindings/c/include")
set(stage "${PROJECT_BINARY_DIR}/stage")
include("${package}/vkbufTargets.cmake")
_vkbuf_describe_platform()

include("${package}/target.cmake")
execute_process(COMMAND "${VKBUF_CARGO}" --version --verbose OUTPUT_VARIABLE about_cargo
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE ".*host: ([^ \r\n]+).*" "\\1" host "${about_cargo}")
_vkbuf_choose_target(target "${host}")
set(target_option "")
if(target)
  set(target_option --target "${target}")
endif()
string(REGEX REPLACE "^dev$" debug profile_folder "${VKBUF_CARGO_PROFILE}")
set(import "")
if(vkbuf_import)
  set(import "${stage}/${vkbuf_import}")
endif()
set(seal OFF)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" AND CMAKE_HOST_UNIX AND CMAKE_LINKER AND CMAKE_OBJCOPY)
  set(seal ON)
endif()

# It runs in every build, since only cargo knows what is out of date.
add_custom_target(vkbuf_cargo ALL
  COMMAND "${VKBUF_CARGO}" build --locked --package vkbuf-c --config "${package}/cargo.toml"
    --profile "${VKBUF_CARGO_PROFILE}" --target-dir "${VKBUF_CARGO_TARGET_DIR}" ${target_option}
  COMMAND "${CMAKE_COMMAND}" -E env "LD=${CMAKE_LINKER}" "OBJCOPY=${CMAKE_OBJCOPY}" "AR=${CMAKE_AR}"
    "${CMAKE_COMMAND}" "-DBUILT=${VKBUF_CARGO_TARGET_DIR}/${target}/${profile_folder}"
    "-DSHARED=${stage}/${vkbuf_shared}" "-DSTATIC=${stage}/${vkbuf_static}" "-DIMPORT=${import}"
    -DSEAL=${seal} -P "${package}/stage.cmake"
  BYPRODUCTS "${stage}/${vkbuf_shared}" "${stage}/${vkbuf_static}" ${import}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Building vkbuf with cargo"
  USES_TERMINAL VERBATIM)

_vkbuf_add_targets("${stage}" "${stage}" "${include}" GLOBAL)
foreach(name vkbuf shared static)
  add_dependencies(vkbuf::${name} vkbuf_cargo)
endforeach()

if(VKBUF_INSTALL)
  include("${package}/install.cmake")
endif()
