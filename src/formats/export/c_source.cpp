#include "formats/export/c_source.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "hotloop/error.hpp"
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

/// Each in terms of the value v and the layer's argument a.
const std::map<std::string, std::string>& activations() {
  static const std::map<std::string, std::string> formulas{
      {"ReLU", "v < 0 ? 0 : v"},
      {"LeakyReLU", "v > 0 ? v : a * v"},
      {"ELU", "v > 0 ? v : a * expm1f(v)"},
      {"GELU", "v * (0.5f + 0.5f * erff(0.70710678f * v))"},
      {"GELUTanh", "v / (1 + expf(-1.59576912f * v * (1 + 0.044715f * v * v)))"},
      {"SiLU", "v / (1 + expf(-v))"},
      {"Softplus", "(v > 0 ? v : 0) + log1pf(expf(-fabsf(a * v))) / a"},
      {"Mish", "v * tanhf(log1pf(expf(v)))"},
      {"Sigmoid", "1 / (1 + expf(-v))"},
      {"Tanh", "tanhf(v)"},
      {"Sine", "sinf(6.2831855f * remainderf(v * (a / 6.2831855f), 1))"}};
  return formulas;
}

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

/// Each layer works in place on the current buffer, or fills a new one.
class NetworkWriter {
 public:
  void add_function(const std::string& name, const Sequential& model, bool scales) {
    buffers_ = 0;
    body_ += text("\n/* A network alone: @_inputs values in, @_outputs out. */\nstatic inline void ", name,
                  "(const float *input, float *output) {\n");
    std::string x = copy_of("input", model.input_width());
    for (const FrozenLayer& layer : freeze(model, scales)) x = write(layer, x);
    line("memcpy(output, ", x, ", sizeof ", x, ");");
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

  std::string embedding(const FrozenLayer& layer, const std::string& x) {
    std::string y = buffer(layer.outputs);
    std::int64_t to = 0;
    for (const EmbeddingPart& part : parts_of(layer)) {
      const std::int64_t width = part.table != nullptr ? part.table->shape[1] : part.count;
      const std::string cell = text(x, "[", part.from, "]");
      const std::string value = part.table == nullptr
                                    ? text(x, "[", part.from, " + i]")
                                    : text(cell, " >= 0 && ", cell, " < ", part.table->shape[0], " ? ",
                                           stored(*part.table), "[(long)", cell, " * ", width, " + i] : NAN");
      loop(width, y, "[", to, " + i] = ", value, ";");
      to += width;
    }
    return y;
  }

  std::string write(const FrozenLayer& layer, const std::string& x) {
    const std::string& kind = layer.kind;
    const std::int64_t n = layer.inputs;
    if (kind == "Embedding") return embedding(layer, x);
    const std::string weight = layer.parameters.empty() ? "NULL" : stored(layer.parameters[0]);
    const std::string bias = layer.parameters.size() < 2 ? "NULL" : stored(layer.parameters[1]);
    const auto argument = [&](std::size_t i) { return literal(static_cast<float>(layer.arguments[i])); };

    if (kind == "Linear" || kind == "FourierFeatures") {
      std::string y = buffer(layer.outputs);
      const std::int64_t m = layer.parameters[0].shape[0];
      line("@_linear(", x, ", ", n, ", ", weight, ", ", bias, ", ", y, ", ", m, ");");
      if (kind == "Linear") return y;
      loop(m, "{ const float a = 6.2831855f * remainderf(", y, "[i], 1); ", y, "[i] = sinf(a); ", y, "[", m,
           " + i] = cosf(a); }");
      return y;
    }
    if (kind == "Residual") {
      std::string y = copy_of(x, n);
      for (const FrozenLayer& inner : layer.layers) y = write(inner, y);
      loop(n, x, "[i] += ", y, "[i];");
    } else if (kind == "Affine") {
      loop(n, x, "[i] = ", x, "[i] * ", weight, "[i] + ", bias, "[i];");
    } else if (kind == "LayerNorm" || kind == "RMSNorm") {
      normalizes_ = true;
      line("@_normalize(", x, ", ", n, ", ", argument(1), ", ", weight, ", ", bias, ");");
    } else if (kind == "Softmax" || kind == "LogSoftmax") {
      line("@_softmax(", x, ", ", n, kind == "Softmax" ? ", 0);" : ", 1);");
    } else if (const auto formula = activations().find(kind); formula != activations().end()) {
      loop(n, "{ const float v = ", x, "[i]", layer.arguments.empty() ? "" : ", a = " + argument(0), "; ", x,
           "[i] = ", formula->second, "; }");
    } else {
      throw ValueError(kind + " cannot be exported to C");
    }
    return x;
  }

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
    writer.add_function(models.size() == 1 ? "@_forward" : text("@_member", i), models[i], scales);
  return text("enum { @_inputs = ", models[0].input_width(), ", @_outputs = ", models[0].output_width(),
              " };\n", writer.source());
}

}  // namespace hl::io::c
