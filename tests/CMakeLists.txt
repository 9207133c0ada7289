find_package(GTest REQUIRED)
include(GoogleTest)

# The float64 reference, fixtures and assertions. They use the library through its public headers alone.
add_library(hotloop_test_support STATIC
  support/architecture.cpp support/array.cpp support/exact.cpp support/expect.cpp support/members.cpp support/problem.cpp support/reference.cpp
  support/reference_grid.cpp support/reference_layers.cpp support/scratch.cpp support/targets.cpp)
target_include_directories(hotloop_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(hotloop_test_support PUBLIC hotloop::hotloop GTest::gtest PRIVATE Eigen3::Eigen)
target_compile_definitions(hotloop_test_support PUBLIC
  HOTLOOP_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures" HOTLOOP_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
target_compile_options(hotloop_test_support PRIVATE -O1)
set_target_properties(hotloop_test_support PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
hotloop_warnings(hotloop_test_support)

set(core_tests fused graph kernels layers math operations support tensor train)
list(TRANSFORM core_tests APPEND /*_test.cpp)
file(GLOB test_sources CONFIGURE_DEPENDS ${core_tests})
hotloop_test_program(hotloop-tests ${test_sources})
target_link_libraries(hotloop-tests PRIVATE hotloop_graph_headers)  # For graph/ alone.
# The CPU's kernels again, as older processors run them.
foreach(instructions IN ITEMS avx2 baseline)
  add_test(NAME cpu.${instructions}
    COMMAND hotloop-tests --gtest_filter=Elementary*:Matmul*cpu:Function*cpu:Gradient*cpu*:Optimizer*cpu*)
  set_tests_properties(cpu.${instructions} PROPERTIES ENVIRONMENT HOTLOOP_CPU=${instructions})
endforeach()

# A program of its own, since the other tests include symbolic.hpp.
hotloop_test_program(hotloop-released-names released/names_test.cpp)

if(HOTLOOP_PROGRAMS)
  # These fail unless their loss falls a hundredfold.
  add_test(NAME example.glu COMMAND glu)
  add_test(NAME example.own_optimizer COMMAND own_optimizer)
  add_test(NAME example.snake COMMAND snake)
  # This fails unless the pole stays up.
  add_test(NAME example.cartpole COMMAND cartpole)
  # This fails unless its layer matches Eigen and both models learn the sample digits.
  add_test(NAME example.tutorial COMMAND tutorial)
  set_tests_properties(example.tutorial PROPERTIES
    ENVIRONMENT "HOTLOOP_OFFLINE=1;MNIST_DIR=${PROJECT_SOURCE_DIR}/data/mnist-sample")
endif()
if(TARGET data_parallel)
  # Each rank fails unless it ends where one trainer does on the batches of all ranks together.
  add_test(NAME example.data_parallel
    COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:data_parallel> cpu)
  # Open MPI must be told to run as root, to run on fewer cores than ranks, and to keep to shared memory.
  set(open_mpi OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl=^tcp,openib)
  set_tests_properties(example.data_parallel PROPERTIES
    ENVIRONMENT "${open_mpi};OMP_NUM_THREADS=1" FAIL_REGULAR_EXPRESSION "Ranks: 1," TIMEOUT 120)
endif()
if(TARGET fit_image)
  # These fail unless the solution is within 1 % of the exact one, and the loss on test digits falls to a third.
  add_test(NAME example.poisson COMMAND poisson)
  add_test(NAME example.vae COMMAND vae)
  set_tests_properties(example.vae PROPERTIES
    ENVIRONMENT "HOTLOOP_OFFLINE=1;MNIST_DIR=${PROJECT_SOURCE_DIR}/data/mnist-sample")
  # The second fits the picture that the first wrote. Both must reach 25 dB.
  add_test(NAME example.fit_image.fourier COMMAND fit_image --model fourier --size 64 --width 64 --output fourier.png)
  add_test(NAME example.fit_image.siren COMMAND fit_image fourier.png --model siren --width 64 --output siren.png)
  set_tests_properties(example.fit_image.fourier PROPERTIES FIXTURES_SETUP fitted_image)
  set_tests_properties(example.fit_image.siren PROPERTIES FIXTURES_REQUIRED fitted_image)
  set_tests_properties(example.fit_image.fourier example.fit_image.siren PROPERTIES
    PASS_REGULAR_EXPRESSION "PSNR (2[5-9]|[3-9][0-9])\\.")
  # The default model must reach 40 dB, and Burgers' solution must come within 2 %.
  add_test(NAME example.fit_image.grid COMMAND fit_image --size 64 --output grid.png)
  set_tests_properties(example.fit_image.grid PROPERTIES PASS_REGULAR_EXPRESSION "PSNR [4-9][0-9]\\.")
  add_test(NAME example.burgers COMMAND burgers --viscosity 0.05 --epochs 20 --batch 128)
  set_tests_properties(example.burgers PROPERTIES PASS_REGULAR_EXPRESSION "error is [01]\\.")
endif()

# Makes the models that cli/test_traced_exports.py exports.
hotloop_program(hotloop-traced-models cli/traced_models.cpp)
target_compile_options(hotloop-traced-models PRIVATE -O0)

add_subdirectory(formats)
if(HOTLOOP_TABULAR)
  add_subdirectory(tabular)
endif()
if(HOTLOOP_CUDA)
  add_subdirectory(jit)
endif()
