#include "fused/serves.hpp"

#include <algorithm>
#include <span>

#include "fused/common/population_plan.hpp"

namespace hl::fused {
namespace {

std::span<const Op> ops_between(const Network& network, int first_level, int end_level) {
  return {network.ops + network.first_op(first_level), network.ops + network.first_op(end_level)};
}

bool is_one_activation(std::span<const Op> ops) { return ops.size() == 1 && ops[0].kind == Op::Activation; }

bool ends_plainly(const Network& network, bool gives_logits) {
  const std::span<const Op> last = ops_between(network, network.layers, network.layers + 1);
  return last.empty() || (is_one_activation(last) && !gives_logits);
}

}  // namespace

int widest_hidden(const Network& network) {
  return *std::max_element(network.widths + 1, network.widths + network.layers);
}

std::string obstacle_to_any_schedule(const Model& model) {
  const Network& network = model.network;
  if (network.layers < 2) return "the model has no hidden layer";
  if (std::ranges::count(ops_between(network, network.layers, network.layers + 1), Op::Join, &Op::kind) > 0)
    return "a Residual ends after the last Linear";
  return std::ssize(model.settings) >= Arguments::kSettingWords ? "the layers have too many settings" : "";
}

bool stream_serves(const Model& model, bool trains) {
  const Network& network = model.network;
  for (int level = 1; level < network.layers; ++level) {
    if (!is_one_activation(ops_between(network, level, level + 1))) return false;
  }
  return network.ops_on(0) == 0 && ends_plainly(network, trains && takes_labels(model.loss));
}

bool resident_serves(const Model& model) {
  const Network& network = model.network;
  const auto is_elementwise = [](const Op& op) {
    return op.kind == Op::Activation || op.kind == Op::Dropout;
  };
  // A user's rule need not leave the padding of a tile at zero, and these tiles are never masked.
  return std::ranges::all_of(ops_between(network, 0, network.layers), is_elementwise) &&
         ends_plainly(network, takes_labels(model.loss)) && network.tiles(network.layers) <= kStretchTiles &&
         network.last_group() == 0 && !model.clips && network.stage.features == 0 &&
         !std::holds_alternative<Custom>(model.rule);
}

}  // namespace hl::fused
