#include "formats/export/onnx_steps.hpp"

namespace hl::io::onnx {
namespace {

// ONNX lacks these two. The forms here keep their accuracy near 0.

Value add_exponential_minus_one(Graph& graph, const Value& x) {
  return graph.node("Mul", {graph.node("Tanh", {graph.node("Mul", {x, graph.number(0.5F)})}),
                            graph.node("Add", {graph.node("Exp", {x}), graph.number(1)})});
}

Value add_log_of_one_plus(Graph& graph, const Value& x) {
  const Value one = graph.number(1);
  const Value sum = graph.node("Add", {x, one});
  const Value error = graph.node("Div", {graph.node("Sub", {graph.node("Sub", {sum, one}), x}), sum});
  // The error is NaN at -1 and at infinity.
  return graph.node("Sub", {graph.node("Log", {sum}),
                            graph.node("Where", {graph.node("IsNaN", {error}), graph.number(0), error})});
}

}  // namespace

Value add_step(Graph& graph, math::Step step, const std::vector<Value>& operands) {
  using enum math::Step;
  const auto as = [&](std::string_view operation) { return graph.node(operation, operands); };
  // clang-format off
  switch (step) {
    case Copy:                break;
    case Exponential:         return as("Exp");
    case ExponentialMinusOne: return add_exponential_minus_one(graph, operands[0]);
    case Logarithm:           return as("Log");
    case LogOfOnePlus:        return add_log_of_one_plus(graph, operands[0]);
    case SquareRoot:          return as("Sqrt");
    case Sine:                return as("Sin");
    case Cosine:              return as("Cos");
    case HyperbolicTangent:   return as("Tanh");
    case Logistic:            return as("Sigmoid");
    case ErrorFunction:       return as("Erf");
    case Rectified:           return as("Relu");
    case Magnitude:           return as("Abs");
    case Floor:               return as("Floor");
    case Round:               return as("Round");
    case Add:                 return as("Add");
    case Subtract:            return as("Sub");
    case Multiply:            return as("Mul");
    case Divide:              return as("Div");
    case Power:               return as("Pow");
    case Minimum:             return as("Min");
    case Maximum:             return as("Max");
    case Less:                return as("Less");
    case LessOrEqual:         return as("LessOrEqual");
    case Equal:               return as("Equal");
    case Where:               return as("Where");
  }
  // clang-format on
  return operands[0];
}

}  // namespace hl::io::onnx
