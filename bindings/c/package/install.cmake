# The install rules of CMakeLists.txt, in the folders that GNUInstallDirs names.

include(GNUInstallDirs)
set(lib "${CMAKE_INSTALL_LIBDIR}")
file(RELATIVE_PATH LIB_TO_BIN "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
file(RELATIVE_PATH LIB_TO_INCLUDE "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
foreach(template vkbufConfig.cmake vkbufConfigVersion.cmake vkbuf.pc)
  configure_file("${package}/${template}" "${stage}/${template}" @ONLY)
endforeach()

install(DIRECTORY "${include}/" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES LICENSE-APACHE LICENSE-MIT DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/vkbuf")
install(FILES "${stage}/${vkbuf_static}" ${import} DESTINATION "${lib}")
install(FILES "${stage}/vkbufConfig.cmake" "${stage}/vkbufConfigVersion.cmake"
  "${package}/vkbufTargets.cmake" DESTINATION "${lib}/cmake/vkbuf")
if(WIN32)
  install(PROGRAMS "${stage}/${vkbuf_shared}" DESTINATION "${CMAKE_INSTALL_BINDIR}")
else()
  install(PROGRAMS "${stage}/${vkbuf_shared}" DESTINATION "${lib}")
  install(FILES "${stage}/vkbuf.pc" DESTINATION "${lib}/pkgconfig")
endif()

# -lvkbuf looks for the name with no version.
string(REGEX REPLACE "\\.[0-9]+" "" plain "${vkbuf_shared}")
if(NOT plain STREQUAL vkbuf_shared)
  file(CREATE_LINK "${vkbuf_shared}" "${stage}/${plain}" SYMBOLIC)
  install(FILES "${stage}/${plain}" DESTINATION "${lib}")
endif()
