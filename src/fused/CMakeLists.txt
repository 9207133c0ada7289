# The kernels in the folders below are compiled when the program runs; see ../kernels/CMakeLists.txt.
hotloop_level(fused BELOW layers
  CUDA_SOURCES
    equation.cpp equation_program.cpp layout.cpp model.cpp population_layout.cpp population_program.cpp program.cpp
    scalar_code.cpp serves.cpp source.cpp stage.cpp stage_program.cpp stream_layout.cpp)
