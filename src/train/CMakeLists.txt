hotloop_level(train BELOW fused
  SOURCES
    arena.cpp choose_executor.cpp data_checks.cpp eager_executor.cpp evaluate.cpp feed.cpp fit.cpp graph_cache.cpp graph_executor.cpp
    layer_plan.cpp settings.cpp stages.cpp trainer.cpp training_state.cpp validator.cpp
    population/members.cpp population/population.cpp population/separately.cpp
  CUDA_SOURCES fused_executor.cpp fused_model.cpp population/together.cpp population/wave.cpp)
