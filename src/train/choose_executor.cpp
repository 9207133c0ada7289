#include "hotloop/error.hpp"
#include "tensor/names.hpp"
#include "train/derivatives_executor.hpp"
#include "train/eager_executor.hpp"
#include "train/fused_executor.hpp"
#include "train/fused_verdict.hpp"
#include "train/graph_executor.hpp"

namespace hl {
namespace {

constexpr std::array<std::string_view, 4> kExecutorNames{"auto", "eager", "graph", "fused"};

}  // namespace

std::string to_string(Executor executor) { return name_of(executor, kExecutorNames); }
Executor parse_executor(std::string_view name) {
  return parse_name<Executor>("executor", name, kExecutorNames);
}

ChosenExecutor choose_executor(Executor wanted, const TrainingState& state) {
  const std::string asked = to_string(wanted) + " was asked for";
  if (wanted == Executor::Eager) return {std::make_unique<EagerExecutor>(state), wanted, asked};
  if (state.settings().device.is_cpu()) {
    if (wanted != Executor::Auto) {
      throw ValueError(text("the ", to_string(wanted), " executor needs a GPU, but the device is cpu"));
    }
    return {std::make_unique<EagerExecutor>(state), Executor::Eager, "eager is the only executor on the CPU"};
  }
  if (const auto& rule = state.settings().tensor_rule; rule && !rule->can_be_replayed()) {
    const std::string obstacle = text("the optimizer ", rule->name(), " cannot be replayed");
    if (wanted != Executor::Auto)
      throw ValueError(text("the ", to_string(wanted), " executor cannot serve: ", obstacle));
    return {std::make_unique<EagerExecutor>(state), Executor::Eager, obstacle};
  }
  std::string reason = asked;
  if constexpr (gpu::kCompiled) {
    if (wanted != Executor::Graph && state.model().is_objective && state.model().graph.has_derivatives) {
      const DerivativesVerdict verdict = judge_derivatives(state.model(), state.settings());
      if (verdict.program) {
        return {std::make_unique<DerivativesExecutor>(state, *verdict.program), Executor::Fused,
                wanted == Executor::Fused ? asked : "fused serves this objective and its derivatives"};
      }
      if (wanted == Executor::Fused)
        throw ValueError(text("the fused executor cannot serve: ", verdict.obstacle));
      reason = text("fused cannot serve: ", verdict.obstacle);
    } else if (wanted != Executor::Graph) {
      const FusedVerdict verdict = judge_fused(state.model(), state.settings());
      if (wanted == Executor::Fused && !verdict.obstacle.empty()) {
        throw ValueError(text("the fused executor cannot serve: ", verdict.obstacle));
      }
      if (wanted == Executor::Fused || (verdict.obstacle.empty() && verdict.drawback.empty())) {
        return {
            std::make_unique<FusedExecutor>(state, verdict.model), Executor::Fused,
            wanted == Executor::Fused ? asked : "fused serves this model, and is the fastest at its size"};
      }
      reason = verdict.obstacle.empty() ? text("fused would serve, but ", verdict.drawback)
                                        : text("fused cannot serve: ", verdict.obstacle);
    }
  }
  return {std::make_unique<GraphExecutor>(state), Executor::Graph, reason};
}

}  // namespace hl
