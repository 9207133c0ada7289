hotloop_level(train BELOW fused
  SOURCES
    choose_executor.cpp data_checks.cpp eager_executor.cpp evaluate.cpp feed.cpp fit.cpp graph_cache.cpp graph_executor.cpp
    model_passes.cpp muon.cpp node_pass.cpp optimizer.cpp settings.cpp step_runner.cpp trainer.cpp training_state.cpp
    update.cpp validator.cpp
    population/members.cpp population/population.cpp population/separately.cpp
  CUDA_SOURCES
    derivatives_executor.cpp fused_executor.cpp fused_or_graph.cpp fused_passes.cpp fused_verdict.cpp
    population/together.cpp population/wave.cpp)
