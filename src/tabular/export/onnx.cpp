// A table model as ONNX: the encoder's features, the layers, and the way back to labels or units.
#include <limits>
#include <numeric>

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

Value mean_features(Graph& graph, const Value& categories, const Group& group, const io::RawColumns& raw) {
  std::vector<Value> parts;
  for (std::size_t i = 0; i < group.features.size(); ++i) {
    std::vector<double> means = raw.values[group.positions[i]];
    std::vector<std::int64_t> places(means.size());
    std::iota(places.begin(), places.end(), 0);
    means.push_back(0.0);
    const Value place =
        graph.node("LabelEncoder", {graph.columns(categories, {group.columns[i]})},
                   {attribute("keys_strings", raw.spellings[group.positions[i]]),
                    attribute("values_int64s", places), attribute("default_int64", std::ssize(places))});
    parts.push_back(graph.node("Gather", {graph.constant(means), place}));
  }
  return graph.cast(graph.node("Concat", parts, {attribute("axis", 1)}), Type::Float);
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
    Group& group =
        groups[raw.is_category[feature.column] && feature.kind != Kind::Mean ? Kind::Equals : feature.kind];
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
                    : kind == Kind::Mean ? mean_features(graph, categories, group, raw)
                                         : number_features(graph, numbers, group));
    for (const std::int64_t own : group.positions) order[own] = joined++;
  }
  return graph.columns(graph.node("Concat", parts, {attribute("axis", 1)}), order);
}

/// The members' answers: logits, or the standardized targets.
struct Joined {
  Value outputs;
  Value spread{};  ///< Of each column. A lone network has none.
};

Joined add_members(Graph& graph, const TableModel& model, const Value& features) {
  std::vector<Value> answers;
  answers.reserve(model.members());
  for (std::int64_t member = 0; member < model.members(); ++member)
    answers.push_back(add_layers(graph, io::freeze(model.network(member), /*scales=*/true), features));
  if (answers.size() == 1) return {answers[0]};
  const auto weighted_mean = [&](std::vector<Value> values) {
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = graph.node("Mul", {values[i], graph.number(static_cast<float>(model.weights()[i]))});
    return graph.node("Sum", values);
  };
  const bool classifies = model.encoder().target().task == Task::Classify;
  for (Value& answer : answers) answer = classifies ? graph.node("Softmax", {answer}) : answer;
  const Value mean = weighted_mean(answers);
  for (Value& answer : answers) {
    const Value difference = graph.node("Sub", {answer, mean});
    answer = graph.node("Mul", {difference, difference});
  }
  const Value spread = graph.node("Sqrt", {weighted_mean(answers)});
  if (!classifies) return {mean, spread};
  return {graph.node("Log", {graph.node("Max", {mean, graph.number(std::numeric_limits<float>::min())})}),
          spread};
}

Value flat(Graph& graph, const Value& column) {
  return graph.node("Squeeze", {column, graph.constant(Shape{1})});
}

void add_classes(Graph& graph, const TableModel& model, const Joined& answers) {
  const std::vector<std::string>& classes = model.encoder().target().classes;
  const Calibration& calibration = model.calibration();
  const auto plus = [&](const Value& logits, const std::vector<double>& added) {
    return added.empty()
               ? logits
               : graph.node("Add", {logits, graph.constant(std::vector<float>(added.begin(), added.end()))});
  };
  const Value outputs = plus(answers.outputs, calibration.shift);
  const Value best = graph.node("ArgMax", {outputs}, {attribute("axis", 1)});
  graph.output("prediction", graph.node("Gather", {graph.constant(classes), flat(graph, best)}), Type::String,
               0);
  const Value scaled = graph.node("Mul", {outputs, graph.number(static_cast<float>(calibration.scale))});
  graph.output("probabilities", graph.node("Softmax", {plus(scaled, calibration.bias)}), Type::Float,
               std::ssize(classes));
  if (answers.spread.empty()) return;
  const Value spread = graph.node("GatherElements", {answers.spread, best}, {attribute("axis", 1)});
  graph.output("spread", graph.cast(flat(graph, spread), Type::Double), Type::Double, 0);
}

void add_amounts(Graph& graph, const std::vector<TargetColumn>& targets, const Joined& answers) {
  const auto each = [&](double TargetColumn::* field) {
    std::vector<double> values;
    values.reserve(targets.size());
    for (const TargetColumn& target : targets) values.push_back(target.*field);
    return graph.constant(values);
  };
  const std::int64_t width = targets.size() > 1 ? std::ssize(targets) : 0;
  const auto in_units = [&](const Value& standard) {
    const Value wide = graph.cast(width > 0 ? standard : flat(graph, standard), Type::Double);
    return graph.node("Mul", {wide, each(&TargetColumn::deviation)});
  };
  graph.output("prediction", graph.node("Add", {in_units(answers.outputs), each(&TargetColumn::mean)}),
               Type::Double, width);
  if (!answers.spread.empty()) graph.output("spread", in_units(answers.spread), Type::Double, width);
}

}  // namespace

void export_onnx(const TableModel& model, const std::filesystem::path& path) {
  const Encoder& encoder = model.encoder();
  const io::RawColumns raw(encoder);
  Graph graph;
  const Value features = add_features(graph, encoder, raw);
  const Joined answers = add_members(graph, model, features);
  if (encoder.target().task == Task::Classify) {
    add_classes(graph, model, answers);
  } else {
    add_amounts(graph, encoder.targets(), answers);
  }
  io::Json targets;
  for (const TargetColumn& target : encoder.targets()) targets.push_back(target.name);
  write_atomically(path, graph.model({{"numbers", io::Json(raw.numbers).dump()},
                                      {"dates", io::Json(raw.dates).dump()},
                                      {"day_first", io::Json(raw.day_first).dump()},
                                      {"first_years", io::Json(raw.first_years).dump()},
                                      {"categories", io::Json(raw.categories).dump()},
                                      {"classes", io::Json(encoder.target().classes).dump()},
                                      {"targets", targets.dump()},
                                      {"target", encoder.target().name}}));
}

}  // namespace hl
