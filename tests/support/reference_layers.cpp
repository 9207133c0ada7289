// The reference's layers, and chains of them.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <stdexcept>
#include <utility>

#include "support/eigen_views.hpp"
#include "support/reference.hpp"

namespace hl::test::reference {
namespace {

using Parameters = std::span<const Array>;
using std::numbers::pi;

Array plus(const Array& a, const Array& b) { return combined(a, b, std::plus<>()); }
Array times(const Array& a, const Array& b) { return combined(a, b, std::multiplies<>()); }
Array column_sums(const Array& x) { return reduced(Reduction::Sum, x, 0); }

/// Keeps the axis, so that the result broadcasts.
Array along(Reduction reduction, const Array& x, int axis) {
  Array result = reduced(reduction, x, axis);
  result.shape.insert(result.shape.begin() + axis, 1);
  return result;
}

/// By way of fp32, which decides the ties.
double bf16(double x) { return converted(converted(x, DType::F32), DType::BF16); }
Array rounded_if(bool rounds, Array x) { return rounds ? mapped(std::move(x), bf16) : std::move(x); }
/// A factor of a product, or what skips a Residual.
Array operand(Mode mode, Array x) { return rounded_if(mode.rounding != Rounding::None, std::move(x)); }
/// What passes from one layer to the next.
Array stored(Mode mode, Array x) { return rounded_if(mode.rounding == Rounding::Layers, std::move(x)); }
/// What a function of rows keeps for its gradients.
Array kept(Mode mode, Array x) { return rounded_if(mode.rounding == Rounding::Rows, std::move(x)); }

double logistic(double x) { return 1.0 / (1.0 + std::exp(-x)); }
double sech_squared(double x) { return std::pow(std::cosh(x), -2.0); }
double log_one_plus_exp(double x) { return x > 40.0 ? x : std::log1p(std::exp(x)); }

struct Point {
  double value;
  double slope;  ///< From the input, where an implementation would start from the output.
};

Point activation_at(const LayerSpec& layer, double x) {
  const double a = layer.setting;
  switch (layer.kind) {
    case Kind::ReLU:
      return {x < 0.0 ? 0.0 : x, x > 0.0 ? 1.0 : 0.0};
    case Kind::Sigmoid:
      return {logistic(x), sech_squared(x / 2.0) / 4.0};
    case Kind::Tanh:
      return {std::tanh(x), sech_squared(x)};
    case Kind::LeakyReLU:
      return x > 0.0 ? Point{x, 1.0} : Point{a * x, a};
    case Kind::ELU:
      return x > 0.0 ? Point{x, 1.0} : Point{a * std::expm1(x), a * std::exp(x)};
    case Kind::GELU: {
      const double below = std::erfc(-x / std::numbers::sqrt2) / 2.0;
      return {x * below, below + x * std::exp(-x * x / 2.0) / std::sqrt(2.0 * pi)};
    }
    case Kind::GELUTanh: {
      const double inner = std::sqrt(2.0 / pi) * (x + 0.044715 * x * x * x);
      const double inner_slope = std::sqrt(2.0 / pi) * (1.0 + 3.0 * 0.044715 * x * x);
      const double gate = (1.0 + std::tanh(inner)) / 2.0;
      return {x * gate, gate + x * sech_squared(inner) * inner_slope / 2.0};
    }
    case Kind::SiLU:
      return {x * logistic(x), logistic(x) + x * sech_squared(x / 2.0) / 4.0};
    case Kind::Softplus:
      return {log_one_plus_exp(a * x) / a, logistic(a * x)};
    case Kind::Mish: {
      const double soft = log_one_plus_exp(x);
      return {x * std::tanh(soft), std::tanh(soft) + x * sech_squared(soft) * logistic(x)};
    }
    case Kind::Sine:
      return {std::sin(a * x), a * std::cos(a * x)};
    case Kind::Snake:
      return {x + (1.0 - std::cos(2.0 * a * x)) / (2.0 * a), 1.0 + 2.0 * std::sin(a * x) * std::cos(a * x)};
    default:
      throw std::invalid_argument("not an activation");
  }
}

/// The slope where the activation gives `y`, for those that need not keep their input.
std::optional<double> slope_at_output(const LayerSpec& layer, double y) {
  switch (layer.kind) {
    case Kind::ReLU:
    case Kind::LeakyReLU:
      return activation_at(layer, y).slope;
    case Kind::Sigmoid:
      return activation_at(layer, std::log(y / (1.0 - y))).slope;
    case Kind::Tanh:
      return activation_at(layer, std::atanh(y)).slope;
    case Kind::ELU:
      return y > 0.0 ? 1.0 : layer.setting + y;
    default:
      return std::nullopt;
  }
}

double slope_at(const LayerSpec& layer, double x, Rounding rounding) {
  const Point point = activation_at(layer, x);
  if (rounding == Rounding::Layers || rounding == Rounding::Stream) {
    if (const std::optional<double> slope = slope_at_output(layer, bf16(point.value))) return *slope;
  }
  return rounding == Rounding::Rows || rounding == Rounding::Stream ? bf16(point.slope) : point.slope;
}

Array log_softmax(const Array& x) {
  const Array shifted = difference(x, along(Reduction::Max, x, 1));
  const Array totals =
      along(Reduction::Sum, mapped(shifted, [](double value) { return std::exp(value); }), 1);
  return difference(shifted, mapped(totals, [](double total) { return std::log(total); }));
}

Array dropped(const LayerSpec& layer, const Array& x, Mode mode) {
  if (!mode.training) return x;
  const Tensor draws = Tensor::empty(x.shape, DType::F32, Device::cpu());
  Noise{layer.noise_seed, &mode.step}.uniform(draws);
  return combined(x, download(draws), [&](double value, double draw) {
    return value * (draw < static_cast<float>(layer.setting) ? 0.0 : 1.0 / (1.0 - layer.setting));
  });
}

/// LayerNorm, RMSNorm and BatchNorm.
class Norm {
 public:
  Norm(const LayerSpec& layer, Parameters parameters, const Array& x, Mode mode)
      : layer_(layer),
        parameters_(parameters),
        axis_(layer.kind == Kind::BatchNorm ? 0 : 1),
        measures_(axis_ == 1 || mode.training) {
    mean_ = !measures_ ? parameters[2] : layer.kind == Kind::RMSNorm ? filled({}, 0.0) : mean_of(x);
    const Array centred = difference(x, mean_);
    variance_ = measures_ ? mean_of(times(centred, centred)) : parameters[3];
    inverse_ = mapped(variance_, [&](double variance) { return 1.0 / std::sqrt(variance + layer.setting); });
    unit_ = times(centred, inverse_);
  }

  [[nodiscard]] Array output() const {
    const Array stretched = times(unit_, parameters_[0]);
    return parameters_.size() > 1 ? plus(stretched, parameters_[1]) : stretched;
  }

  [[nodiscard]] LayerGradients gradients(const Array& upstream, Mode mode) const {
    const Array unit = kept(mode, unit_);
    const Array of_unit = times(upstream, parameters_[0]);
    Array rest = of_unit;
    if (measures_) rest = difference(rest, times(unit, mean_of(times(of_unit, unit))));
    if (measures_ && layer_.kind != Kind::RMSNorm) rest = difference(rest, mean_of(of_unit));

    LayerGradients result{times(rest, inverse_), {column_sums(kept(mode, times(upstream, unit)))}};
    if (parameters_.size() > 1) result.parameters.push_back(column_sums(kept(mode, upstream)));
    if (layer_.kind == Kind::BatchNorm) {
      const auto rows = static_cast<double>(upstream.shape[0]);
      result.parameters.push_back(tracked(parameters_[2], mean_));
      result.parameters.push_back(tracked(parameters_[3], scaled(variance_, rows / (rows - 1.0))));
    }
    return result;
  }

 private:
  [[nodiscard]] Array mean_of(const Array& x) const { return along(Reduction::Mean, x, axis_); }
  [[nodiscard]] Array tracked(const Array& running, const Array& latest) const {
    if (!measures_) return running;
    return plus(running, scaled(difference({running.shape, latest.values}, running), layer_.momentum));
  }

  const LayerSpec& layer_;
  Parameters parameters_;
  int axis_;
  bool measures_;
  Array mean_, variance_, inverse_, unit_;
};

/// Calls `link(row, output column, source, index)` for each output of an Embedding. It copies that element of
/// table `source`, or of the input if `source` is past the tables.
template <class Link>
void each_link(const LayerSpec& layer, const Array& input, Link link) {
  for (std::int64_t row = 0; row < input.shape[0]; ++row) {
    std::int64_t to = 0;
    for (std::int64_t from = 0; from < layer.inputs; ++from) {
      const auto own = std::ranges::find(layer.columns, from, &CategoricalColumn::column);
      const bool passes = own == layer.columns.end();
      const std::int64_t first =
          passes ? row * layer.inputs + from : std::llround(input.at(row, from)) * own->width;
      for (std::int64_t i = 0; i < (passes ? 1 : own->width); ++i)
        link(row, to++, own - layer.columns.begin(), first + i);
    }
  }
}

Array embedded(const LayerSpec& layer, Parameters tables, const Array& input) {
  Array output = filled({input.shape[0], layer.outputs}, 0.0);
  each_link(layer, input, [&](std::int64_t row, std::int64_t to, std::size_t source, std::int64_t index) {
    output.at(row, to) = (source < tables.size() ? tables[source] : input).values.at(index);
  });
  return output;
}

LayerGradients embedding_gradients(const LayerSpec& layer, Parameters tables, const Array& input,
                                   const Array& upstream) {
  LayerGradients result{filled(input.shape, 0.0)};
  for (const Array& table : tables) result.parameters.push_back(filled(table.shape, 0.0));
  each_link(layer, input, [&](std::int64_t row, std::int64_t to, std::size_t source, std::int64_t index) {
    (source < tables.size() ? result.parameters[source] : result.input).values.at(index) +=
        upstream.at(row, to);
  });
  return result;
}

/// Each Fourier feature is sin(x * frequencies^T + phase), a cosine being a sine a quarter turn on.
struct Waves {
  explicit Waves(const Array& table)
      : frequencies(scaled(table, 2.0 * pi)), phases(filled({table.shape[0]}, 0.0)) {
    const std::vector<double> once = frequencies.values;
    frequencies.values.insert(frequencies.values.end(), once.begin(), once.end());
    phases.shape[0] = frequencies.shape[0] *= 2;
    phases.values.resize(phases.shape[0], pi / 2.0);
  }
  [[nodiscard]] Array angles(const Array& x) const {
    return plus(matmul(x, transposed(frequencies)), phases);
  }

  Array frequencies;
  Array phases;
};

/// Each layer's input, then the chain's output.
Arrays activations(const Architecture& layers, Parameters parameters, const Array& input, Mode mode,
                   bool is_model = false) {
  const bool exact = layers[0].kind == Kind::Fourier || layers[0].kind == Kind::Embedding;
  Arrays values{exact ? input : stored(mode, input)};
  for (const LayerSpec& layer : layers) {
    // Every executor computes a model's last Linear as the fused ones do.
    if (is_model && &layer == &layers.back() && layer.kind == Kind::Linear &&
        mode.rounding == Rounding::Layers)
      mode.rounding = Rounding::Rows;
    values.push_back(
        stored(mode, forward(layer, parameters.first(layer.parameter_count()), values.back(), mode)));
    parameters = parameters.subspan(layer.parameter_count());
  }
  return values;
}

LayerGradients chain_gradients(const Architecture& layers, Parameters parameters, const Arrays& values,
                               const Array& upstream, Mode mode) {
  LayerGradients result{stored(mode, upstream), Arrays(parameters.size())};
  std::size_t first = parameters.size();
  for (std::size_t i = layers.size(); i-- > 0;) {
    first -= layers[i].parameter_count();
    LayerGradients own = backward(layers[i], parameters.subspan(first, layers[i].parameter_count()),
                                  values[i], result.input, mode);
    std::ranges::move(own.parameters, std::span(result.parameters).subspan(first).begin());
    result.input = stored(mode, std::move(own.input));
  }
  return result;
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  Array result = filled({a.shape[0], b.shape[1]}, 0.0);
  matrix(result).noalias() += matrix(a) * matrix(b);
  return result;
}

Array softmax(const Array& x) {
  Array result = x;
  const std::int64_t width = x.shape.back();
  for (std::int64_t first = 0; first < x.numel(); first += width) {
    Eigen::Map<Eigen::ArrayXd> line(&result.values[first], width);
    const double top = line.maxCoeff();
    for (double& value : line) value = std::exp(value - top);
    line /= line.sum();
  }
  return result;
}

Array activate(Kind activation, const Array& x) { return forward(spec::of(activation), {}, x); }

Array forward(const LayerSpec& layer, Parameters parameters, const Array& input, Mode mode) {
  switch (layer.kind) {
    case Kind::Linear: {
      const Array product = matmul(operand(mode, input), transposed(operand(mode, parameters[0])));
      return layer.bias ? plus(product, stored(mode, parameters[1])) : product;
    }
    case Kind::Softmax:
      return softmax(input);
    case Kind::LogSoftmax:
      return log_softmax(input);
    case Kind::Dropout:
      return dropped(layer, input, mode);
    case Kind::LayerNorm:
    case Kind::RMSNorm:
    case Kind::BatchNorm:
      return Norm(layer, parameters, input, mode).output();
    case Kind::Residual:
      return plus(operand(mode, input), activations(layer.layers, parameters, input, mode).back());
    case Kind::Embedding:
      return embedded(layer, parameters, input);
    case Kind::Fourier:
      return mapped(Waves(parameters[0]).angles(input), [](double angle) { return std::sin(angle); });
    default:
      return mapped(input, [&](double x) { return activation_at(layer, x).value; });
  }
}

LayerGradients backward(const LayerSpec& layer, Parameters parameters, const Array& input,
                        const Array& output_gradient, Mode mode) {
  switch (layer.kind) {
    case Kind::Linear: {
      const Array delta = operand(mode, output_gradient);
      LayerGradients result{matmul(delta, operand(mode, parameters[0])),
                            {matmul(transposed(delta), operand(mode, input))}};
      if (layer.bias) result.parameters.push_back(column_sums(delta));
      return result;
    }
    case Kind::Softmax: {
      const Array shares = kept(mode, softmax(input));
      return {times(shares,
                    difference(output_gradient, along(Reduction::Sum, times(shares, output_gradient), 1)))};
    }
    case Kind::LogSoftmax: {
      const Array shares = mapped(kept(mode, log_softmax(input)), [](double x) { return std::exp(x); });
      return {difference(output_gradient, times(shares, along(Reduction::Sum, output_gradient, 1)))};
    }
    case Kind::Dropout:
      return {dropped(layer, output_gradient, mode)};
    case Kind::LayerNorm:
    case Kind::RMSNorm:
    case Kind::BatchNorm:
      return Norm(layer, parameters, input, mode).gradients(output_gradient, mode);
    case Kind::Residual: {
      LayerGradients result =
          chain_gradients(layer.layers, parameters, activations(layer.layers, parameters, input, mode),
                          output_gradient, mode);
      result.input = plus(result.input, operand(mode, output_gradient));
      return result;
    }
    case Kind::Embedding:
      return embedding_gradients(layer, parameters, input, output_gradient);
    case Kind::Fourier: {
      const Waves waves(parameters[0]);
      const Array slopes = mapped(waves.angles(input), [](double angle) { return std::cos(angle); });
      return {matmul(times(output_gradient, slopes), waves.frequencies), {filled(parameters[0].shape, 0.0)}};
    }
    default:
      return {
          times(output_gradient, mapped(input, [&](double x) { return slope_at(layer, x, mode.rounding); }))};
  }
}

Array Model::predict(const Array& inputs, Mode mode) const {
  mode.rounding = rounding;
  return activations(layers, parameters, inputs, mode, /*is_model=*/true).back();
}

ModelGradients Model::gradients(const Loss& kind, const Array& inputs, const Array& targets,
                                const Array& weights, Mode mode) const {
  mode.rounding = rounding;
  const Arrays values = activations(layers, parameters, inputs, mode, /*is_model=*/true);
  const LossValue at_end = loss(kind, values.back(), targets, weights);
  // A step learns its rows' mean weight too late for the way back, so it rounds before it divides by that.
  LayerGradients found =
      chain_gradients(layers, parameters, values, scaled(at_end.gradient, at_end.mean_weight), mode);
  const std::vector<ParameterSpec> specs = parameter_specs(layers);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].role == Role::Trained) flat(found.parameters[i]) /= at_end.mean_weight;
  }
  flat(found.input) /= at_end.mean_weight;
  return {at_end.value, std::move(found.parameters), std::move(found.input)};
}

}  // namespace hl::test::reference
