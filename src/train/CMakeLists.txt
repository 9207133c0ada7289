hotloop_level(train BELOW layers
  SOURCES
    arena.cpp choose_engine.cpp data_checks.cpp eager_engine.cpp evaluate.cpp feed.cpp fit.cpp graph_cache.cpp graph_engine.cpp
    layer_plan.cpp settings.cpp stages.cpp trainer.cpp training_state.cpp watch.cpp
    population/members.cpp population/population.cpp population/separately.cpp
  CUDA_SOURCES fused_engine.cpp fused_model.cpp population/together.cpp population/wave.cpp)
