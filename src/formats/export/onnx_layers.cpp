#include "formats/export/onnx_layers.hpp"

#include <numeric>

#include "formats/export/formula.hpp"

namespace hl::io::onnx {
namespace {

class NodeWriter final : FormulaWriter {
 public:
  NodeWriter(Graph& graph, const FrozenModel& model) : graph_(graph), model_(model) {}

  Value write_all(const Value& x) {
    names_[model_.graph.input] =
        model_.input_scale == 1.0F ? x : op("Mul", {x, constant(model_.input_scale)});
    for (const graph::Node& node : model_.graph.nodes)
      names_[node.outputs[0]] = std::visit([&](const auto& kind) { return add(kind, node); }, node.operation);
    return names_.at(model_.graph.output);
  }

 private:
  Value op(std::string_view operation, const std::vector<Value>& inputs) {
    return graph_.node(operation, inputs);
  }
  Value stored(const FrozenValues& own) { return graph_.constant(own.values, own.shape); }
  Value input(const graph::Node& node, std::size_t i) {
    const auto [found, is_new] = names_.try_emplace(node.inputs[i]);
    if (is_new) found->second = stored(model_.parameters.at(node.inputs[i]));
    return found->second;
  }
  /// Whole turns are dropped first, as the engine does.
  Value angle(const Value& turns) {
    return op("Mul", {op("Sub", {turns, op("Round", {turns})}), constant(math::kTurn)});
  }
  Value row_means(const Value& x) { return graph_.node("ReduceMean", {x}, {attribute("axes", Shape{1})}); }

  Value constant(float value) override { return graph_.constant(std::vector{value}); }

  Value write(Step step, const std::vector<Value>& operands) override {
    static const std::map<Step, const char*> operators{
        {Step::Add, "Add"},           {Step::Subtract, "Sub"},
        {Step::Multiply, "Mul"},      {Step::Divide, "Div"},
        {Step::Exponential, "Exp"},   {Step::Rectified, "Relu"},
        {Step::Logistic, "Sigmoid"},  {Step::HyperbolicTangent, "Tanh"},
        {Step::ErrorFunction, "Erf"}, {Step::Magnitude, "Abs"},
        {Step::AtMost, "Min"}};
    const Value& x = operands[0];
    if (step == Step::SineOfTurns) return op("Sin", {angle(x)});
    if (step == Step::IfPositive)
      return op("Where", {op("Greater", {x, constant(0)}), operands[1], operands[2]});
    // ONNX lacks these two. The forms here keep their accuracy near 0.
    if (step == Step::ExponentialMinusOne)
      return op("Mul",
                {op("Tanh", {op("Mul", {x, constant(0.5F)})}), op("Add", {op("Exp", {x}), constant(1)})});
    if (step == Step::LogOfOnePlus) {
      const Value sum = op("Add", {x, constant(1)});
      const Value rounding = op("Sub", {op("Sub", {sum, constant(1)}), x});
      return op("Sub", {op("Log", {sum}), op("Div", {rounding, sum})});
    }
    return op(operators.at(step), operands);
  }

  static Value add(const auto& /*kind*/, const graph::Node& node) { refuse_to_export(node); }
  Value add(const graph::Activate& /*kind*/, const graph::Node& node) {
    return activation(node, input(node, 0));
  }
  Value add(const graph::Dropout& /*kind*/, const graph::Node& node) { return input(node, 0); }
  Value add(const graph::Add& /*kind*/, const graph::Node& node) {
    return op("Add", {input(node, 0), input(node, 1)});
  }

  Value add(const graph::Product& product, const graph::Node& node) {
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (std::size_t i = 0; i < node.inputs.size(); ++i) inputs.push_back(input(node, i));
    return graph_.node("Gemm", inputs,
                       {attribute("transA", product.transposes_a ? 1 : 0),
                        attribute("transB", product.transposes_b ? 1 : 0)});
  }

  Value add(const graph::RowFunction& row, const graph::Node& node) {
    Value x = input(node, 0);
    if (const auto* norm = std::get_if<math::Normalize>(&row.function)) {
      if (norm->centres != 0.0F) x = op("Sub", {x, row_means(x)});
      x = op("Div", {x, op("Sqrt", {op("Add", {row_means(op("Mul", {x, x})), constant(norm->eps)})})});
    } else {
      x = op(name_of(row.function), {x});
    }
    if (node.inputs.size() > 1) x = op("Mul", {x, input(node, 1)});
    return node.inputs.size() > 2 ? op("Add", {x, input(node, 2)}) : x;
  }

  Value add(const graph::BatchNormalize& /*kind*/, const graph::Node& node) {
    const Affine affine = model_.folded(node);
    return op("Add", {op("Mul", {input(node, 0), stored(affine.factor)}), stored(affine.shift)});
  }

  Value add(const graph::Fourier& /*kind*/, const graph::Node& node) {
    const Value angles = angle(add(graph::Product{.transposes_b = true}, node));
    return graph_.node("Concat", {op("Sin", {angles}), op("Cos", {angles})}, {attribute("axis", 1)});
  }

  Value add(const graph::Lookup& lookup, const graph::Node& node) {
    std::vector<Value> pieces;
    for (const graph::Lookup::Stretch& stretch : lookup.stretches(model_.graph.width(node.inputs[0]))) {
      std::vector<std::int64_t> which(stretch.inputs);
      std::iota(which.begin(), which.end(), stretch.from);
      pieces.push_back(graph_.columns(input(node, 0), which));
      if (stretch.table == 0) continue;
      pieces.back() = op(
          "Flatten", {op("Gather", {input(node, stretch.table), graph_.cast(pieces.back(), Type::Int64)})});
    }
    return graph_.node("Concat", pieces, {attribute("axis", 1)});
  }

  Graph& graph_;
  const FrozenModel& model_;
  std::map<graph::Value, Value> names_;
};

}  // namespace

Value add_layers(Graph& graph, const FrozenModel& model, const Value& x) {
  return NodeWriter(graph, model).write_all(x);
}

}  // namespace hl::io::onnx
