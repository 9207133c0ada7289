# Helpers that declare the project's targets.

# Turns on the project's warnings for one target.
function(hotloop_warnings target)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
  if(HOTLOOP_WERROR)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
      "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Werror>")
  endif()
endfunction()

# hotloop_join_folders(TARGET file...): compiles the C++ files of each folder as one, except those in cpu/.
function(hotloop_join_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file)
    if(file MATCHES "([^/]+)/[^/]+\\.cpp$" AND NOT CMAKE_MATCH_1 STREQUAL "cpu")
      set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${CMAKE_MATCH_1})
    endif()
  endforeach()
endfunction()

# hotloop_objects(TARGET file...): compiles files into the library.
#
# The C++ files of each folder are compiled as one, since most take less time than their standard headers do.
# Helpers in one folder therefore need different names. Files in cpu/ stand alone, to keep their inlining.
# The target's CUDA files are joined likewise, which CMake does itself only from 3.31.
function(hotloop_objects target)
  set(kernels ${ARGN})
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  if(kernels)
    list(REMOVE_ITEM ARGN ${kernels})
    list(TRANSFORM kernels REPLACE "(.+)" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\1\"\n")
    string(JOIN "" includes ${kernels})
    file(CONFIGURE OUTPUT Unity/${target}.cu CONTENT "${includes}")
    list(APPEND ARGN ${CMAKE_CURRENT_BINARY_DIR}/Unity/${target}.cu)
  endif()
  add_library(${target} OBJECT ${ARGN})
  hotloop_warnings(${target})
  target_sources(hotloop PRIVATE $<TARGET_OBJECTS:${target}>)
  hotloop_join_folders(${target} ${ARGN})
endfunction()

# hotloop_level(NAME [BELOW level] [SOURCES file...] [CUDA_SOURCES file...] [LIBRARIES target...])
#
# Compiles src/NAME as the target hotloop_NAME and adds it to the library. Headers are included as
# "NAME/file.hpp" through a folder that holds a link to src/NAME alone, so an include that points to a higher
# level does not compile.
function(hotloop_level name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "BELOW" "SOURCES;CUDA_SOURCES;LIBRARIES")
  set(root ${PROJECT_BINARY_DIR}/levels/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)

  add_library(hotloop_${name}_headers INTERFACE)
  target_include_directories(hotloop_${name}_headers INTERFACE ${root} ${PROJECT_SOURCE_DIR}/include)
  if(ARG_BELOW)
    target_link_libraries(hotloop_${name}_headers INTERFACE hotloop_${ARG_BELOW}_headers)
  endif()
  if(HOTLOOP_CUDA AND ARG_CUDA_SOURCES)
    list(APPEND ARG_SOURCES ${ARG_CUDA_SOURCES})
    list(APPEND ARG_LIBRARIES CUDA::cudart_static)
  endif()
  if(NOT ARG_SOURCES)
    return()
  endif()
  hotloop_objects(hotloop_${name} ${ARG_SOURCES})
  target_link_libraries(hotloop_${name} PRIVATE hotloop_${name}_headers ${ARG_LIBRARIES})
  foreach(library IN LISTS ARG_LIBRARIES)  # install.cmake names those of the installed library.
    target_link_libraries(hotloop PRIVATE $<BUILD_INTERFACE:${library}>)
  endforeach()
endfunction()

# hotloop_program(NAME file...): an executable in bin/ that uses the library.
function(hotloop_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE hotloop::hotloop)
  hotloop_warnings(${name})
endfunction()

# hotloop_test_program(NAME file...): GoogleTest cases, as an executable that ctest runs.
#
# Parsing GoogleTest takes longer than most files do, so each folder is compiled as one, and its helpers need
# different names. The long loops are in libraries; optimizing the assertions would only slow the build.
function(hotloop_test_program name)
  hotloop_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE hotloop_test_support GTest::gmock GTest::gtest_main Threads::Threads)
  target_compile_options(${name} PRIVATE -O0)
  hotloop_join_folders(${name} ${ARGN})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()
