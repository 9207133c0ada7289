#include "hotloop/error.hpp"
#include "tensor/gpu.hpp"
#include "tensor/names.hpp"
#include "train/eager_executor.hpp"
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
  if constexpr (gpu::kCompiled) {
    if (wanted != Executor::Graph) return fused_or_graph(wanted, state);
  }
  return {std::make_unique<GraphExecutor>(state), Executor::Graph, asked};
}

}  // namespace hl
