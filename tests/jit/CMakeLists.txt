hotloop_test_program(hotloop-jit-tests census_test.cpp compile_test.cpp disk_cache_test.cpp equation_test.cpp
  formula_test.cpp images_test.cpp match_test.cpp)
target_link_libraries(hotloop-jit-tests PRIVATE hotloop_fused_headers)

# Without its cache the loader knows nothing of the toolkit's folder, as with pip's NVRTC.
set(loader /lib64/ld-linux-x86-64.so.2)
if(EXISTS ${loader})
  add_test(NAME Compile.OffTheLoadersPath
    COMMAND ${loader} --inhibit-cache $<TARGET_FILE:hotloop-jit-tests> --gtest_filter=Compile.FindsNvrtcsBuiltins)
  set_tests_properties(Compile.OffTheLoadersPath PROPERTIES ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=unset:)
endif()
add_test(NAME cmake.choose_cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/choose_cuda_test ${CMAKE_COMMAND} ${CMAKE_GENERATOR})

# Never built: these put the fused kernels, which only NVRTC compiles, before clang-tidy and editors.
add_library(hotloop_sample_programs OBJECT EXCLUDE_FROM_ALL
  programs/derivatives.cu programs/images.cu programs/resident.cu programs/rows.cu programs/stage.cu
  programs/stream.cu programs/stream_by_chunks.cu programs/stream_by_warps.cu)
target_link_libraries(hotloop_sample_programs PRIVATE hotloop_fused_headers)
