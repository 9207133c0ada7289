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
  if(NOT ARG_SOURCES)
    return()
  endif()

  add_library(hotloop_${name} OBJECT ${ARG_SOURCES})
  if(HOTLOOP_CUDA AND ARG_CUDA_SOURCES)
    target_sources(hotloop_${name} PRIVATE ${ARG_CUDA_SOURCES})
    list(APPEND ARG_LIBRARIES CUDA::cudart_static)
  endif()
  target_link_libraries(hotloop_${name} PRIVATE hotloop_${name}_headers ${ARG_LIBRARIES})
  hotloop_warnings(hotloop_${name})
  target_sources(hotloop PRIVATE $<TARGET_OBJECTS:hotloop_${name}>)
  target_link_libraries(hotloop PRIVATE ${ARG_LIBRARIES})
endfunction()

# hotloop_program(NAME file...): an executable in bin/ that uses the library.
function(hotloop_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE hotloop::hotloop)
  hotloop_warnings(${name})
endfunction()
