cmake_minimum_required(VERSION 3.25)
project(found LANGUAGES CXX)

if(OWN_CUDA_SOURCE)
  enable_language(CUDA)
  # CMake 3.25.1 does not know nvcc's flag for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
endif()

find_package(hotloop REQUIRED)
add_executable(train ../train.cpp)
target_link_libraries(train PRIVATE hotloop::hotloop)

if(OWN_CUDA_SOURCE)
  add_executable(own_kernel ${OWN_CUDA_SOURCE})
  target_link_libraries(own_kernel PRIVATE hotloop::hotloop)
endif()
