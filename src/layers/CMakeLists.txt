hotloop_level(layers BELOW graph
  SOURCES
    activation.cpp batch_norm.cpp built_in.cpp check_layer.cpp check_loss.cpp container.cpp dropout.cpp embedding.cpp
    fourier.cpp initializers.cpp linear.cpp lower.cpp model_storage.cpp registry.cpp row_layer.cpp run_layer.cpp
    sequential.cpp summary.cpp)
