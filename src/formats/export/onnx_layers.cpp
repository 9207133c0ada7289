#include "formats/export/onnx_layers.hpp"

#include <numbers>
#include <numeric>

#include "hotloop/error.hpp"

namespace hl::io::onnx {
namespace {

class LayerWriter {
 public:
  LayerWriter(Graph& graph, const FrozenLayer& layer) : graph_(graph), layer_(layer) {}

  Value write(const Value& x) {
    const std::string& kind = layer_.kind;
    if (kind == "Linear") return linear(x);
    if (kind == "Residual") return op("Add", {x, add_layers(graph_, layer_.layers, x)});
    if (kind == "Affine") return affine(x);
    if (kind == "LayerNorm") return affine(normalized(op("Sub", {x, row_means(x)})));
    if (kind == "RMSNorm") return affine(normalized(x));
    if (kind == "Embedding") return embedding(x);
    if (kind == "FourierFeatures") return fourier(x);
    if (kind == "Softmax" || kind == "LogSoftmax" || kind == "Sigmoid" || kind == "Tanh")
      return op(kind, {x});
    if (kind == "ReLU") return op("Relu", {x});
    if (kind == "LeakyReLU") return above_zero_or(x, times(x, argument(0)));
    if (kind == "ELU") return above_zero_or(x, times(op("Elu", {x}), argument(0)));
    if (kind == "GELU") return gated(x, op("Erf", {times(x, 1 / std::numbers::sqrt2)}));
    if (kind == "GELUTanh") {
      const Value inner = op("Add", {x, times(op("Mul", {x, op("Mul", {x, x})}), 0.044715)});
      return gated(x, op("Tanh", {times(inner, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)}));
    }
    if (kind == "SiLU") return op("Mul", {x, op("Sigmoid", {x})});
    if (kind == "Softplus") return times(op("Softplus", {times(x, argument(0))}), 1 / argument(0));
    if (kind == "Mish") return op("Mul", {x, op("Tanh", {op("Softplus", {x})})});
    if (kind == "Sine") return op("Sin", {angle(times(x, argument(0) / kTurn))});
    throw ValueError(kind + " cannot be exported to ONNX");
  }

 private:
  static constexpr double kTurn = 2 * std::numbers::pi;

  Value op(std::string_view operation, const std::vector<Value>& inputs) {
    return graph_.node(operation, inputs);
  }
  Value scalar(double value) { return graph_.constant(std::vector{static_cast<float>(value)}); }
  Value times(const Value& x, double factor) { return op("Mul", {x, scalar(factor)}); }
  Value parameter(std::size_t i) {
    return graph_.constant(layer_.parameters[i].values, layer_.parameters[i].shape);
  }
  [[nodiscard]] double argument(std::size_t i) const { return layer_.arguments[i]; }

  Value above_zero_or(const Value& x, const Value& other) {
    return op("Where", {op("Greater", {x, scalar(0)}), x, other});
  }
  /// For a gate from -1 to 1.
  Value gated(const Value& x, const Value& gate) {
    return op("Mul", {times(x, 0.5), op("Add", {gate, scalar(1)})});
  }
  /// Whole turns are dropped first, as the engine does.
  Value angle(const Value& turns) { return times(op("Sub", {turns, op("Round", {turns})}), kTurn); }
  Value row_means(const Value& x) { return graph_.node("ReduceMean", {x}, {attribute("axes", Shape{1})}); }
  Value normalized(const Value& x) {
    return op("Div", {x, op("Sqrt", {op("Add", {row_means(op("Mul", {x, x})), scalar(argument(1))})})});
  }
  Value affine(const Value& x) {
    const Value scaled = op("Mul", {x, parameter(0)});
    return layer_.parameters.size() > 1 ? op("Add", {scaled, parameter(1)}) : scaled;
  }

  Value linear(const Value& x) {
    std::vector<Value> inputs{x, parameter(0)};
    if (layer_.parameters.size() > 1) inputs.push_back(parameter(1));
    return graph_.node("Gemm", inputs, {attribute("transB", 1)});
  }

  Value fourier(const Value& x) {
    const Value angles = angle(linear(x));
    return graph_.node("Concat", {op("Sin", {angles}), op("Cos", {angles})}, {attribute("axis", 1)});
  }

  Value embedding(const Value& x) {
    std::vector<Value> pieces;
    for (const EmbeddingPart& part : parts_of(layer_)) {
      std::vector<std::int64_t> which(part.count);
      std::iota(which.begin(), which.end(), part.from);
      pieces.push_back(graph_.columns(x, which));
      if (part.table == nullptr) continue;
      const Value table = graph_.constant(part.table->values, part.table->shape);
      pieces.back() = op("Flatten", {op("Gather", {table, graph_.cast(pieces.back(), Type::Int64)})});
    }
    return graph_.node("Concat", pieces, {attribute("axis", 1)});
  }

  Graph& graph_;
  const FrozenLayer& layer_;
};

}  // namespace

Value add_layers(Graph& graph, const std::vector<FrozenLayer>& layers, Value x) {
  for (const FrozenLayer& layer : layers) x = LayerWriter(graph, layer).write(x);
  return x;
}

}  // namespace hl::io::onnx
