#include "fused/model.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <ranges>
#include <utility>

#include "fused/serves.hpp"
#include "tensor/text.hpp"

namespace hl::fused {
namespace {

template <class... Structs>
void append_words(std::vector<u32>& words, const std::variant<Structs...>& any);

void append_words(std::vector<u32>& words, const Custom& custom) {
  words.insert(words.end(), custom.function->settings.begin(), custom.function->settings.end());
}

template <class Struct>
void append_words(std::vector<u32>& words, const Struct& settings) {
  if constexpr (!std::is_empty_v<Struct>) {
    words.resize(words.size() + sizeof(Struct) / 4);
    std::memcpy(&*(words.end() - sizeof(Struct) / 4), &settings, sizeof(Struct));
  }
}

template <class... Structs>
void append_words(std::vector<u32>& words, const std::variant<Structs...>& any) {
  std::visit([&](const auto& chosen) { append_words(words, chosen); }, any);
}

/// Each function says what is in the way, or returns nothing.
class Matcher {
 public:
  Matcher(const ModelStorage& storage, const MatchOptions& options, Model& model)
      : storage_(storage), graph_(storage.graph), options_(options), model_(model), network_(model.network) {
    for (std::size_t i = 0; i < graph_.parameters.size(); ++i) slots_[graph_.parameters[i]] = i;
    for (const graph::Node& node : graph_.nodes | std::views::reverse) {
      if (node.as<graph::Add>() != nullptr) joins_[node.inputs[0]].push_back(&node);
    }
  }

  std::string match() {
    if (storage_.is_objective) return "an objective has no fused form";
    if (graph_.width(graph_.input) > kWidestEnd)
      return text("the model has more than ", kWidestEnd, " inputs");
    const StageMatch first = match_stage(graph_, [&](graph::Value value) {
      return slots_.contains(value)
                 ? std::optional<PlacedParameter>({offset_of(value), options_.treatments[slots_.at(value)]})
                 : std::nullopt;
    });
    model_.stage = first.stage;
    network_.stage = first.plan;
    graph::Value current = first.nodes > 0 ? graph_.nodes[first.nodes - 1].outputs[0] : graph_.input;
    network_.widths[0] = static_cast<int>(graph_.width(current));
    const std::vector<int> uses = graph_.uses();
    for (const graph::Node& node : std::span(graph_.nodes).subspan(first.nodes)) {
      if (node.inputs.empty() || node.is_frozen()) return about(node, "has no fused form");
      if (std::ranges::any_of(node.inputs,
                              [&](graph::Value value) { return slots_.contains(value) && uses[value] > 1; }))
        return about(node, "shares a parameter");
      const std::vector<const graph::Node*>& joins = joins_[current];
      if (network_.op_count + std::ssize(joins) + 1 > kMaxOps || network_.vectors + 2 > kMaxVectors)
        return "the model has too many layers";
      for (const graph::Node* join : joins) {
        if (network_.layers == 0) return about(*join, "comes before the first Linear");
        forks_.emplace_back(join, network_.op_count);
        model_.add(Op::Fork);
      }
      if (node.inputs[node.as<graph::Add>() != nullptr ? 1 : 0] != current)
        return about(node, "is not part of one chain");
      std::string obstacle = std::visit([&](const auto& kind) { return add(kind, node); }, node.operation);
      if (!obstacle.empty()) return obstacle;
      current = node.outputs[0];
    }
    // The vectors' numbers follow those of all the layers, so they must wait for the last.
    for (std::size_t i = 0; i < vectors_.size(); ++i)
      set_bias(network_.layers + static_cast<int>(i), vectors_[i]);
    for (Op& op : network_.ops) op.other += op.kind == Op::RowFunction ? network_.layers : 0;
    return obstacle_to_any_schedule(model_);
  }

 private:
  template <class... Parts>
  static std::string about(const graph::Node& node, const Parts&... parts) {
    if (!node.origin) return "the model has no Linear";
    return text("layer ", node.origin->path(), ", ", node.origin->layer->name(), ", ", parts...);
  }

  static std::string add(const auto& /*kind*/, const graph::Node& node) {
    return about(node, "has no fused form");
  }

  template <class Kind>
    requires(std::is_same_v<Kind, graph::Lookup> || std::is_same_v<Kind, graph::GridLookup>)
  static std::string add(const Kind& /*lookup*/, const graph::Node& node) {
    return about(node, "is fused only on the model's own inputs, with a table of its own and at most ",
                 kWidestStage, " outputs");
  }

  std::string add(const graph::Product& product, const graph::Node& node) {
    const int layer = network_.layers;
    if (product.transposes_a || !slots_.contains(node.inputs[1])) return about(node, "has no fused form");
    if (layer == kMaxLayers) return text("the model has more than ", kMaxLayers - 1, " hidden layers");
    if (layer > 0 && graph_.width(node.inputs[0]) > kWidestHidden)
      return about(node, "has more than ", kWidestHidden, " inputs");
    if (graph_.width(node.outputs[0]) > kWidestEnd)
      return about(node, "has more than ", kWidestEnd, " outputs");
    network_.widths[++network_.layers] = static_cast<int>(graph_.width(node.outputs[0]));
    network_.weight_offset[layer] = offset_of(node.inputs[1]);
    network_.inputs_first |= product.transposes_b ? 0U : 1U << layer;
    network_.weight_group[layer] = group_of(node.inputs[1]);
    set_bias(layer, node.inputs.size() > 2 ? node.inputs[2] : 0);
    return "";
  }

  std::string add(const graph::Dropout& dropout, const graph::Node& node) {
    if (dropout.function.rate > 0.0F || options_.keeps_idle_dropout)
      model_.add(Op::Dropout,
                 SeededDropout{dropout.function, graph::seed_of(node.origin.get(), options_.noise_seed)});
    return "";
  }

  std::string add(const graph::Fourier& /*fourier*/, const graph::Node& node) {
    if (node.inputs[0] != graph_.input) return about(node, "is not the first");
    if (graph_.width(node.outputs[0]) > kWidestEnd)
      return about(node, "has more than ", kWidestEnd, " outputs");
    network_.fourier_inputs =
        std::exchange(network_.widths[0], static_cast<int>(graph_.width(node.outputs[0])));
    network_.fourier_offset = offset_of(node.inputs[1]);
    return "";
  }

  std::string add(const graph::Activate& activate, const graph::Node& node) {
    if (network_.layers == 0) return about(node, "comes before the first Linear");
    model_.add(Op::Activation, activate.function, derivative_from_output(activate.function) ? 0 : 1);
    return "";
  }

  std::string add(const graph::RowFunction& row, const graph::Node& node) {
    if (network_.layers == 0) return about(node, "comes before the first Linear");
    model_.add(Op::RowFunction, row.function, static_cast<int>(node.inputs.size()) - 1, network_.vectors);
    for (const graph::Value vector : node.inputs | std::views::drop(1)) {
      network_.vector_level[network_.vectors++] = network_.layers;
      vectors_.push_back(vector);
    }
    return "";
  }

  std::string add(const graph::Add& /*add*/, const graph::Node& node) {
    if (forks_.back().first != &node) return about(node, "has a skip that crosses another");
    model_.add(Op::Join, {}, 0, forks_.back().second);
    forks_.pop_back();
    return "";
  }

  [[nodiscard]] i64 offset_of(graph::Value parameter) const {
    return storage_.slots[slots_.at(parameter)].offset;
  }
  [[nodiscard]] int group_of(graph::Value parameter) const {
    const math::Treatment treatment = options_.treatments[slots_.at(parameter)];
    return treatment.is_trained() ? treatment.group : -1;
  }
  void set_bias(int matrix, graph::Value bias) {
    network_.bias_offset[matrix] = bias == 0 ? -1 : offset_of(bias);
    network_.bias_group[matrix] = bias == 0 ? -1 : group_of(bias);
  }

  const ModelStorage& storage_;
  const graph::Graph& graph_;
  const MatchOptions& options_;
  Model& model_;
  Network& network_;
  std::map<graph::Value, std::size_t> slots_;
  /// The sums that a value skips ahead to, the outermost first.
  std::map<graph::Value, std::vector<const graph::Node*>> joins_;
  std::vector<std::pair<const graph::Node*, int>> forks_;  ///< The sums still to come, and their forks.
  graph::Values vectors_;
};

template <class Any>
std::vector<u32> padded_words(const Any& any) {
  std::vector<u32> words;
  append_words(words, any);
  words.push_back(0);
  return words;
}

}  // namespace

void Model::set_loss(const AnyLoss& chosen) {
  loss = chosen;
  append_words(settings, loss);
}

void Model::add(Op::Kind kind, const AnyFunction& function, int needs, int other) {
  network.ops[network.op_count++] = {kind, network.layers, static_cast<int>(settings.size()), needs, other};
  functions.push_back(function);
  append_words(settings, function);
}

std::vector<u32> words_of(const AnyRule& rule) { return padded_words(rule); }
std::vector<u32> words_of(const AnySchedule& schedule) { return padded_words(schedule); }

std::string match(const ModelStorage& storage, const MatchOptions& options, Model& model) {
  return Matcher(storage, options, model).match();
}

}  // namespace hl::fused
