hotloop_level(operations BELOW graph
  SOURCES derivatives.cpp elementwise.cpp on_tensors.cpp operation.cpp products.cpp reductions.cpp shapes.cpp)
