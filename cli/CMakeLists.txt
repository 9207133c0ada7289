find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

hotloop_program(hotloop-cli
  arguments.cpp export.cpp info.cpp inspect.cpp main.cpp mpi.cpp output.cpp predict.cpp sweep.cpp train.cpp
  training.cpp)
set_target_properties(hotloop-cli PROPERTIES OUTPUT_NAME hotloop)
# It sees the public headers alone.
target_link_libraries(hotloop-cli PRIVATE hotloop_mpi_headers CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(hotloop-cli PRIVATE HOTLOOP_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimize. Under -O0 the linker would give the library unoptimized copies of std::vector too.
target_compile_options(hotloop-cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(hotloop-cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
