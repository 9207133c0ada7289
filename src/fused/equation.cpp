// Works back from the objective's result. A value becomes a line for each of its elements in a row, a call of
// the network becomes leaves, and a derivative is taken on that code: where it reaches such a leaf, it asks
// for another channel.
#include "fused/equation.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "layers/lower.hpp"
#include "tensor/text.hpp"

namespace hl::fused::derivatives {
namespace {

using graph::Value;

constexpr std::size_t kMostNodes = 2000;
constexpr i64 kMostElements = 256;  ///< Of a value in a row.
constexpr i64 kMostParameters = 1 << 20;
constexpr const char* kNoChain = "the network is not one chain of Linear layers and activations";

void require_that(bool holds, const std::string& obstacle) {
  if (!holds) throw Obstacle(obstacle);
}

void require_at_most(i64 count, i64 most, const char* things) {
  require_that(count <= most, text("it takes up to ", most, " ", things, ", not ", count));
}

bool are_zero(const Lines& lines) {
  return std::ranges::count(lines, ScalarCode::kZero) == std::ssize(lines);
}

bool is_layer(const graph::Node& node) {
  return node.as<graph::Product>() != nullptr || node.as<graph::Fourier>() != nullptr;
}

/// The objective's graph as it was written: nothing is simplified, and no derivative is expanded.
graph::Graph written_graph(const ModelStorage& objective) {
  graph::Graph graph;
  graph.notes_derivatives = true;
  graph.input = graph.declare({{kRows, objective.widths[0]}, DType::F32});
  graph::Values inputs{graph.input};
  for (const ModelStorage::Slot& slot : objective.slots)
    inputs.push_back(declare_parameter(graph, slot.spec));
  graph.output = lower_layer(graph, *objective.layers[0], inputs);
  return graph;
}

/// The index of an element of a packed array.
Shape index_at(i64 place, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; place /= shape[axis]) index[axis] = place % shape[axis];
  return index;
}

/// The reverse, for an array that is broadcast to the index.
i64 place_of(const Shape& index, const Shape& shape) {
  i64 place = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    place = place * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  return place;
}

class EquationMatcher {
 public:
  EquationMatcher(const ModelStorage& objective, const std::vector<math::Treatment>& treatments)
      : objective_(objective), treatments_(treatments), graph_(written_graph(objective)) {
    require_that(graph_.nodes.size() + graph_.noted_derivatives.size() <= kMostNodes,
                 "the objective has too many operations for each row");
    require_at_most(objective.count, kMostParameters, "parameters");
    for (const graph::Node& node : graph_.nodes) makers_[node.outputs[0]] = &node;
    for (const auto& [result, derivative] : graph_.noted_derivatives) variables_.insert(derivative.x);
    made_.preactivation = code_.leaf();
    shapes_.parameter_count = static_cast<int>(objective.count);
    require_at_most(std::ssize(graph_.inputs()), Shapes::kMostParts, "parts of a data set");
    for (const Value input : graph_.inputs()) {
      require_at_most(graph_.width(input), kMostElements, "columns in a part of a data set");
      shapes_.part_widths[shapes_.parts++] = static_cast<int>(graph_.width(input));
      for (i64 i = 0; i < graph_.width(input); ++i)
        given_[input].push_back(made_.columns.emplace_back(code_.leaf()));
    }
  }

  Equation matched() {
    made_.loss = elements(graph_.output)[0];
    keep_needed_channels();
    check_rows_are_apart();
    return std::move(made_);
  }

 private:
  /// A Linear layer, or Fourier features, with the activation before it.
  struct Stage {
    Value weight;
    Value bias;
    bool is_fourier;
    Line activation = ScalarCode::kZero;

    bool operator==(const Stage&) const = default;
  };
  struct Result {
    int channel;
    int output;
  };

  // Values.

  [[nodiscard]] Shape row_shape(Value value) const { return graph::with_rows(graph_.types[value].shape, 1); }

  const Lines& elements(Value value) {
    if (elements_.contains(value)) return elements_[value];
    const Shape& shape = graph_.types[value].shape;
    const bool has_rows = !shape.empty() && shape[0] == kRows;
    require_that(std::ranges::count(shape, kRows) == (has_rows ? 1 : 0), "the objective ties rows together");
    require_at_most(graph::count_of(shape), kMostElements, "elements in a row of a value");
    Lines lines = computed(value);
    if (variables_.contains(value)) {
      require_that(has_rows, "a derivative is taken by a value that has no rows");
      for (Line& line : lines) line = code_.alias(line);
    }
    return elements_[value] = std::move(lines);
  }

  Lines computed(Value value) {
    if (given_.contains(value)) return given_[value];
    if (graph_.noted_derivatives.contains(value)) return derived(graph_.noted_derivatives[value]);
    if (!makers_.contains(value)) return scalars_of(value);
    const graph::Node& node = unfrozen_maker(value);
    if (node.as<graph::Product>() != nullptr) return called(node);
    if (node.as<graph::Reshape>() != nullptr) return elements(node.inputs[0]);
    Lines lines;
    for (i64 i = 0; i < graph::count_of(row_shape(value)); ++i)
      lines.push_back(element(node, index_at(i, row_shape(value))));
    return lines;
  }

  [[nodiscard]] const graph::Node& unfrozen_maker(Value value) const {
    require_that(!makers_.at(value)->is_frozen(), "the objective calls a model as frozen");
    return *makers_.at(value);
  }

  Line element(const graph::Node& node, Shape index) {
    const auto at = [&](Value input) { return elements(input)[place_of(index, row_shape(input))]; };
    if (ScalarCode::is_elementwise(node)) {
      Lines operands;
      for (const Value input : node.inputs) operands.push_back(at(input));
      return code_.apply(node, operands);
    }
    if (const auto* transpose = node.as<graph::Transpose>()) {
      std::swap(index[transpose->first], index[transpose->second]);
      return at(node.inputs[0]);
    }
    if (const auto* slice = node.as<graph::Slice>()) {
      index[slice->axis] += slice->begin;
      return at(node.inputs[0]);
    }
    if (const auto* concat = node.as<graph::Concat>()) {
      const i64 along = index[concat->axis];
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const i64 own = index[concat->axis] = along - concat->offsets[i];
        if (own >= 0 && own < row_shape(node.inputs[i])[concat->axis]) return at(node.inputs[i]);
      }
      return ScalarCode::kZero;
    }
    const auto* reduce = node.as<graph::Reduce>();
    if (reduce == nullptr || (reduce->reduction != Reduction::Sum && reduce->reduction != Reduction::Mean)) {
      throw Obstacle(text(node.origin ? node.origin->layer->name() : "the objective",
                          " needs more than arithmetic, slices, sums and means"));
    }
    const i64 length = graph_.types[node.inputs[0]].shape[reduce->axis];
    if (length == kRows) {
      require_that(reduce->reduction == Reduction::Mean, "the objective sums over the rows");
      return means_.emplace_back(code_.alias(at(node.inputs[0])));
    }
    Line total = ScalarCode::kZero;
    for (index[reduce->axis] = 0; index[reduce->axis] < length; ++index[reduce->axis])
      total = code_.sum(total, at(node.inputs[0]));
    return reduce->reduction == Reduction::Sum
               ? total
               : code_.product(total, code_.number(1.0F / static_cast<float>(length)));
  }

  // Parameters.

  /// The parameter that the value is, in whatever type; or 0.
  [[nodiscard]] Value parameter_in(Value value) const {
    if (std::ranges::count(graph_.parameters, value) > 0) return value;
    const auto* convert = makers_.contains(value) ? unfrozen_maker(value).as<graph::Convert>() : nullptr;
    return convert == nullptr || convert->stops_gradient ? 0 : parameter_in(makers_.at(value)->inputs[0]);
  }

  /// The kernels write each gradient in one place, so a parameter may have one part to play.
  std::size_t claimed_slot(Value parameter) {
    const std::size_t slot = std::ranges::find(graph_.parameters, parameter) - graph_.parameters.begin();
    require_that(claimed_.insert(slot).second,
                 text("the parameter '", objective_.slots[slot].spec.name, "' is used in two places"));
    return slot;
  }

  int claimed_offset(Value parameter) {
    return parameter == 0 ? -1 : static_cast<int>(objective_.slots[claimed_slot(parameter)].offset);
  }

  Lines scalars_of(Value parameter) {
    const std::size_t slot = claimed_slot(parameter);
    const ModelStorage::Slot& own = objective_.slots[slot];
    require_at_most(shapes_.scalars + own.count, Shapes::kMostScalars, "parameters outside the network");
    Lines lines;
    for (i64 i = 0; i < own.count; ++i) {
      shapes_.scalar_offset[shapes_.scalars++] = static_cast<int>(own.offset + i);
      lines.push_back(made_.scalars.emplace_back(code_.leaf()));
      if (treatments_[slot].is_trained()) trained_.push_back(lines.back());
    }
    return lines;
  }

  // The network.

  /// The layer of whose result each element of the value is one function, if there is one.
  [[nodiscard]] const graph::Node* layer_behind(Value value) const {
    std::set<Value> sources;
    for (std::set<Value> left{value}; !left.empty();) {
      const Value last = left.extract(std::prev(left.end())).value();
      const graph::Node* node = makers_.contains(last) ? &unfrozen_maker(last) : nullptr;
      const bool passes =
          node != nullptr &&
          (ScalarCode::is_elementwise(*node) ||
           (node->as<graph::Reshape>() != nullptr && row_shape(last) == row_shape(node->inputs[0])));
      passes ? left.insert(node->inputs.begin(), node->inputs.end()) : void(sources.insert(last));
    }
    if (sources.size() != 1 || !makers_.contains(*sources.begin())) return nullptr;
    const graph::Node* node = makers_.at(*sources.begin());
    return is_layer(*node) && row_shape(node->outputs[0]) == row_shape(value) ? node : nullptr;
  }

  [[nodiscard]] Stage stage_of(const graph::Node& node) const {
    const auto* product = node.as<graph::Product>();
    const Stage stage{parameter_in(node.inputs[1]), node.inputs.size() > 2 ? parameter_in(node.inputs[2]) : 0,
                      product == nullptr};
    require_that((stage.is_fourier || *product == graph::Product{.transposes_b = true}) &&
                     stage.weight != 0 && graph::is_batch(graph_.types[node.inputs[0]].shape),
                 kNoChain);
    return stage;
  }

  void require_no_layer_before(Value input) const {
    const std::vector<bool> leads = graph_.leading_to({input});
    std::string between;
    for (const graph::Node& node : graph_.nodes | std::views::reverse) {
      if (!leads[node.outputs[0]]) continue;
      require_that(!is_layer(node), kNoChain + between);
      if (between.empty() && node.origin && !ScalarCode::is_elementwise(node) && !node.may_share_memory())
        between = text(": it has ", node.origin->layer->name());
    }
  }

  Lines called(const graph::Node& last) {
    std::vector<Stage> stages{stage_of(last)};
    Value input = last.inputs[0];
    while (!stages.front().is_fourier) {
      const graph::Node* before = layer_behind(input);
      if (before == nullptr) break;
      const Stage stage = stage_of(*before);
      const Line source = stage.is_fourier ? code_.apply({graph::Activate{math::Sine{math::kTurn}}, {}, {}},
                                                         {made_.preactivation})
                                           : made_.preactivation;
      stages.front().activation = code_.element_of(graph_, input, {{before->outputs[0], source}});
      stages.insert(stages.begin(), stage);
      input = before->inputs[0];
    }
    require_no_layer_before(input);
    const Lines inputs = elements(input);
    if (stages_.empty()) adopt(stages);
    require_that(stages == stages_, kNoChain);
    const int value = channel({-1, {}, inputs});
    Lines outputs = results_[value];
    for (std::size_t i = 0; i < outputs.size() && stages.back().bias != 0; ++i)
      outputs[i] = code_.sum(outputs[i], elements(stages.back().bias)[i]);
    return outputs;
  }

  void adopt(const std::vector<Stage>& stages) {
    require_that(stages.size() > 1, kNoChain);
    require_at_most(std::ssize(stages), Shapes::kMostLayers, "layers");
    stages_ = stages;
    shapes_.has_fourier = stages[0].is_fourier;
    shapes_.widths[0] = static_cast<int>(row_shape(stages[0].weight)[1]);
    require_at_most(shapes_.widths[0], Shapes::kMostEnds, "inputs");
    for (const Stage& stage : stages) {
      const int layer = shapes_.layers++;
      const bool is_last = &stage == &stages.back();
      const i64 width = row_shape(stage.weight)[0] * (stage.is_fourier ? 2 : 1);
      require_at_most(width, is_last ? Shapes::kMostEnds : Shapes::kWidest,
                      is_last ? "outputs" : "features in a hidden layer");
      shapes_.widths[layer + 1] = static_cast<int>(width);
      shapes_.weight_offset[layer] = claimed_offset(stage.weight);
      shapes_.bias_offset[layer] = is_last ? -1 : claimed_offset(stage.bias);
      if (layer == 0) continue;
      made_.activations.push_back(stage.activation);
      if (shapes_.widths[layer] % kTile != 0) require_finite_at_zero(stage.activation);
    }
  }

  /// The padding of a tile holds zeros, and a NaN there would spread.
  void require_finite_at_zero(Line activation) {
    for (int order = 0; order <= 3; ++order) {
      require_that(math::is_finite(code_.value_at_zero(activation)),
                   "an activation or one of its derivatives is not finite at 0");
      activation = code_.derivative(activation, made_.preactivation);
    }
  }

  /// Its number, which it gets if it is new. A value has none to give yet.
  int channel(Channel wanted) {
    for (int i = 0; i < std::ssize(channels_); ++i) {
      if (channels_[i] == Channel{wanted.value < 0 ? i : wanted.value, wanted.pairs, wanted.inputs}) return i;
    }
    const auto number = static_cast<int>(channels_.size());
    if (wanted.value < 0) wanted.value = number;
    channels_.push_back(std::move(wanted));
    Lines& leaves = results_.emplace_back();
    for (int output = 0; output < shapes_.widths[shapes_.layers]; ++output)
      result_at_[leaves.emplace_back(code_.leaf())] = {number, output};
    return number;
  }

  // Derivatives.

  Lines input_derivatives(int of, Line x) {
    Lines inputs = channels_[of].inputs;
    for (Line& input : inputs) input = derivative(input, x);
    return inputs;
  }

  /// The channel that is the derivative of another; none if that is zero.
  std::optional<int> derived_channel(int of, Line x) {
    const int value = channels_[of].value;
    Channel made{value, {}, input_derivatives(of, x)};
    if (const std::optional<int> first = of == value ? std::nullopt : derived_channel(value, x)) {
      require_that(channels_[of].pairs.empty(), "the objective has a third derivative");
      made.pairs.emplace_back(std::min(of, *first), std::max(of, *first));
    }
    if (made.pairs.empty() && are_zero(made.inputs)) return std::nullopt;
    return channel(std::move(made));
  }

  /// With `defers`, the network's first derivatives count as constants.
  Line derivative(Line y, Line x, bool defers = false) {
    return code_.tangent(y, [&](Line line) -> std::optional<Line> {
      require_that(std::ranges::count(means_, line) == 0, "the objective ties rows together");
      if (line == x) return ScalarCode::kOne;
      if (!result_at_.contains(line)) return std::nullopt;
      const auto [of, output] = result_at_[line];
      if (defers && channels_[of].value != of && channels_[of].pairs.empty()) return ScalarCode::kZero;
      const std::optional<int> made = derived_channel(of, x);
      return made ? results_[*made][output] : ScalarCode::kZero;
    });
  }

  /// The network's second derivatives all enter with the factor that its value has, so one channel carries
  /// their sum.
  Line laplacian(Line y, const Lines& xs) {
    Line total = code_.tangent(y, [&](Line line) -> std::optional<Line> {
      if (!result_at_.contains(line)) return std::nullopt;
      const auto [of, output] = result_at_[line];
      if (channels_[of].value != of) return ScalarCode::kZero;
      Channel sum{of, {}, Lines(shapes_.widths[0], ScalarCode::kZero)};
      for (const Line x : xs) {
        const std::optional<int> first = derived_channel(of, x);
        if (!first) continue;
        sum.pairs.emplace_back(*first, *first);
        const Lines seconds = input_derivatives(*first, x);
        for (std::size_t i = 0; i < seconds.size(); ++i) sum.inputs[i] = code_.sum(sum.inputs[i], seconds[i]);
      }
      if (sum.pairs.empty()) return ScalarCode::kZero;
      const int made = channel(std::move(sum));
      return results_[made][output];
    });
    for (const Line x : xs) total = code_.sum(total, derivative(derivative(y, x), x, /*defers=*/true));
    return total;
  }

  Lines derived(const graph::Derivative& note) {
    Lines ys = elements(note.y);
    const Lines& all = elements(note.x);
    Lines xs = note.columns.empty() ? all : Lines();
    for (const i64 column : note.columns) xs.push_back(all[column]);
    if (note.kind == graph::Derivative::Gradient) {
      Line total = ScalarCode::kZero;
      for (const Line y : ys) total = code_.sum(total, y);
      ys = {total};
    }
    Lines lines;
    for (Line y : ys) {
      if (note.kind == graph::Derivative::Laplacian) {
        lines.push_back(laplacian(y, xs));
      } else if (note.kind == graph::Derivative::Partial) {
        for (const Line x : xs) y = derivative(y, x);
        lines.push_back(y);
      } else {
        for (const Line x : xs) lines.push_back(derivative(y, x));
      }
    }
    return lines;
  }

  // The whole.

  void keep_needed_channels() {
    const std::vector<bool> leads = code_.leading_to({made_.loss});
    std::map<int, int> numbers;  // The new ones, by the old.
    for (auto i = static_cast<int>(channels_.size()); i-- > 0;) {
      if (!numbers.contains(i) && std::ranges::none_of(results_[i], [&](Line x) -> bool { return leads[x]; }))
        continue;
      numbers.insert({{i, 0}, {channels_[i].value, 0}});
      for (const auto& [a, b] : channels_[i].pairs) numbers.insert({{a, 0}, {b, 0}});
    }
    require_that(!numbers.empty(), kNoChain);
    require_at_most(std::ssize(numbers), Shapes::kMostChannels, "values and derivatives of the network");
    for (auto& [old, number] : numbers) {
      number = shapes_.channels++;
      Channel& own = made_.channels.emplace_back(channels_[old]);
      own.value = numbers.at(own.value);
      for (auto& pair : own.pairs) pair = {numbers.at(pair.first), numbers.at(pair.second)};
      if (own.value == number) shapes_.value_channels |= 1U << static_cast<u32>(number);
      made_.results.insert(made_.results.end(), results_[old].begin(), results_[old].end());
    }
  }

  /// The kernels give the network's inputs no gradient, and take a mean over the rows as each row's own term.
  void check_rows_are_apart() const {
    Lines inputs;
    for (const Channel& own : made_.channels)
      inputs.insert(inputs.end(), own.inputs.begin(), own.inputs.end());
    const std::vector<bool> feeds = code_.leading_to(inputs);
    const auto is_fed = [&](Line line) -> bool { return feeds[line]; };
    for (const Lines& leaves : results_) require_that(std::ranges::none_of(leaves, is_fed), kNoChain);
    require_that(std::ranges::none_of(trained_, is_fed),
                 "the network's input depends on a trained parameter");
    const std::vector<bool> leads = code_.leading_to({made_.loss});
    const bool has_means = std::ranges::any_of(means_, [&](Line line) -> bool { return leads[line]; });
    Lines varying = made_.columns;
    varying.insert(varying.end(), made_.results.begin(), made_.results.end());
    require_that(std::ranges::none_of(means_, is_fed) &&
                     (!has_means || (!objective_.gives_rows && code_.is_affine(made_.loss, means_, varying))),
                 "the objective ties rows together");
  }

  const ModelStorage& objective_;
  const std::vector<math::Treatment>& treatments_;
  graph::Graph graph_;
  std::map<Value, const graph::Node*> makers_;
  std::set<Value> variables_;  ///< Those that derivatives are taken by.
  std::map<Value, Lines> given_;
  std::map<Value, Lines> elements_;
  std::set<std::size_t> claimed_;
  std::vector<Stage> stages_;

  Equation made_;
  ScalarCode& code_ = made_.code;
  Shapes& shapes_ = made_.shapes;
  std::vector<Channel> channels_;  ///< All that have been asked for.
  std::vector<Lines> results_;     ///< The leaves of each.
  std::map<Line, Result> result_at_;
  Lines means_;  ///< Over the rows.
  Lines trained_;
};

}  // namespace

Equation match(const ModelStorage& objective, const std::vector<math::Treatment>& treatments) {
  return EquationMatcher(objective, treatments).matched();
}

}  // namespace hl::fused::derivatives
