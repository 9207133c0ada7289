// A table model as ONNX: the encoder's features, the layers, and the way back to labels or units.
#include <limits>

#include "formats/export/onnx_layers.hpp"
#include "formats/model/json.hpp"
#include "hotloop/export.hpp"
#include "tabular/export/raw_columns.hpp"
#include "tensor/system.hpp"

namespace hl {
namespace {

using io::onnx::attribute;
using io::onnx::Graph;
using io::onnx::Type;
using io::onnx::Value;
using Kind = Feature::Kind;

/// Features that the same few nodes compute side by side.
struct Group {
  std::vector<Feature> features;
  std::vector<std::int64_t> columns;    ///< In the raw input.
  std::vector<std::int64_t> positions;  ///< Among all features.
};

Value number_features(Graph& graph, const Value& numbers, const Group& group) {
  const auto each = [&](double Feature::* field) {
    std::vector<double> values;
    values.reserve(group.features.size());
    for (const Feature& feature : group.features) values.push_back(feature.*field);
    return graph.constant(values);
  };
  const Value x = graph.columns(numbers, group.columns);
  const Value present = graph.node("Equal", {x, x});  // Not every runtime has IsNaN for doubles.
  const Kind kind = group.features[0].kind;
  if (kind == Kind::Missing) return graph.cast(graph.node("Not", {present}), Type::Float);
  const Value scaled =
      graph.node("Mul", {graph.node("Sub", {x, each(&Feature::shift)}), each(&Feature::scale)});
  const Value value =
      kind == Kind::Sine
          ? graph.node("Sin", {scaled})
          : graph.node("Min", {graph.node("Max", {scaled, each(&Feature::low)}), each(&Feature::high)});
  return graph.node("Where",
                    {present, graph.cast(value, Type::Float), graph.cast(each(&Feature::fill), Type::Float)});
}

/// Strings can be compared only in later opsets, so each cell first becomes the position of its feature.
Value category_features(Graph& graph, const Value& categories, const Group& group,
                        const io::RawColumns& raw) {
  std::vector<std::vector<std::string>> words(raw.categories.size());
  std::vector<std::vector<std::int64_t>> positions(raw.categories.size());
  for (std::size_t i = 0; i < group.features.size(); ++i) {
    for (const std::string& word : raw.spellings[group.positions[i]]) {
      words[group.columns[i]].push_back(word);
      positions[group.columns[i]].push_back(group.positions[i]);
    }
  }
  std::vector<Value> coded;
  coded.reserve(words.size());
  for (std::int64_t column = 0; column < std::ssize(words); ++column) {
    coded.push_back(
        graph.node("LabelEncoder", {graph.columns(categories, {column})},
                   {attribute("keys_strings", words[column]), attribute("values_int64s", positions[column]),
                    attribute("default_int64", -1)}));
  }
  const Value found = graph.columns(graph.node("Concat", coded, {attribute("axis", 1)}), group.columns);
  return graph.cast(graph.node("Equal", {found, graph.constant(group.positions)}), Type::Float);
}

/// Turns the values that the training declared as missing into NaN.
Value without_sentinels(Graph& graph, Value numbers, const io::RawColumns& raw) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  for (const io::RawColumns::Sentinel& sentinel : raw.sentinels) {
    std::vector<double> by_column;
    by_column.reserve(raw.is_date.size());
    for (const bool is_date : raw.is_date)
      by_column.push_back(is_date == sentinel.for_dates ? sentinel.value : kNaN);
    const Value matches = graph.node("Equal", {numbers, graph.constant(by_column)});
    numbers = graph.node("Where", {matches, graph.constant(std::vector{kNaN}), numbers});
  }
  return numbers;
}

Value add_features(Graph& graph, const Encoder& encoder, const io::RawColumns& raw) {
  std::map<Kind, Group> groups;
  std::int64_t position = 0;
  for (const Feature& feature : encoder.features()) {
    Group& group = groups[raw.is_category[feature.column] ? Kind::Equals : feature.kind];
    group.features.push_back(feature);
    group.columns.push_back(raw.place[feature.column]);
    group.positions.push_back(position++);
  }
  const auto input = [&](const char* name, Type type, const std::vector<std::string>& columns) {
    return columns.empty() ? Value() : graph.input(name, type, std::ssize(columns));
  };
  const Value numbers = without_sentinels(graph, input("numbers", Type::Double, raw.numbers), raw);
  const Value categories = input("categories", Type::String, raw.categories);

  std::vector<Value> parts;
  std::vector<std::int64_t> order(position);
  std::int64_t joined = 0;
  for (const auto& [kind, group] : groups) {
    parts.push_back(kind == Kind::Equals ? category_features(graph, categories, group, raw)
                                         : number_features(graph, numbers, group));
    for (const std::int64_t own : group.positions) order[own] = joined++;
  }
  return graph.columns(graph.node("Concat", parts, {attribute("axis", 1)}), order);
}

Value in_units(Graph& graph, const TargetColumn& target, const Value& standard) {
  return graph.node("Mul",
                    {graph.cast(standard, Type::Double), graph.constant(std::vector{target.deviation})});
}

/// The members' answers: probabilities, or the standardized target.
struct Joined {
  Value mean;
  Value spread{};  ///< Of each column. A lone network has none.
};

Joined add_members(Graph& graph, const TableModel& model, const Value& features) {
  std::vector<Value> answers;
  for (std::int64_t member = 0; member < model.members(); ++member) {
    const Value outputs = add_layers(graph, io::freeze(model.network(member), /*scales=*/true), features);
    const bool classifies = model.encoder().target().task == Task::Classify;
    answers.push_back(classifies ? graph.node("Softmax", {outputs}) : outputs);
  }
  if (answers.size() == 1) return {answers[0]};
  const Value mean = graph.node("Mean", answers);
  for (Value& answer : answers) {
    const Value difference = graph.node("Sub", {answer, mean});
    answer = graph.node("Mul", {difference, difference});
  }
  return {mean, graph.node("Sqrt", {graph.node("Mean", answers)})};
}

void add_answers(Graph& graph, const TargetColumn& target, const Joined& answers) {
  const auto flat = [&](const Value& column) {
    return graph.node("Squeeze", {column, graph.constant(Shape{1})});
  };
  if (target.task == Task::Classify) {
    const Value best = graph.node("ArgMax", {answers.mean}, {attribute("axis", 1)});
    graph.output("prediction", graph.node("Gather", {graph.constant(target.classes), flat(best)}),
                 Type::String, 0);
    graph.output("probabilities", answers.mean, Type::Float, std::ssize(target.classes));
    if (answers.spread.empty()) return;
    const Value spread = graph.node("GatherElements", {answers.spread, best}, {attribute("axis", 1)});
    graph.output("spread", graph.cast(flat(spread), Type::Double), Type::Double, 0);
    return;
  }
  const Value scaled = in_units(graph, target, flat(answers.mean));
  graph.output("prediction", graph.node("Add", {scaled, graph.constant(std::vector{target.mean})}),
               Type::Double, 0);
  if (!answers.spread.empty())
    graph.output("spread", in_units(graph, target, flat(answers.spread)), Type::Double, 0);
}

}  // namespace

void export_onnx(const TableModel& model, const std::filesystem::path& path) {
  const Encoder& encoder = model.encoder();
  const io::RawColumns raw(encoder);
  Graph graph;
  const Value features = add_features(graph, encoder, raw);
  add_answers(graph, encoder.target(), add_members(graph, model, features));
  write_atomically(path, graph.model({{"numbers", io::Json(raw.numbers).dump()},
                                      {"dates", io::Json(raw.dates).dump()},
                                      {"day_first", io::Json(raw.day_first).dump()},
                                      {"first_years", io::Json(raw.first_years).dump()},
                                      {"categories", io::Json(raw.categories).dump()},
                                      {"classes", io::Json(encoder.target().classes).dump()},
                                      {"target", encoder.target().name}}));
}

}  // namespace hl
