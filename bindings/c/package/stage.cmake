# Copies cargo's libraries to the names that they are installed under, if they have changed.
# Usage: cmake -DBUILT=FOLDER -DSHARED=FILE -DSTATIC=FILE [-DIMPORT=FILE] [-DSEAL=ON] -P stage.cmake

cmake_minimum_required(VERSION 3.21)

foreach(kind SHARED STATIC IMPORT)
  set(to "${${kind}}")
  if(NOT to)
    continue()
  endif()
  # Cargo's name has the crate's in it, and no version.
  get_filename_component(name "${to}" NAME)
  string(REGEX REPLACE "vkbuf(_c)?" vkbuf_c name "${name}")
  string(REGEX REPLACE "\\.[0-9]+" "" name "${name}")
  if(NOT "${BUILT}/${name}" IS_NEWER_THAN "${to}" AND EXISTS "${to}.from")
    # Another profile's library may be older, and must still replace this one.
    file(READ "${to}.from" before)
    if(before STREQUAL BUILT)
      continue()
    endif()
  endif()
  get_filename_component(folder "${to}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  # A running program keeps the old file.
  file(REMOVE "${to}")
  if(kind STREQUAL "STATIC" AND SEAL)
    execute_process(COMMAND sh "${CMAKE_CURRENT_LIST_DIR}/seal" "${BUILT}/${name}" "${to}"
      COMMAND_ERROR_IS_FATAL ANY)
  else()
    file(COPY_FILE "${BUILT}/${name}" "${to}")
  endif()
  file(WRITE "${to}.from" "${BUILT}")
endforeach()
