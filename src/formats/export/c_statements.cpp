#include "formats/export/c_statements.hpp"

#include <algorithm>
#include <span>

#include "formats/export/c_source.hpp"
#include "tensor/text.hpp"

namespace hl::io::c {
namespace {

/// A, B and C stand for the operands.
std::string_view form_of(math::Step step) {
  using enum math::Step;
  // clang-format off
  switch (step) {
    case Copy:                return "A";
    case Exponential:         return "expf(A)";
    case ExponentialMinusOne: return "expm1f(A)";
    case Logarithm:           return "logf(A)";
    case LogOfOnePlus:        return "log1pf(A)";
    case SquareRoot:          return "sqrtf(A)";
    case Sine:                return "sinf(A)";
    case Cosine:              return "cosf(A)";
    case HyperbolicTangent:   return "tanhf(A)";
    case Logistic:            return "1 / (1 + expf(-A))";
    case ErrorFunction:       return "erff(A)";
    case Rectified:           return "A < 0 ? 0 : A";
    case Magnitude:           return "fabsf(A)";
    case Floor:               return "floorf(A)";
    case Round:               return "rintf(A)";
    case Add:                 return "A + B";
    case Subtract:            return "A - B";
    case Multiply:            return "A * B";
    case Divide:              return "A / B";
    case Power:               return "powf(A, B)";
    case Minimum:             return "B < A || B != B ? B : A";
    case Maximum:             return "B > A || B != B ? B : A";
    case Less:                return "A < B ? 1.0f : 0.0f";
    case LessOrEqual:         return "A <= B ? 1.0f : 0.0f";
    case Equal:               return "A == B ? 1.0f : 0.0f";
    case Where:               return "A != 0 ? B : C";
  }
  // clang-format on
  return {};
}

/// The head of a loop.
std::string counting(std::string_view index, std::int64_t count) {
  return text("for (int ", index, " = 0; ", index, " < ", count, "; ++", index, ") ");
}

/// Loops over every element of a shape.
struct Loops {
  explicit Loops(const Shape& shape) {
    for (const std::int64_t extent : shape) {
      indices.push_back(extent == 1 ? "0" : text("i", indices.size()));
      if (extent != 1) heads += counting(indices.back(), extent);
    }
  }
  /// The indices, with that of one axis replaced.
  [[nodiscard]] Indices with(int axis, std::string index) const {
    Indices changed = indices;
    changed[axis] = std::move(index);
    return changed;
  }
  [[nodiscard]] Indices moved(int axis, std::int64_t by) const {
    return with(axis, text("(", indices[axis], " + ", by, ")"));
  }

  Indices indices;
  std::string heads;
};

/// Loops over the taps of a window that lie in the image, at the stop that the last two of `stop` name.
struct Taps {
  Taps(const rows::Window& window, const Loops& stop) {
    const auto along = [&](const rows::Slide& slide, std::string_view tap, const std::string& place) {
      std::string pixel = text("(", place, " * ", slide.stride, " + ", tap, " - ", slide.padding, ")");
      heads += counting(tap, slide.taps);
      if (slide.padding > 0) heads += text("if (", pixel, " >= 0 && ", pixel, " < ", slide.pixels, ") ");
      heads += "\n      ";
      return pixel;
    };
    y = along(window.down, "u", stop.indices[2]);
    x = along(window.across, "v", stop.indices[3]);
  }

  std::string heads, y, x;
};

constexpr const char* kExceeds = "(!(own <= largest) && largest == largest)";  // As math::Maximum has it.

std::string is_index(std::int64_t length) {
  return text("pick >= 0 && pick < ", length, " && pick == floorf(pick)");
}

class StatementWriter {
 public:
  StatementWriter(const FrozenModel& model, Memory& memory) : model_(model), memory_(memory) {}

  std::string write_all() {
    const std::vector<graph::Node>& nodes = model_.graph.nodes;
    for (auto node = nodes.begin(); node != nodes.end();) {
      // A run ends with its layer: a long chain of library calls in one loop would wait on each in turn.
      const auto end_of_run = std::find_if(node, nodes.end(), [&](const graph::Node& own) {
        return own.as<graph::Elementwise>() == nullptr || own.origin != node->origin ||
               shape(own.outputs[0]) != shape(node->outputs[0]);
      });
      if (end_of_run != node) {
        add_run({node, end_of_run});
        node = end_of_run;
        continue;
      }
      std::visit([&](const auto& kind) { add(kind, *node); }, node->operation);
      if (node->as<graph::RowFunction>() == nullptr) release(node->inputs);
      ++node;
    }
    return body_;
  }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    body_ += text("  ", parts..., "\n");
  }
  [[nodiscard]] Shape shape(graph::Value value) const { return memory_.shape(value); }
  std::string at(graph::Value value, const Indices& indices) { return memory_.at(value, indices); }
  /// "NULL" if the node has no such input.
  std::string input(const graph::Node& node, std::size_t i) {
    return i < node.inputs.size() ? memory_.name(node.inputs[i]) : "NULL";
  }
  void release(const graph::Values& values) {
    for (const graph::Value value : values) memory_.release(value);
  }

  /// Sets each element of a node's result to `value`, after the `work` that this needs.
  void fill(const graph::Node& node, const Loops& loops, const std::string& value,
            const std::string& work = "") {
    const std::string store = text(at(node.outputs[0], loops.indices), " = ", value, ";");
    line(loops.heads, work.empty() ? store : text("{\n    ", work, "\n    ", store, "\n  }"));
  }

  /// One loop for Elementwise nodes of one shape. It stores only what later nodes read.
  void add_run(std::span<const graph::Node> run) {
    const Loops loops(shape(run[0].outputs[0]));
    std::map<graph::Value, std::string> numbers;
    graph::Values repeated;
    line(loops.heads, "{");
    for (const graph::Node& node : run) {
      std::string formula;
      for (const char c : form_of(node.as<graph::Elementwise>()->step)) {
        const graph::Value operand = c >= 'A' && c <= 'C' ? node.inputs.at(c - 'A') : 0;
        formula += operand == 0                ? std::string(1, c)
                   : numbers.contains(operand) ? numbers[operand]
                                               : at(operand, loops.indices);
      }
      const std::string number = text("t", numbers.size());
      line("  const float ", numbers[node.outputs[0]] = number, " = ", formula, ";");
      // The stores come last, so they may overwrite an operand unless it broadcasts.
      for (const graph::Value value : node.inputs)
        memory_.count(value) == memory_.count(node.outputs[0]) ? memory_.release(value)
                                                               : repeated.push_back(value);
    }
    for (const auto& [value, number] : numbers) {
      if (memory_.will_be_read(value)) line("  ", at(value, loops.indices), " = ", number, ";");
    }
    line("}");
    release(repeated);
  }

  static void add(const auto& /*kind*/, const graph::Node& node) { refuse_to_export(node); }
  static void add(const graph::Reshape& /*kind*/, const graph::Node& /*node*/) {}

  void add(const graph::Transpose& transpose, const graph::Node& node) {
    const Loops loops(shape(node.outputs[0]));
    Indices from = loops.indices;
    std::swap(from[transpose.first], from[transpose.second]);
    fill(node, loops, at(node.inputs[0], from));
  }

  void add(const graph::Slice& slice, const graph::Node& node) {
    const Loops loops(shape(node.outputs[0]));
    fill(node, loops, at(node.inputs[0], loops.moved(slice.axis, slice.begin)));
  }

  void add(const graph::Concat& concat, const graph::Node& node) {
    std::int64_t covered = 0;
    for (const graph::Value part : node.inputs) covered += shape(part)[concat.axis];
    if (covered < concat.length) fill(node, Loops(shape(node.outputs[0])), "0");
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const Loops loops(shape(node.inputs[i]));
      const std::string to = at(node.outputs[0], loops.moved(concat.axis, concat.offsets[i]));
      line(loops.heads, to, " = ", at(node.inputs[i], loops.indices), ";");
    }
  }

  void add(const graph::Reduce& reduce, const graph::Node& node) {
    const Loops loops(shape(node.outputs[0]));
    const std::int64_t length = shape(node.inputs[0])[reduce.axis];
    const std::string x = at(node.inputs[0], loops.with(reduce.axis, "k"));
    if (reduce.reduction == Reduction::Sum || reduce.reduction == Reduction::Mean) {
      return fill(node, loops, reduce.reduction == Reduction::Sum ? "sum" : text("sum / ", length, ".0f"),
                  text("float sum = 0;\n    ", counting("k", length), "sum += ", x, ";"));
    }
    fill(node, loops, "taken",
         text("float largest = 0, taken = 0;\n    ", counting("k", length), "{\n      const float own = ", x,
              ";\n      if (k == 0 || ", kExceeds, ") { largest = own; taken = ",
              reduce.reduction == Reduction::Max ? "own" : "(float)k", "; }\n    }"));
  }

  void add(const graph::Gather& gather, const graph::Node& node) {
    const Loops loops(shape(node.outputs[0]));
    const std::string picked = at(node.inputs[0], loops.with(gather.axis, "(int)pick"));
    fill(node, loops, text(is_index(shape(node.inputs[0])[gather.axis]), " ? ", picked, " : NAN"),
         text("const float pick = ", at(node.inputs[1], loops.indices), ";"));
  }

  void add(const graph::Scatter& scatter, const graph::Node& node) {
    const Loops loops(shape(node.outputs[0]));
    const Indices from = loops.with(scatter.axis, "k");
    const std::string x = at(node.inputs[0], from);
    fill(node, loops, "sum",
         text("float sum = 0;\n    ", counting("k", shape(node.inputs[1])[scatter.axis]),
              "{\n      const float pick = ", at(node.inputs[1], from), ";\n      sum += pick == (float)",
              loops.indices[scatter.axis], " ? ", x, " : ", is_index(scatter.length), " ? 0 : NAN;\n    }"));
  }

  /// The shapes are those of a and b as stacks of matrices.
  void multiply(const auto& product, const graph::Node& node, const Shape& a, const Shape& b) {
    const Shape result{a[0], a[product.transposes_a ? 2 : 1], b[product.transposes_b ? 1 : 2]};
    const Loops loops(result);
    const Indices& i = loops.indices;
    const std::string left =
        memory_.at(node.inputs[0], a, product.transposes_a ? Indices{i[0], "k", i[1]} : loops.with(2, "k"));
    const std::string right =
        memory_.at(node.inputs[1], b, product.transposes_b ? Indices{i[0], i[2], "k"} : loops.with(1, "k"));
    const std::string start = node.inputs.size() > 2 ? at(node.inputs[2], i) : "0";
    line(loops.heads, "{\n    float sum = ", start, ";\n    ", counting("k", a[product.transposes_a ? 1 : 2]),
         "sum += ", left, " * ", right, ";\n    ", memory_.at(node.outputs[0], result, i), " = sum;\n  }");
  }
  /// Of matrices with that many lines; by default, of one matrix.
  [[nodiscard]] Shape stack_of(graph::Value value, std::optional<std::int64_t> lines = std::nullopt) const {
    const std::int64_t width = shape(value).back();
    const std::int64_t all = memory_.count(value) / width;
    return {all / lines.value_or(all), lines.value_or(all), width};
  }

  void add(const graph::BatchedProduct& product, const graph::Node& node) {
    const auto matrices = [&](graph::Value value) { return stack_of(value, shape(value).end()[-2]); };
    multiply(product, node, matrices(node.inputs[0]), matrices(node.inputs[1]));
  }

  /// The one line of the input times the transpose of the next, at the start of the node's result.
  void linear(const graph::Node& node) {
    const std::string x = input(node, 0);
    const std::string weight = input(node, 1);
    line("@_linear(", x, ", ", memory_.count(node.inputs[0]), ", ", weight, ", ", input(node, 2), ", ",
         memory_.name(node.outputs[0]), ", ", shape(node.inputs[1])[0], ");");
  }

  void add(const graph::Product& product, const graph::Node& node) {
    const Shape a = stack_of(node.inputs[0]);
    if (a[1] == 1 && !product.transposes_a && product.transposes_b) return linear(node);
    multiply(product, node, a, stack_of(node.inputs[1]));
  }

  void add(const graph::Convolution& convolution, const graph::Node& node) {
    const Loops loops(shape(node.outputs[0]));
    const Taps taps(convolution.window, loops);
    const Indices& i = loops.indices;
    const std::string pixel = at(node.inputs[0], {i[0], "k", taps.y, taps.x});
    const std::string weight = at(node.inputs[1], {i[1], "k", "u", "v"});
    fill(node, loops, node.inputs.size() > 2 ? "sum + " + at(node.inputs[2], {i[1]}) : "sum",
         text("float sum = 0;\n    ", counting("k", convolution.window.channels), taps.heads,
              "sum += ", pixel, " * ", weight, ";"));
  }

  void add(const graph::Pool& pool, const graph::Node& node) {
    const Loops loops(shape(node.outputs[0]));
    const Taps taps(pool.window, loops);
    const Indices pixel{loops.indices[0], loops.indices[1], taps.y, taps.x};
    const std::string x = at(node.inputs[0], pixel);
    if (node.inputs.size() == 1) {
      return fill(node, loops, text("sum / ", pool.window.taps(), ".0f"),
                  text("float sum = 0;\n    ", taps.heads, "sum += ", x, ";"));
    }
    fill(node, loops, "taken",
         text("float largest = 0, taken = 0;\n    int seen = 0;\n    ", taps.heads,
              "{\n        const float own = ", at(node.inputs[1], pixel), ";\n        if (!seen++ || ",
              kExceeds, ") { largest = own; taken = ", x, "; }\n      }"));
  }

  void add(const graph::Fourier& /*kind*/, const graph::Node& node) {
    linear(node);
    const std::string y = memory_.name(node.outputs[0]);
    const std::int64_t count = memory_.count(node.outputs[0]) / 2;
    line(counting("i", count), "{ const float a = 6.2831855f * remainderf(", y, "[i], 1); ", y,
         "[i] = sinf(a); ", y, "[", count, " + i] = cosf(a); }");
  }

  /// It releases its inputs itself, so as to work in place where it can.
  void add(const graph::RowFunction& row, const graph::Node& node) {
    const std::int64_t width = memory_.count(node.inputs[0]);
    const std::string x = input(node, 0);
    memory_.release(node.inputs[0]);
    const std::string y = memory_.name(node.outputs[0]);
    if (y != x) line("memcpy(", y, ", ", x, ", ", width, " * sizeof(float));");
    if (const auto* norm = std::get_if<math::Normalize>(&row.function)) {
      const std::string gain = input(node, 1);
      line("@_normalize(", y, ", ", width, ", ", literal(norm->eps), ", ", gain, ", ", input(node, 2), ");");
    } else {
      line("@_softmax(", y, ", ", width,
           std::holds_alternative<math::Softmax>(row.function) ? ", 0);" : ", 1);");
    }
    release({node.inputs.begin() + 1, node.inputs.end()});
  }

  void add(const graph::Lookup& lookup, const graph::Node& node) {
    const std::string x = input(node, 0);
    for (const graph::Lookup::Stretch& own : lookup.stretches(memory_.count(node.inputs[0]))) {
      const std::string cell = text(x, "[", own.from, "]");
      const std::string value =
          own.table == 0
              ? text(x, "[", own.from, " + i]")
              : text(cell, " >= 0 && ", cell, " < ", lookup.columns[own.table - 1].categories, " ? ",
                     input(node, own.table), "[(long)", cell, " * ", own.outputs, " + i] : NAN");
      line(counting("i", own.outputs), memory_.name(node.outputs[0]), "[", own.to, " + i] = ", value, ";");
    }
  }

  const FrozenModel& model_;
  Memory& memory_;
  std::string body_;
};

}  // namespace

std::string statements(const FrozenModel& model, Memory& memory) {
  return StatementWriter(model, memory).write_all();
}

}  // namespace hl::io::c
