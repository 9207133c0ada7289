find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

hotloop_program(mnist mnist.cpp mnist_arguments.cpp mnist_display.cpp)
target_link_libraries(mnist PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
# No time is spent in these, and CLI11 is slow to optimize.
set_source_files_properties(mnist_arguments.cpp mnist_display.cpp fit_image.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(NOT HOTLOOP_CUDA)
  set_source_files_properties(glu.cu tensor_tour.cu PROPERTIES LANGUAGE CXX)
endif()
hotloop_program(tensor_tour tensor_tour.cu)
hotloop_program(glu glu.cu)
hotloop_program(snake snake.cpp)
hotloop_program(tutorial tutorial.cpp)
target_link_libraries(tutorial PRIVATE Eigen3::Eigen)

find_path(STB_INCLUDE_DIR stb_image_write.h PATH_SUFFIXES stb)
find_library(STB_LIBRARY NAMES libstb.a stb)  # Linked statically, it runs where stb is not installed.
if(STB_INCLUDE_DIR AND STB_LIBRARY)
  hotloop_program(fit_image fit_image.cpp)
  target_include_directories(fit_image SYSTEM PRIVATE ${STB_INCLUDE_DIR})
  target_link_libraries(fit_image PRIVATE CLI11::CLI11 ${STB_LIBRARY})
else()
  message(STATUS "hotloop: leaving out the fit_image example, which needs stb (libstb-dev)")
endif()
