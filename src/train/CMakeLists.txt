hotloop_level(train BELOW layers
  SOURCES
    choose_engine.cpp data_checks.cpp eager_engine.cpp fit.cpp graph_cache.cpp graph_engine.cpp layer_plan.cpp
    settings.cpp trainer.cpp training_state.cpp)
