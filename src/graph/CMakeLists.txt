hotloop_level(graph BELOW kernels
  SOURCES
    differentiate.cpp frame.cpp fuse_elementwise.cpp graph.cpp memory.cpp passes.cpp simplify.cpp term.cpp
    nodes/activate.cpp nodes/batch_norm.cpp nodes/convolution.cpp nodes/dropout.cpp nodes/elementwise.cpp
    nodes/fourier.cpp nodes/gather.cpp nodes/hash_grid.cpp nodes/layout.cpp nodes/lookup.cpp nodes/loss.cpp
    nodes/opaque.cpp nodes/product.cpp nodes/reduce.cpp nodes/row_function.cpp nodes/source.cpp)
# As one unit: the files are short beside the headers that they share.
file(GLOB graph_nodes nodes/*.cpp)
set_source_files_properties(${graph_nodes} PROPERTIES UNITY_GROUP graph)
