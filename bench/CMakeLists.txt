find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

hotloop_program(hotloop-bench fields.cpp step_bench.cpp workloads.cpp)
target_link_libraries(hotloop-bench PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# CLI11 is slow to optimize. Under -O0 the linker would give the library unoptimized copies of std::vector too.
target_compile_options(hotloop-bench PRIVATE $<$<CONFIG:Release>:-O1>)

# This one times the library's own operations, so it sees the private headers.
hotloop_program(hotloop-bandwidth bandwidth_bench.cpp)
target_link_libraries(hotloop-bandwidth PRIVATE hotloop_kernels_headers)

if(HOTLOOP_TABULAR)
  hotloop_program(hotloop-read-csv read_csv.cpp)
endif()
