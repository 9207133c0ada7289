# Enables CUDA, if this machine's toolkit and GPU allow it.
include(${CMAKE_CURRENT_LIST_DIR}/choose_cuda.cmake)
if(NOT HOTLOOP_CUDA)
  return()
endif()
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} CACHE STRING "GPUs to compile for")
endif()

enable_language(CUDA)
# Debian 12's CMake does not know nvcc's flag for C++20. The cache tells it to a project that includes this one too.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
find_package(CUDAToolkit 12.8 REQUIRED)
