#include "fused/stage.hpp"

#include <algorithm>
#include <limits>
#include <map>

namespace hl::fused {
namespace {

/// Neighbouring features, and how they come from the columns of a row.
struct Stretch {
  enum Kind : std::uint8_t { Plain, Embedding, Grid, Fourier };
  Kind kind;
  int column, inputs, features;
  bool is_exact = true;  ///< They have not been rounded.
  PlacedParameter parameter{};
  u32 categories = 0;
  const math::HashGrid* grid = nullptr;
};
using Stretches = std::vector<Stretch>;

Stretch plain(std::int64_t column, std::int64_t count, bool is_exact = true) {
  return {Stretch::Plain, static_cast<int>(column), static_cast<int>(count), static_cast<int>(count),
          is_exact};
}

/// Each `result_of` is empty for a node that the stage cannot stand for.
class StageMatcher {
 public:
  using Find = std::function<std::optional<PlacedParameter>(graph::Value)>;

  StageMatcher(const graph::Graph& graph, const Find& find)
      : graph_(graph), find_(find), uses_(graph.uses()) {
    known_[graph.input] = {plain(0, graph.width(graph.input), graph.types[graph.input].dtype == DType::F32)};
  }

  /// Null if it is not of the stage.
  const Stretches* take(const graph::Node& node) {
    const graph::Value result = node.outputs[0];
    if (node.is_frozen() || node.inputs.empty() || !known_.contains(node.inputs[0]) ||
        !graph::is_batch(graph_.types[result].shape) || graph_.width(result) > kWidestStage)
      return nullptr;
    Stretches made = std::visit([&](const auto& kind) { return result_of(kind, node); }, node.operation);
    if (made.empty()) return nullptr;
    for (Stretch& own : made) own.is_exact = own.is_exact && graph_.types[result].dtype == DType::F32;
    return &(known_[result] = std::move(made));
  }

 private:
  static Stretches result_of(const auto& /*kind*/, const graph::Node& /*node*/) { return {}; }

  [[nodiscard]] Stretches result_of(const graph::Convert& convert, const graph::Node& node) const {
    return convert.stops_gradient ? Stretches() : known_.at(node.inputs[0]);
  }

  [[nodiscard]] Stretches result_of(const graph::Slice& slice, const graph::Node& node) const {
    const Stretches& from = known_.at(node.inputs[0]);
    if (slice.axis != 1 || from.size() > 1 || from[0].kind != Stretch::Plain) return {};
    return {plain(from[0].column + slice.begin, slice.end - slice.begin, from[0].is_exact)};
  }

  [[nodiscard]] Stretches result_of(const graph::Concat& concat, const graph::Node& node) const {
    Stretches all;
    std::int64_t length = 0;
    for (const graph::Value value : node.inputs) {
      if (!known_.contains(value)) return {};
      // A table's gradient comes from one stretch of features.
      if (uses_[value] > 1 && std::ranges::any_of(known_.at(value), [](const Stretch& own) {
            return own.kind != Stretch::Plain;
          }))
        return {};
      all.insert(all.end(), known_.at(value).begin(), known_.at(value).end());
      length += graph_.width(value);
    }
    return concat.axis == 1 && length == concat.length ? all : Stretches();
  }

  [[nodiscard]] Stretches result_of(const graph::Lookup& lookup, const graph::Node& node) const {
    const Stretch* from = columns_of(node);
    if (from == nullptr) return {};
    Stretches all;
    for (const graph::Lookup::Stretch& own : lookup.stretches(from->inputs)) {
      Stretch& made = all.emplace_back(plain(from->column + own.from, own.inputs));
      if (own.table == 0) continue;
      made = encoded(Stretch::Embedding, made, own.outputs, node.inputs[own.table]);
      made.categories = static_cast<u32>(lookup.columns[own.table - 1].categories);
    }
    return all;
  }

  [[nodiscard]] Stretches result_of(const graph::GridLookup& lookup, const graph::Node& node) const {
    const Stretch* from = columns_of(node);
    if (from == nullptr || lookup.orders != math::HashGrid::Orders{}) return {};
    Stretch made = encoded(Stretch::Grid, *from, lookup.grid.outputs(), node.inputs[1]);
    made.grid = &lookup.grid;
    return {made};
  }

  [[nodiscard]] Stretches result_of(const graph::Fourier& /*fourier*/, const graph::Node& node) const {
    const Stretch* from = columns_of(node);
    if (from == nullptr) return {};
    return {encoded(Stretch::Fourier, *from, graph_.width(node.outputs[0]), node.inputs[1])};
  }

  /// What a node encodes, if that is neighbouring columns in fp32, and its other inputs are its own
  /// parameters.
  [[nodiscard]] const Stretch* columns_of(const graph::Node& node) const {
    const Stretches& from = known_.at(node.inputs[0]);
    const bool owns = std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                                  [&](graph::Value value) { return find_(value) && uses_[value] == 1; });
    return owns && from.size() == 1 && from[0].kind == Stretch::Plain && from[0].is_exact ? from.data()
                                                                                          : nullptr;
  }

  [[nodiscard]] Stretch encoded(Stretch::Kind kind, const Stretch& from, std::int64_t features,
                                graph::Value parameter) const {
    return {kind,        from.column,
            from.inputs, static_cast<int>(features),
            true,        find_(parameter).value_or(PlacedParameter{})};
  }

  const graph::Graph& graph_;
  const Find& find_;
  std::vector<int> uses_;
  std::map<graph::Value, Stretches> known_;
};

void add_stretch(const Stretch& own, StageMatch& match) {
  StagePlan& plan = match.plan;
  const bool has_tables = own.kind == Stretch::Embedding || own.kind == Stretch::Grid;
  const int kind = has_tables ? Copy::Keys : own.kind == Stretch::Plain ? Copy::Features : Copy::Fourier;
  const int count = has_tables ? own.inputs : own.features;
  for (int first = 0; first < count; first += Copy::kLongest) {
    match.stage.copies.push_back({kind, own.column + (kind == Copy::Fourier ? 0 : first),
                                  (has_tables ? plan.keys : plan.features) + first,
                                  std::min(Copy::kLongest, count - first), first, own.inputs,
                                  own.features / 2, own.parameter.offset});
  }
  const math::Treatment treatment = own.parameter.treatment;
  const math::HashGrid grid =
      own.grid != nullptr ? *own.grid
                          : math::HashGrid{0, own.features, 1, false, {{0.0F, 0, 0, own.categories, true}}};
  for (int level = 0; has_tables && level < grid.levels; ++level) {
    match.stage.tables.push_back({grid.dimensions, grid.smoothstep, grid.level[level], plan.keys,
                                  plan.features + level * grid.features, grid.features,
                                  own.parameter.offset + i64{grid.level[level].first} * grid.features,
                                  treatment.is_trained() ? treatment.group : -1, treatment.is_sparse, 0,
                                  std::numeric_limits<int>::max()});
  }
  plan.keys += has_tables ? own.inputs : 0;
  plan.features += own.features;
}

void number_tables(Stage& stage, StagePlan& plan) {
  std::ranges::stable_partition(stage.tables, [](const Table& table) { return table.group >= 0; });
  for (int number = 0; number < std::ssize(stage.tables); ++number) {
    Table& table = stage.tables[number];
    for (int column = 0; column < table.width; column += 2) stage.pairs.push_back({number, column});
    if (table.group < 0) continue;
    table.first_sum = plan.sums;
    table.first_block = plan.blocks;
    plan.sums += math::round_up<i64>(table.elements(), 8);
    plan.blocks += static_cast<int>(ceil_div<i64>(table.elements(), Table::kBlockElements));
  }
  std::ranges::stable_sort(stage.pairs, {},
                           [&](ColumnPair pair) { return stage.tables[pair.table].level.entries; });
}

}  // namespace

StageMatch match_stage(const graph::Graph& graph,
                       const std::function<std::optional<PlacedParameter>(graph::Value)>& find) {
  StageMatcher matcher(graph, find);
  StageMatch match{};
  const Stretches* last = nullptr;
  bool is_needed = false;  // The passes themselves read plain inputs and Fourier features.
  for (const graph::Node& node : graph.nodes) {
    const Stretches* result = matcher.take(node);
    if (result == nullptr) break;
    last = result;
    ++match.nodes;
    is_needed = is_needed || (node.as<graph::Convert>() == nullptr && node.as<graph::Fourier>() == nullptr);
  }
  if (!is_needed) return {};
  for (const Stretch& own : *last) add_stretch(own, match);
  number_tables(match.stage, match.plan);
  return match;
}

}  // namespace hl::fused
