hotloop_level(layers BELOW operations
  SOURCES
    activation.cpp batch_norm.cpp built_in.cpp check_layer.cpp check_loss.cpp container.cpp dropout.cpp embedding.cpp
    fourier.cpp hash_grid.cpp image_layers.cpp initializers.cpp linear.cpp lower.cpp model_storage.cpp module.cpp
    registry.cpp row_layer.cpp run_layer.cpp sequential.cpp summary.cpp trace.cpp traced.cpp)
