# What `cmake --install` and CPack lay out. Every path in it is relative, so it can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hotloop)
# A project that links hotloop need not have the static libraries that it uses.
foreach(archive IN LISTS hotloop_archives)
  file(REAL_PATH ${archive} archive)
  install(FILES ${archive} DESTINATION ${CMAKE_INSTALL_LIBDIR}/hotloop)
  cmake_path(GET archive FILENAME archive)
  target_link_libraries(hotloop INTERFACE
    "$<INSTALL_INTERFACE:$<LINK_ONLY:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/hotloop/${archive}>>")
endforeach()
target_link_libraries(hotloop INTERFACE "$<INSTALL_INTERFACE:$<LINK_ONLY:hotloop::dependencies>>")
install(TARGETS hotloop EXPORT hotloop-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/hotloop TYPE INCLUDE)
install(EXPORT hotloop-targets NAMESPACE hotloop:: DESTINATION ${config_folder})
if(HOTLOOP_CUDA)
  # With a copy of the CUDA runtime, a project can link without the toolkit.
  file(REAL_PATH ${CUDA_cudart_static_LIBRARY} runtime)
  install(FILES ${runtime} DESTINATION ${CMAKE_INSTALL_LIBDIR}/hotloop RENAME libcudart_static.a)
endif()

configure_package_config_file(cmake/hotloop-config.cmake.in hotloop-config.cmake
  INSTALL_DESTINATION ${config_folder} PATH_VARS CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(hotloop-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/hotloop-config.cmake ${PROJECT_BINARY_DIR}/hotloop-config-version.cmake
        DESTINATION ${config_folder})

install(DIRECTORY ${PROJECT_BINARY_DIR}/share/hotloop DESTINATION share)
install(FILES LICENSE README.md TYPE DOC)
# With all that the manual links to.
install(DIRECTORY docs examples include TYPE DOC PATTERN CMakeLists.txt EXCLUDE)
install(FILES data/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/data)

if(HOTLOOP_PROGRAMS)
  set(programs mnist)
  if(HOTLOOP_TABULAR)
    list(APPEND programs hotloop-cli)
  endif()
  install(TARGETS ${programs})
  if(HOTLOOP_REDISTRIBUTABLE)
    foreach(program IN LISTS programs)
      target_sources(${program} PRIVATE cmake/older_glibc.cpp)
      target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
    endforeach()
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TXZ)
  set(CPACK_STRIP_FILES ON)
  string(TOLOWER hotloop-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR} CPACK_PACKAGE_FILE_NAME)
  # CPack then installs what has been built, without building every example first.
  set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)
  include(CPack)
endif()
