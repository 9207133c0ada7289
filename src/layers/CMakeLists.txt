hotloop_level(layers BELOW kernels SOURCES activation.cpp linear.cpp sequential.cpp)
