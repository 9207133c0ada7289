#include "hotloop/error.hpp"
#include "tensor/names.hpp"
#include "train/eager_engine.hpp"
#include "train/graph_engine.hpp"

namespace hl {
namespace {

constexpr std::array<std::string_view, 3> kExecutorNames{"auto", "eager", "graph"};

}  // namespace

std::string to_string(Executor executor) { return name_of(executor, kExecutorNames); }
Executor parse_executor(std::string_view name) { return parse_name<Executor>("executor", name, kExecutorNames); }

ChosenEngine choose_engine(Executor wanted, const TrainingState& state) {
  const std::string asked = to_string(wanted) + " was asked for";
  if (wanted == Executor::Eager) return {std::make_unique<EagerEngine>(state), wanted, asked};
  if (state.settings().device.is_cpu()) {
    if (wanted != Executor::Auto) {
      throw ValueError(text("the ", to_string(wanted), " executor needs a GPU, but the device is cpu"));
    }
    return {std::make_unique<EagerEngine>(state), Executor::Eager, "eager is the only executor on the CPU"};
  }
  return {std::make_unique<GraphEngine>(state), Executor::Graph,
          wanted == Executor::Auto ? "graph saves the cost of launching each kernel" : asked};
}

}  // namespace hl
