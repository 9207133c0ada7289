hotloop_level(layers BELOW kernels
  SOURCES
    activation.cpp batch_norm.cpp calls.cpp chain.cpp check_layer.cpp check_loss.cpp dropout.cpp embedding.cpp
    fourier.cpp initializers.cpp linear.cpp registry.cpp residual.cpp row_layer.cpp sequential.cpp summary.cpp)
