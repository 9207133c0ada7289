cmake_minimum_required(VERSION 3.25)
project(fetched LANGUAGES CXX)
enable_testing()

include(FetchContent)
FetchContent_Declare(hotloop GIT_REPOSITORY ${HOTLOOP_URL} GIT_TAG ${HOTLOOP_COMMIT})
FetchContent_MakeAvailable(hotloop)

add_executable(train ../train.cpp)
target_link_libraries(train PRIVATE hotloop::hotloop)

foreach(name IN ITEMS CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_CUDA_ARCHITECTURES
                      CMAKE_EXPORT_COMPILE_COMMANDS CMAKE_RUNTIME_OUTPUT_DIRECTORY CPACK_GENERATOR)
  if(${name})
    message(FATAL_ERROR "hotloop has set ${name} to ${${name}}")
  endif()
endforeach()
foreach(name IN ITEMS hotloop-cli hotloop-tests hotloop-bench mnist)
  if(TARGET ${name})
    message(FATAL_ERROR "hotloop has added the target ${name}")
  endif()
endforeach()
file(GENERATE OUTPUT flags.txt CONTENT
  "$<TARGET_PROPERTY:train,COMPILE_OPTIONS>$<TARGET_PROPERTY:train,COMPILE_DEFINITIONS>$<TARGET_PROPERTY:train,LINK_OPTIONS>")
