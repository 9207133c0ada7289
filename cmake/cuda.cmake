# Finds the CUDA toolkit, if there is one, and chooses the GPU to compile for.
# -DHOTLOOP_CUDA=OFF builds without it; -DCMAKE_CUDA_ARCHITECTURES="80;90" names the targets.

# A toolkit that was removed may have left a wrapper of its compiler behind.
function(hotloop_runs result program)
  execute_process(COMMAND ${program} --version RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(NOT DEFINED HOTLOOP_CUDA OR HOTLOOP_CUDA)
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    find_program(HOTLOOP_NVCC nvcc PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin
                 VALIDATOR hotloop_runs)
    if(HOTLOOP_NVCC)
      set(CMAKE_CUDA_COMPILER ${HOTLOOP_NVCC} CACHE FILEPATH "CUDA compiler")
    endif()
  endif()
endif()
if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
  option(HOTLOOP_CUDA "Build the CUDA back end" ON)
else()
  option(HOTLOOP_CUDA "Build the CUDA back end" OFF)
endif()
if(NOT HOTLOOP_CUDA)
  message(STATUS "hotloop: building for the CPU alone")
  return()
endif()

# These are plain variables, so that a project that includes this one keeps its own choice.
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES AND HOTLOOP_REDISTRIBUTABLE)
  # Code for 8.0 also runs on 8.6 and 8.9. The driver compiles the PTX of 9.0 for any other later GPU.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 120-real)
elseif(NOT CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${capabilities}")
  if(failed OR NOT architectures)
    set(architectures 9.0)
  endif()
  string(REPLACE "." "" architectures "${architectures}")
  list(REMOVE_DUPLICATES architectures)
  set(CMAKE_CUDA_ARCHITECTURES ${architectures})
endif()
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} CACHE STRING "GPUs to compile for")
endif()

enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # As in Debian 12: it does not know nvcc's flag for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
find_package(CUDAToolkit 12.8 REQUIRED)
message(STATUS "hotloop: building for the CPU and CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")
