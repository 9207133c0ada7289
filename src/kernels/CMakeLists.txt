# The fused kernels, and those of users' structs, are compiled when the program runs, from headers that the library carries as text.
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp)
file(GLOB device_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/src/math/*.hpp ${PROJECT_SOURCE_DIR}/src/fused/*/*
  custom/*.cuh cuda/mma.cuh cuda/overlap.cuh cuda/pack.cuh cuda/update.cuh formula/formula.hpp images/*.cuh images/plan.hpp
  rows/group.hpp rows/images.hpp rows/loss.hpp rows/update.hpp)
list(TRANSFORM device_headers PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE device_header_paths)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src "-DHEADERS=${device_headers}" -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  DEPENDS ${device_header_paths} ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake VERBATIM)

hotloop_level(kernels BELOW tensor
  SOURCES
    ops.cpp ops_elementwise.cpp scratch.cpp tensor_copy.cpp tensor_math.cpp tensor_print.cpp
    cpu/elementwise.cpp cpu/formula.cpp cpu/images.cpp cpu/instruction_set.cpp cpu/matmul.cpp cpu/parallel.cpp
    cpu/reduce.cpp cpu/rows.cpp cpu/training.cpp
    custom/custom.cpp formula/generated.cpp formula/run.cpp rows/work.cpp
  CUDA_SOURCES
    cuda/activation_backward.cu cuda/cublas.cpp cuda/gather.cu cuda/head.cu cuda/launch.cu cuda/matmul.cpp
    cuda/random.cu cuda/reduce.cu cuda/small_product.cu cuda/update.cu rows/work.cu
    images/kernels.cpp jit/compiler.cpp jit/disk_cache.cpp jit/module.cpp ${embedded})
# Without these the compiler may not vectorize a square root or a comparison. None changes a result.
target_compile_options(hotloop_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math;-fopenmp-simd>")
# A loop then rounds alike in its vectors and its remainder, and with every instruction set.
target_compile_options(hotloop_kernels PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
# A loop that asks whether its elements are bf16 is vectorized only if the question is moved out of it.
target_compile_options(hotloop_kernels PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=max-unswitch-insns=400>)
if(HOTLOOP_CUDA)
  # These stand alone: the first takes long, and the second would get other machine code beside the rest.
  target_sources(hotloop_kernels PRIVATE cuda/elementwise.cu cuda/rows.cu)
  target_compile_definitions(hotloop_kernels PRIVATE HOTLOOP_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
endif()

# The product is compiled once for each instruction set, and chosen when the program runs. Renaming Eigen's
# namespace keeps the linker from mixing the copies.
function(hotloop_product name)
  set(target hotloop_product_${name})
  hotloop_objects(${target} cpu/product.cpp)
  target_link_libraries(${target} PRIVATE hotloop_kernels_headers Eigen3::Eigen)
  target_compile_definitions(${target} PRIVATE HOTLOOP_MULTIPLY=multiply_${name} Eigen=Eigen_${name})
  target_compile_options(${target} PRIVATE -ffp-contract=fast ${ARGN})
endfunction()

hotloop_product(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  hotloop_product(avx2 -mavx2 -mfma)
  # GCC 12 warns of its own AVX-512 headers.
  hotloop_product(avx512 -mavx512f -mavx512dq -mfma $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()
