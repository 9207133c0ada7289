cmake_minimum_required(VERSION 3.25)
project(found LANGUAGES CXX)

if(OWN_CUDA_SOURCE)
  enable_language(CUDA)
endif()

find_package(hotloop REQUIRED)
add_executable(train ../train.cpp)
target_link_libraries(train PRIVATE hotloop::hotloop)

add_executable(digits digits.cpp)
target_link_libraries(digits PRIVATE hotloop::hotloop)
add_custom_command(TARGET digits POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E env --unset=MNIST_DIR HOTLOOP_OFFLINE=1 XDG_CACHE_HOME=${PROJECT_BINARY_DIR} $<TARGET_FILE:digits>)

if(OWN_CUDA_SOURCE)
  add_executable(own_kernel ${OWN_CUDA_SOURCE})
  target_link_libraries(own_kernel PRIVATE hotloop::hotloop)
endif()
