#include "hotloop/error.hpp"
#include "tensor/text.hpp"
#include "train/derivatives_executor.hpp"
#include "train/fused_executor.hpp"
#include "train/fused_verdict.hpp"

namespace hl {

ChosenExecutor fused_or_graph(Executor wanted, const TrainingState& state) {
  const bool is_asked = wanted == Executor::Fused;
  const auto fused = [&](std::unique_ptr<AnyExecutor> executor, const char* reason) -> ChosenExecutor {
    return {std::move(executor), Executor::Fused, is_asked ? "fused was asked for" : reason};
  };
  const auto graph = [&](std::string reason) -> ChosenExecutor {
    return {std::make_unique<GraphExecutor>(state), Executor::Graph, std::move(reason)};
  };
  const auto refused = [&](const std::string& obstacle) {
    if (is_asked) throw ValueError(text("the fused executor cannot serve: ", obstacle));
    return graph(text("fused cannot serve: ", obstacle));
  };
  if (state.model().is_objective && state.model().graph.has_derivatives) {
    const DerivativesVerdict verdict = judge_derivatives(state.model(), state.settings());
    if (!verdict.program) return refused(verdict.obstacle);
    return fused(std::make_unique<DerivativesExecutor>(state, *verdict.program),
                 "fused serves this objective and its derivatives");
  }
  const FusedVerdict verdict = judge_fused(state.model(), state.settings());
  if (!verdict.obstacle.empty()) return refused(verdict.obstacle);
  if (!is_asked && !verdict.drawback.empty()) return graph(text("fused would serve, but ", verdict.drawback));
  return fused(std::make_unique<FusedExecutor>(state, verdict),
               "fused serves this model, and is the fastest at its size");
}

}  // namespace hl
