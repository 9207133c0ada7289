cmake_minimum_required(VERSION 3.25)
project(hotloop VERSION 0.1.0 LANGUAGES CXX)

option(HOTLOOP_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(HOTLOOP_PROGRAMS "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HOTLOOP_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/cuda.cmake)
include(cmake/levels.cmake)

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)

add_library(hotloop STATIC)
add_library(hotloop::hotloop ALIAS hotloop)
set_target_properties(hotloop PROPERTIES LINKER_LANGUAGE CXX)
target_compile_features(hotloop PUBLIC cxx_std_20)
target_include_directories(hotloop PUBLIC ${PROJECT_SOURCE_DIR}/include)

# Each level sees the headers of those before it, and no others.
foreach(level IN ITEMS math tensor kernels layers train io)
  add_subdirectory(src/${level})
endforeach()

if(HOTLOOP_PROGRAMS)
  add_subdirectory(cli)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(HOTLOOP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
