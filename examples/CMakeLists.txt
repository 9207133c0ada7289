find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

hotloop_program(mnist mnist.cpp mnist_arguments.cpp mnist_display.cpp)
target_link_libraries(mnist PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)

if(NOT HOTLOOP_CUDA)
  set_source_files_properties(tensor_tour.cu PROPERTIES LANGUAGE CXX)
endif()
hotloop_program(tensor_tour tensor_tour.cu)
