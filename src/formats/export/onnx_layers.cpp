#include "formats/export/onnx_layers.hpp"

#include <algorithm>
#include <numeric>

#include "formats/export/onnx_steps.hpp"

namespace hl::io::onnx {
namespace {

std::vector<Message> attributes_of(const rows::Window& window) {
  const rows::Slide& down = window.down;
  const rows::Slide& across = window.across;
  return {attribute("kernel_shape", Shape{down.taps, across.taps}),
          attribute("strides", Shape{down.stride, across.stride}),
          attribute("pads", Shape{down.padding, across.padding, down.padding, across.padding})};
}

/// Each value has its own shape, except that a scalar is [1].
class NodeWriter {
 public:
  NodeWriter(Graph& graph, const FrozenModel& model) : graph_(graph), model_(model) {}

  Value write_all(const Value& x) {
    names_[model_.graph.input] = x;
    for (const graph::Node& node : model_.graph.nodes) {
      const auto* elementwise = node.as<graph::Elementwise>();
      (elementwise != nullptr && compares(elementwise->step) ? truths_ : names_)[node.outputs[0]] =
          std::visit([&](const auto& kind) { return add(kind, node); }, node.operation);
    }
    return floats(model_.graph.output);
  }

 private:
  Value op(std::string_view operation, const std::vector<Value>& operands) {
    return graph_.node(operation, operands);
  }

  /// What no node has made yet is written when it is first read.
  Value floats(graph::Value value) {
    const auto [found, is_new] = names_.try_emplace(value);
    if (!is_new) return found->second;
    if (truths_.contains(value)) return found->second = graph_.cast(truths_.at(value), Type::Float);
    return found->second = model_.constants.contains(value)
                               ? full(model_.shape(value), model_.constants.at(value))
                               : graph_.constant(model_.parameters.at(value), model_.shape(value));
  }
  Value truth(graph::Value value) {
    return truths_.contains(value) ? truths_.at(value)
                                   : op("Not", {op("Equal", {floats(value), graph_.number(0)})});
  }
  Value input(const graph::Node& node, std::size_t i) { return floats(node.inputs[i]); }
  std::vector<Value> inputs(const graph::Node& node) {
    std::vector<Value> all;
    all.reserve(node.inputs.size());
    for (const graph::Value value : node.inputs) all.push_back(floats(value));
    return all;
  }

  /// A shape as a vector, with the number of rows that the run has.
  Value extents(const Shape& shape) {
    if (std::ranges::count(shape, kRows) == 0) return graph_.constant(shape.empty() ? Shape{1} : shape);
    if (rows_.empty()) rows_ = graph_.node("Shape", {names_.at(model_.graph.input)}, {attribute("end", 1)});
    std::vector<Value> parts;
    for (const std::int64_t extent : shape)
      parts.push_back(extent == kRows ? rows_ : graph_.constant(Shape{extent}));
    return graph_.node("Concat", parts, {attribute("axis", 0)});
  }
  Value full(const Shape& shape, float number) {
    return op("Expand", {graph_.number(number), extents(shape)});
  }
  Value reshaped(const Value& x, const Shape& shape) {
    return op("Reshape",
              {x, extents(std::ranges::count(shape, kRows) == 1 ? graph::with_rows(shape, -1) : shape)});
  }
  Value transposed(graph::Value value, std::int64_t first, std::int64_t second) {
    Shape order(model_.shape(value).size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[first], order[second]);
    return graph_.node("Transpose", {floats(value)}, {attribute("perm", order)});
  }
  Value sums(const Value& x, int axis) { return op("ReduceSum", {x, graph_.constant(Shape{axis})}); }
  Value row_means(const Value& x) { return graph_.node("ReduceMean", {x}, {attribute("axes", Shape{1})}); }

  static Value add(const auto& /*kind*/, const graph::Node& node) { refuse_to_export(node); }

  /// Constants stay single numbers, and the result is repeated if that leaves it short.
  Value add(const graph::Elementwise& elementwise, const graph::Node& node) {
    // onnxruntime's Sigmoid has no digits left near 0, which shows once a formula takes its logarithm.
    if (elementwise.step == math::Step::Logistic && model_.graph.is_traced)
      return op("Reciprocal", {op("Add", {op("Exp", {op("Neg", {input(node, 0)})}), graph_.number(1)})});
    std::vector<Value> operands;
    graph::Types spread;
    for (const graph::Value value : node.inputs) {
      if (model_.constants.contains(value)) {
        operands.push_back(graph_.number(model_.constants.at(value)));
        continue;
      }
      operands.push_back(elementwise.step == math::Step::Where && operands.empty() ? truth(value)
                                                                                   : floats(value));
      spread.push_back(model_.graph.types[value]);
    }
    const Value y = add_step(graph_, elementwise.step, operands);
    const Shape& shape = model_.shape(node.outputs[0]);
    return graph::Elementwise{elementwise.step}.types(spread)[0].shape == shape
               ? y
               : op("Expand", {y, extents(shape)});
  }

  Value add(const graph::Reshape& reshape, const graph::Node& node) {
    return reshaped(input(node, 0), reshape.shape);
  }
  Value add(const graph::Transpose& transpose, const graph::Node& node) {
    return transposed(node.inputs[0], transpose.first, transpose.second);
  }
  Value add(const graph::Slice& slice, const graph::Node& node) {
    return op("Slice", {input(node, 0), graph_.constant(Shape{slice.begin}),
                        graph_.constant(Shape{slice.end}), graph_.constant(Shape{slice.axis})});
  }

  Value add(const graph::Concat& concat, const graph::Node& node) {
    std::vector<Value> parts;
    std::int64_t done = 0;
    const auto add_zeros_up_to = [&](std::int64_t end) {
      Shape gap = model_.shape(node.outputs[0]);
      gap[concat.axis] = end - done;
      if (end > done) parts.push_back(full(gap, 0));
    };
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      add_zeros_up_to(concat.offsets[i]);
      parts.push_back(input(node, i));
      done = concat.offsets[i] + model_.shape(node.inputs[i])[concat.axis];
    }
    add_zeros_up_to(concat.length);
    return graph_.node("Concat", parts, {attribute("axis", concat.axis)});
  }

  Value add(const graph::Reduce& reduce, const graph::Node& node) {
    const Value x = input(node, 0);
    if (reduce.reduction == Reduction::Sum) return sums(x, reduce.axis);
    const auto along = [&](std::string_view operation, const Value& of) {
      return graph_.node(operation, {of}, {attribute("axes", Shape{reduce.axis})});
    };
    if (reduce.reduction == Reduction::Mean) return along("ReduceMean", x);
    // The engine counts NaN as the largest, and ONNX does not say.
    const Value marks = graph_.cast(op("IsNaN", {x}), Type::Float);
    const Value has_nan = graph_.cast(along("ReduceMax", marks), Type::Bool);
    if (reduce.reduction == Reduction::Max)
      return op("Where", {has_nan, graph_.number(math::not_a_number()), along("ReduceMax", x)});
    return graph_.cast(
        graph_.node("ArgMax", {op("Where", {has_nan, marks, x})}, {attribute("axis", reduce.axis)}),
        Type::Float);
  }

  struct Picks {
    Value indices;  ///< 0 in place of what is not an index.
    Value faults;   ///< NaN there, and 0 elsewhere.
  };
  Picks picks_of(const Value& numbers, std::int64_t length) {
    const Value is_index = op("And", {op("Equal", {op("Abs", {op("Floor", {numbers})}), numbers}),
                                      op("Less", {numbers, graph_.cast(extents({length}), Type::Float)})});
    const Value zero = graph_.number(0);
    return {graph_.cast(op("Where", {is_index, numbers, zero}), Type::Int64),
            op("Where", {is_index, zero, graph_.number(math::not_a_number())})};
  }

  Value add(const graph::Gather& gather, const graph::Node& node) {
    const Picks picks = picks_of(input(node, 1), model_.shape(node.inputs[0])[gather.axis]);
    return op("Add", {graph_.node("GatherElements", {input(node, 0), picks.indices},
                                  {attribute("axis", gather.axis)}),
                      picks.faults});
  }

  Value add(const graph::Scatter& scatter, const graph::Node& node) {
    const Picks picks = picks_of(input(node, 1), scatter.length);
    const Value whole = graph_.node("ScatterElements",
                                    {full(model_.shape(node.outputs[0]), 0), picks.indices, input(node, 0)},
                                    {attribute("axis", scatter.axis), attribute("reduction", "add")});
    return op("Add", {whole, sums(picks.faults, scatter.axis)});
  }

  Value add(const graph::Product& product, const graph::Node& node) {
    std::vector<Value> operands = inputs(node);
    for (const std::size_t i : {0U, 1U}) {
      if (model_.shape(node.inputs[i]).size() != 2)
        operands[i] = graph_.node("Flatten", {operands[i]}, {attribute("axis", -1)});
    }
    const Value y = graph_.node("Gemm", operands,
                                {attribute("transA", product.transposes_a ? 1 : 0),
                                 attribute("transB", product.transposes_b ? 1 : 0)});
    const Shape& shape = model_.shape(node.outputs[0]);
    return shape.size() == 2 ? y : reshaped(y, shape);
  }

  Value add(const graph::BatchedProduct& product, const graph::Node& node) {
    const std::int64_t last = std::ssize(model_.shape(node.outputs[0])) - 1;
    const auto factor = [&](graph::Value value, bool transposes) {
      return transposes ? transposed(value, last - 1, last) : floats(value);
    };
    return op("MatMul",
              {factor(node.inputs[0], product.transposes_a), factor(node.inputs[1], product.transposes_b)});
  }

  Value add(const graph::Convolution& convolution, const graph::Node& node) {
    return graph_.node("Conv", inputs(node), attributes_of(convolution.window));
  }

  Value add(const graph::Pool& pool, const graph::Node& node) {
    const Value x = input(node, 0);
    std::vector<Message> attributes = attributes_of(pool.window);
    if (node.inputs.size() == 1) {
      attributes.push_back(attribute("count_include_pad", 1));
      return graph_.node("AveragePool", {x}, attributes);
    }
    if (node.inputs[1] == node.inputs[0]) return graph_.node("MaxPool", {x}, attributes);
    return op("Gather", {reshaped(x, {-1}), graph_.second_of("MaxPool", {input(node, 1)}, attributes)});
  }

  Value add(const graph::RowFunction& row, const graph::Node& node) {
    Value x = input(node, 0);
    if (const auto* norm = std::get_if<math::Normalize>(&row.function)) {
      if (norm->centres != 0.0F) x = op("Sub", {x, row_means(x)});
      x = op("Div", {x, op("Sqrt", {op("Add", {row_means(op("Mul", {x, x})), graph_.number(norm->eps)})})});
    } else {
      x = op(name_of(row.function), {x});
    }
    if (node.inputs.size() > 1) x = op("Mul", {x, input(node, 1)});
    return node.inputs.size() > 2 ? op("Add", {x, input(node, 2)}) : x;
  }

  Value add(const graph::Fourier& /*kind*/, const graph::Node& node) {
    const Value turns = graph_.node("Gemm", inputs(node), {attribute("transB", 1)});
    // Whole turns are dropped first, as the engine does.
    const Value angles = op("Mul", {op("Sub", {turns, op("Round", {turns})}), graph_.number(math::kTurn)});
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
  std::map<graph::Value, Value> truths_;  ///< The results of comparisons, as booleans.
  Value rows_;
};

}  // namespace

Value add_layers(Graph& graph, const FrozenModel& model, const Value& x) {
  return NodeWriter(graph, model).write_all(x);
}

}  // namespace hl::io::onnx
