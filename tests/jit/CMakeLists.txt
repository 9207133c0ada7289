hotloop_program(hotloop-jit-tests compile_test.cpp disk_cache_test.cpp)
target_link_libraries(hotloop-jit-tests PRIVATE
  hotloop_kernels_headers hotloop_test_support GTest::gtest_main Threads::Threads)
target_compile_options(hotloop-jit-tests PRIVATE -O0)
gtest_discover_tests(hotloop-jit-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# Never built: these put the fused kernels, which only NVRTC compiles, before clang-tidy and editors.
add_library(hotloop_sample_programs OBJECT EXCLUDE_FROM_ALL
  programs/resident.cu programs/rows.cu programs/stream.cu)
target_link_libraries(hotloop_sample_programs PRIVATE hotloop_kernels_headers)
