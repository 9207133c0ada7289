#include "formats/export/c_source.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "formats/export/formula.hpp"
#include "tensor/text.hpp"

namespace hl::io::c {
namespace {

template <class T>
std::string decimal(T value) {
  std::array<char, 32> digits{};
  return {
      digits.data(),
      std::to_chars(digits.data(), digits.data() + digits.size(), value, std::chars_format::scientific).ptr};
}

/// Writes a formula as statements that each define one number.
class StatementWriter final : public FormulaWriter {
 public:
  std::string statements;

 private:
  std::string constant(float value) override { return literal(value); }

  std::string write(Step step, const std::vector<std::string>& operands) override {
    // A, B and C stand for the operands.
    static const std::map<Step, std::string_view> forms{
        {Step::Add, "A + B"},
        {Step::Subtract, "A - B"},
        {Step::Multiply, "A * B"},
        {Step::Divide, "A / B"},
        {Step::Exponential, "expf(A)"},
        {Step::ExponentialMinusOne, "expm1f(A)"},
        {Step::LogOfOnePlus, "log1pf(A)"},
        {Step::Rectified, "A < 0 ? 0 : A"},
        {Step::Logistic, "1 / (1 + expf(-A))"},
        {Step::HyperbolicTangent, "tanhf(A)"},
        {Step::ErrorFunction, "erff(A)"},
        {Step::Magnitude, "fabsf(A)"},
        {Step::SineOfTurns, "sinf(6.2831855f * remainderf(A, 1))"},
        {Step::AtMost, "B < A ? B : A"},
        {Step::IfPositive, "A > 0 ? B : C"}};
    std::string name = text("t", count_++);
    statements += text("    const float ", name, " = ");
    for (const char c : forms.at(step))
      statements += c >= 'A' && c <= 'C' ? operands.at(c - 'A') : std::string(1, c);
    statements += ";\n";
    return name;
  }

  int count_ = 0;
};

constexpr const char* kLinear = R"(
static inline void @_linear(const float *x, int n, const float *weight, const float *bias, float *y, int m) {
  for (int j = 0; j < m; ++j, weight += n) {
    float sum = 0;
    for (int i = 0; i < n; ++i) sum += weight[i] * x[i];
    y[j] = bias ? sum + bias[j] : sum;
  }
}
)";

constexpr const char* kNormalize = R"(
/* With a bias this is LayerNorm, and without one RMSNorm. */
static inline void @_normalize(float *x, int n, float eps, const float *weight, const float *bias) {
  float mean = 0, squares = 0;
  for (int i = 0; bias && i < n; ++i) mean += x[i];
  mean /= (float)n;
  for (int i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float scale = 1 / sqrtf(squares / (float)n + eps);
  for (int i = 0; i < n; ++i) x[i] = (x[i] - mean) * scale * weight[i] + (bias ? bias[i] : 0);
}
)";

constexpr const char* kSoftmax = R"(
static inline void @_softmax(float *x, int n, int logarithm) {
  float largest = x[0], sum = 0;
  for (int i = 1; i < n; ++i) largest = x[i] > largest ? x[i] : largest;
  for (int i = 0; i < n; ++i) sum += expf(x[i] - largest);
  for (int i = 0; i < n; ++i) x[i] = logarithm ? x[i] - largest - logf(sum) : expf(x[i] - largest) / sum;
}
)";

/// Each node works in place on its input's buffer if it can, or fills a new one.
class NetworkWriter {
 public:
  void add_function(const std::string& name, const FrozenModel& model) {
    model_ = &model;
    uses_ = model.graph.uses();
    buffers_ = 0;
    body_ += text("\n/* A network alone: @_inputs values in, @_outputs out. */\nstatic inline void ", name,
                  "(const float *input, float *output) {\n");
    const std::int64_t width = model.graph.width(model.graph.input);
    const std::string x = names_[model.graph.input] = copy_of("input", width);
    if (model.input_scale != 1.0F) loop(width, x, "[i] *= ", literal(model.input_scale), ";");
    for (const graph::Node& node : model.graph.nodes)
      names_[node.outputs[0]] = std::visit([&](const auto& kind) { return add(kind, node); }, node.operation);
    const std::string& y = names_[model.graph.output];
    line("memcpy(output, ", y, ", sizeof ", y, ");");
    body_ += "}\n";
  }

  [[nodiscard]] std::string source() const {
    return text(weights_, kLinear, normalizes_ ? kNormalize : "", kSoftmax, body_);
  }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    body_ += text("  ", parts..., "\n");
  }
  template <class... Parts>
  void loop(std::int64_t count, const Parts&... statement) {
    line("for (int i = 0; i < ", count, "; ++i) ", statement...);
  }

  std::string buffer(std::int64_t width) {
    std::string name = text("x", buffers_++);
    line("float ", name, "[", width, "];");
    return name;
  }
  std::string copy_of(const std::string& x, std::int64_t width) {
    std::string y = buffer(width);
    line("memcpy(", y, ", ", x, ", sizeof ", y, ");");
    return y;
  }
  std::string stored(const FrozenValues& values) {
    std::string name = text("@_weights", arrays_++);
    weights_ += array_of("float " + name, values.values);
    return name;
  }

  /// "NULL" if the node has no such input.
  std::string parameter(const graph::Node& node, std::size_t i) {
    return i < node.inputs.size() ? stored(model_->parameters.at(node.inputs[i])) : "NULL";
  }
  [[nodiscard]] std::int64_t width(graph::Value value) const { return model_->graph.width(value); }
  /// A buffer that holds the value, and may be overwritten.
  std::string writable(graph::Value value) {
    return uses_[value] == 1 ? names_[value] : copy_of(names_[value], width(value));
  }

  static std::string add(const auto& /*kind*/, const graph::Node& node) { refuse_to_export(node); }
  std::string add(const graph::Dropout& /*kind*/, const graph::Node& node) {
    return writable(node.inputs[0]);
  }

  std::string add(const graph::Add& /*kind*/, const graph::Node& node) {
    std::string y = writable(node.inputs[1]);
    loop(width(node.inputs[0]), y, "[i] += ", names_[node.inputs[0]], "[i];");
    return y;
  }

  std::string add(const graph::Activate& /*kind*/, const graph::Node& node) {
    std::string x = writable(node.inputs[0]);
    StatementWriter formula;
    const std::string y = formula.activation(node, x + "[i]");
    loop(width(node.inputs[0]), "{\n", formula.statements, "    ", x, "[i] = ", y, ";\n  }");
    return x;
  }

  /// The input times the transpose of the first parameter, at the start of the node's result.
  std::string linear(const graph::Node& node) {
    std::string y = buffer(width(node.outputs[0]));
    const std::string weight = parameter(node, 1);
    line("@_linear(", names_[node.inputs[0]], ", ", width(node.inputs[0]), ", ", weight, ", ",
         parameter(node, 2), ", ", y, ", ", model_->graph.types[node.inputs[1]].shape[0], ");");
    return y;
  }

  std::string add(const graph::Product& product, const graph::Node& node) {
    if (product.transposes_a || !product.transposes_b) refuse_to_export(node);
    return linear(node);
  }

  std::string add(const graph::Fourier& /*kind*/, const graph::Node& node) {
    std::string y = linear(node);
    const std::int64_t count = width(node.outputs[0]) / 2;
    loop(count, "{ const float a = 6.2831855f * remainderf(", y, "[i], 1); ", y, "[i] = sinf(a); ", y, "[",
         count, " + i] = cosf(a); }");
    return y;
  }

  std::string add(const graph::RowFunction& row, const graph::Node& node) {
    std::string x = writable(node.inputs[0]);
    if (const auto* norm = std::get_if<math::Normalize>(&row.function)) {
      normalizes_ = true;
      const std::string gain = parameter(node, 1);
      line("@_normalize(", x, ", ", width(node.inputs[0]), ", ", literal(norm->eps), ", ", gain, ", ",
           parameter(node, 2), ");");
    } else {
      line("@_softmax(", x, ", ", width(node.inputs[0]),
           std::holds_alternative<math::Softmax>(row.function) ? ", 0);" : ", 1);");
    }
    return x;
  }

  std::string add(const graph::BatchNormalize& /*kind*/, const graph::Node& node) {
    const Affine affine = model_->folded(node);
    std::string x = writable(node.inputs[0]);
    const std::string factor = stored(affine.factor);
    loop(width(node.inputs[0]), x, "[i] = ", x, "[i] * ", factor, "[i] + ", stored(affine.shift), "[i];");
    return x;
  }

  std::string add(const graph::Lookup& lookup, const graph::Node& node) {
    const std::string& x = names_[node.inputs[0]];
    std::string y = buffer(width(node.outputs[0]));
    for (const graph::Lookup::Stretch& own : lookup.stretches(width(node.inputs[0]))) {
      const std::string cell = text(x, "[", own.from, "]");
      const std::string value =
          own.table == 0
              ? text(x, "[", own.from, " + i]")
              : text(cell, " >= 0 && ", cell, " < ", lookup.columns[own.table - 1].categories, " ? ",
                     parameter(node, own.table), "[(long)", cell, " * ", own.outputs, " + i] : NAN");
      loop(own.outputs, y, "[", own.to, " + i] = ", value, ";");
    }
    return y;
  }

  const FrozenModel* model_ = nullptr;
  std::vector<int> uses_;
  std::map<graph::Value, std::string> names_;
  std::string weights_;
  std::string body_;
  int buffers_ = 0;
  int arrays_ = 0;
  bool normalizes_ = false;
};

}  // namespace

std::string literal(float value) { return decimal(value) + "f"; }

std::string literal(double value) {
  if (std::isinf(value)) return value < 0 ? "-HUGE_VAL" : "HUGE_VAL";
  return decimal(value);
}

std::string literal(const std::string& value) {
  std::string result = "\"";
  for (const char c : value) {
    const int byte = static_cast<unsigned char>(c);
    const bool plain = byte >= ' ' && byte <= '~' && std::string_view("\"\\?@*").find(c) == std::string::npos;
    result += plain ? std::string(1, c) : text("\\", byte / 64, byte / 8 % 8, byte % 8);
  }
  return result + '"';
}

std::string array(std::string_view declaration, const std::vector<std::string>& items) {
  constexpr std::size_t kColumns = 110;
  std::string source = text("static const ", declaration, "[] = {");
  std::size_t column = kColumns;
  for (const std::string& item : items) {
    if (column + item.size() + 2 > kColumns) {
      source += "\n ";
      column = 1;
    }
    source.append(" ").append(item).append(",");
    column += item.size() + 2;
  }
  return source + "\n};\n";
}

std::string networks(const std::vector<Sequential>& models, bool scales) {
  NetworkWriter writer;
  for (std::size_t i = 0; i < models.size(); ++i)
    writer.add_function(models.size() == 1 ? "@_forward" : text("@_member", i), freeze(models[i], scales));
  return text("enum { @_inputs = ", models[0].input_width(), ", @_outputs = ", models[0].output_width(),
              " };\n", writer.source());
}

}  // namespace hl::io::c
