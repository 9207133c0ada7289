#include "hotloop/check_layer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "graph/memory.hpp"
#include "hotloop/tensor_math.hpp"
#include "layers/run_layer.hpp"
#include "layers/traced.hpp"
#include "math/random.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using Values = std::vector<float>;
constexpr std::int64_t kUsualWidth = 13;
constexpr double kPoison = std::numeric_limits<double>::quiet_NaN();

struct Named {
  std::string name;
  Tensor tensor;

  /// As in "the output [2, 5]".
  [[nodiscard]] std::string element(std::size_t at) const {
    Shape index = tensor.shape();
    auto rest = static_cast<std::int64_t>(at);
    for (std::size_t axis = index.size(); axis-- > 0; rest /= tensor.shape()[axis])
      index[axis] = rest % index[axis];
    return text(name, " at ", to_string(index));
  }
};

/// The tensors of a forward and a backward call. Every trial of a check starts from the same values.
class Trial {
 public:
  Trial(const Layer& layer, const CheckOptions& options, Device device, DType dtype, bool training)
      : layer_(layer),
        label_(text(" on ", to_string(device), " in ", to_string(dtype),
                    training ? ", training" : ", evaluating")) {
    std::uint64_t drawn = 0;
    const auto random = [&](const Shape& shape, float bound) {
      return Tensor::uniform(shape, -bound, bound, math::derive_seed(options.seed, drawn++), Device::cpu());
    };
    const auto placed = [&](const Tensor& values, DType type) {
      Tensor copy = lasting_zeros(values.shape(), type, device);
      copy.copy_from(values);
      return copy;
    };
    const Tensor inputs = options.inputs.defined()
                              ? options.inputs
                              : random({7, layer.input_width().value_or(kUsualWidth)}, 1.5F);
    const Shape output_shape{inputs.size(0), layer.output_width(inputs.size(1))};
    input_ = placed(inputs, layer.wants_exact_input() ? DType::F32 : dtype);
    upstream_ = placed(random(output_shape, 1.0F), dtype);
    output_ = lasting_zeros(output_shape, dtype, device);
    results.push_back({"the output", output_});
    if (options.input_gradient) {
      input_gradient_ = lasting_zeros(inputs.shape(), input_.dtype(), device);
      derivatives.push_back({{"the input gradient", input_gradient_}, input_});
    }
    operands = {{"the input", input_}, {"the output gradient", upstream_}};

    for (const ParameterSpec& spec : layer.parameters()) {
      const Tensor values = Tensor::zeros(spec.shape, DType::F32, Device::cpu());
      spec.initialize(values, math::derive_seed(options.seed, drawn++));
      // Ones and zeros would hide a missing factor.
      const Tensor exact = placed(values + random(spec.shape, 0.2F), DType::F32);
      context_.exact_parameters.push_back(exact);
      context_.parameters.push_back(dtype == DType::F32 ? exact : placed(exact, dtype));
      context_.gradients.push_back(lasting_zeros(spec.shape, DType::F32, device));
      operands.push_back({text("'", spec.name, "'"), exact});
      const Named gradient{
          text(spec.role == Role::Trained ? "the gradient of '" : "the next value of '", spec.name, "'"),
          context_.gradients.back()};
      if (spec.role == Role::Trained) derivatives.push_back({gradient, exact});
      if (spec.role == Role::Tracked) results.push_back(gradient);
    }
    for (const Derivative& derivative : derivatives) results.push_back(derivative.gradient);
    step_ = lasting_zeros({2}, DType::I32, device);
    context_.scratch = make_scratch(layer, input_, dtype);
    context_.precision = dtype == DType::F32 ? Precision::FP32 : Precision::BF16;
    context_.training = training;
    context_.noise = {options.seed, static_cast<const std::int64_t*>(step_.raw_data())};
  }

  void enqueue() const {
    for (const Named& result : results) result.tensor.fill(kPoison);
    for (const Tensor& scratch : context_.scratch)
      scratch.fill(scratch.dtype() == DType::F32 || scratch.dtype() == DType::BF16 ? kPoison : 255);
    forward(context_);
    backward("backward", context_, input_gradient_);
  }

  /// As for a frozen layer, or else for a model's first. What is not wanted keeps its values.
  void enqueue_without(bool gradients) const {
    LayerContext context = context_;
    if (gradients) {
      // A layer that indexes the empty list all the same then meets undefined tensors, which throw.
      context.gradients.clear();
      std::uninitialized_value_construct_n(context.gradients.data(), context_.gradients.size());
    }
    for (const Named& result : results) {
      const bool of_input = result.tensor.raw_data() == input_gradient_.raw_data();
      if (of_input == gradients) result.tensor.fill(kPoison);
    }
    forward(context);
    backward(text("backward with fewer results wanted (",
                  gradients ? "gradients.empty() is true" : "`input_gradient` is undefined", ")"),
             context, gradients ? input_gradient_ : Tensor());
  }

  /// The function whose gradients `backward` should give.
  [[nodiscard]] double objective() const {
    forward(context_);
    const Values outputs = output_.to_vector();
    const Values weights = upstream_.to_vector();
    double total = 0.0;
    for (std::size_t i = 0; i < outputs.size(); ++i) total += static_cast<double>(outputs[i]) * weights[i];
    return total;
  }

  /// Changes all that a step can change.
  void move_on() const {
    const Tensor inputs = input_.clone();
    const std::int64_t rows = inputs.size(0);
    input_.slice(0, 1, rows).copy_from(inputs.slice(0, 0, rows - 1));
    input_.slice(0, 0, 1).copy_from(inputs.slice(0, rows - 1, rows));
    upstream_.copy_from(upstream_ * 0.75);
    for (const Tensor& parameter : context_.parameters) parameter.copy_from(parameter * 0.75);
    step_.slice(0, 0, 1).fill(5);
  }

  [[noreturn]] void fail(const std::string& check, const std::string& problem) const {
    throw LayerCheckFailed(text(layer_.name(), label_, ": ", check, ": ", problem));
  }

  struct Derivative {
    Named gradient;
    Tensor of;
  };
  std::vector<Named> operands;
  std::vector<Named> results;
  std::vector<Derivative> derivatives;

 private:
  /// What the layer throws is a finding, unless the machine is at fault.
  template <class Call>
  void attempt(const std::string& check, Call call) const {
    try {
      call();
    } catch (const DeviceError&) {
      throw;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::exception& error) {
      fail(check, text("it threw: ", error.what()));
    }
  }
  void forward(const LayerContext& context) const {
    attempt("forward", [&] { layer_.forward(context, input_, output_); });
  }
  void backward(const std::string& check, const LayerContext& context, const Tensor& input_gradient) const {
    attempt(check, [&] { layer_.backward(context, input_, output_, upstream_, input_gradient); });
  }

  const Layer& layer_;
  std::string label_;
  LayerContext context_;
  Tensor input_, upstream_, output_, input_gradient_, step_;
};

std::vector<Values> values_of(const std::vector<Named>& tensors) {
  std::vector<Values> values;
  values.reserve(tensors.size());
  for (const Named& named : tensors) values.push_back(named.tensor.to_vector());
  return values;
}

double largest(const Values& values) {
  double result = 0.0;
  for (const float value : values) result = std::max<double>(result, std::abs(value));
  return result;
}

/// Each element must be within `tolerance` of the largest of its tensor, or of 1 if that is less.
void compare(const Trial& trial, const std::string& check, const std::vector<Named>& tensors,
             const std::vector<Values>& expected, double tolerance) {
  const std::vector<Values> actual = values_of(tensors);
  for (std::size_t t = 0; t < actual.size(); ++t) {
    const double limit = tolerance * std::max(largest(expected[t]), 1.0);
    for (std::size_t i = 0; i < actual[t].size(); ++i) {
      if (std::abs(actual[t][i] - expected[t][i]) <= limit) continue;
      trial.fail(check, text(tensors[t].element(i), " is ", actual[t][i], ", not ", expected[t][i]));
    }
  }
}

/// Returns the results.
std::vector<Values> check_writes(const Trial& trial) {
  const std::vector<Values> operands = values_of(trial.operands);
  trial.enqueue();
  std::vector<Values> results = values_of(trial.results);
  for (std::size_t t = 0; t < results.size(); ++t) {
    const auto bad = std::ranges::find_if(results[t], [](float value) { return !std::isfinite(value); });
    if (bad == results[t].end()) continue;
    trial.fail("unwritten results",
               text(trial.results[t].element(static_cast<std::size_t>(bad - results[t].begin())),
                    " was not written, was only added to, or is not finite"));
  }
  compare(trial, "changed operands", trial.operands, operands, 0.0);
  return results;
}

void check_fewer_results(const Trial& trial) {
  trial.enqueue();
  const std::vector<Values> results = values_of(trial.results);
  for (const bool gradients : {true, false}) {
    trial.enqueue_without(gradients);
    compare(trial, "backward with fewer results wanted", trial.results, results, 1e-5);
  }
}

void check_differences(const Trial& trial) {
  constexpr std::size_t kMostElements = 200;
  constexpr double kTolerance = 5e-3;
  const double centre = trial.objective();
  for (const auto& [gradient, of] : trial.derivatives) {
    const Values claimed = gradient.tensor.to_vector();
    const Values point = of.to_vector();
    const double limit = kTolerance * std::max(largest(claimed), 0.1);
    const std::size_t stride = claimed.size() <= kMostElements ? 1 : (claimed.size() / kMostElements) | 1U;
    for (std::size_t i = 0; i < claimed.size(); i += stride) {
      const Tensor element =
          of.reshape({-1}).slice(0, static_cast<std::int64_t>(i), static_cast<std::int64_t>(i) + 1);
      const auto slope_to = [&](float other) {
        element.fill(other);
        const double slope = (trial.objective() - centre) / (static_cast<double>(other) - point[i]);
        element.fill(point[i]);
        return slope;
      };
      // A short step suits a sharp bend, and a long one hides the rounding. Beside a kink, only one side is
      // right.
      bool matches = false;
      double estimate = 0.0;
      for (const float step : {0x1p-5F, 0x1p-7F, 0x1p-12F, 0x1p-9F}) {
        if (matches) break;
        const double above = slope_to(point[i] + step);
        const double below = slope_to(point[i] - step);
        estimate = (above + below) / 2.0;
        for (const double slope : {estimate, above, below})
          matches = matches || std::abs(slope - claimed[i]) <= limit;
      }
      if (!matches)
        trial.fail("finite differences",
                   text(gradient.element(i), " is ", claimed[i], ", but the slope is ", estimate));
    }
  }
}

void check_graph(const Trial& trial, Device device) {
  if constexpr (gpu::kCompiled) {
    std::optional<gpu::Graph> graph;
    try {
      graph.emplace(device, [&] { trial.enqueue(); });
    } catch (const std::exception& error) {
      trial.fail("graph against eager",
                 text("it cannot be recorded, as when it waits for the GPU or reads a value on the host: ",
                      error.what()));
    }
    trial.move_on();
    trial.enqueue();
    const std::vector<Values> direct = values_of(trial.results);
    graph->launch(Stream::current(device));
    compare(trial, "graph against eager", trial.results, direct, 1e-5);
  }
}

/// Both sides start from inputs that bf16 can hold, so that only the layer's own rounding counts.
void check_bf16(const Layer& layer, CheckOptions options, Device device, bool training) {
  if (options.input_gradient && options.inputs.defined() && is_float(options.inputs.dtype()))
    options.inputs = options.inputs.to(DType::BF16).to(DType::F32);
  const std::vector<Values> exact = check_writes(Trial(layer, options, device, DType::F32, training));
  const Trial rounded(layer, options, device, DType::BF16, training);
  check_writes(rounded);
  // Rounding can carry an input across a kink, so only the output can be held to account.
  compare(rounded, "bf16 against fp32", {rounded.results[0]}, exact, 0.1);
}

}  // namespace

std::string check_layer(const AnyLayer& layer, const CheckOptions& options) {
  const Device device = Device::automatic();
  const bool has_gpu = device.is_cuda();
  const bool gpu_has_bf16 = has_gpu && gpu::properties(device).architecture >= 80;
  if (!has_gpu && !options.cpu) throw DeviceError("check_layer: the CPU is ruled out, and there is no GPU");
  if (options.inputs.defined() && (options.inputs.rank() != 2 || options.inputs.numel() == 0)) {
    throw ShapeError(
        text("check_layer: the inputs must be [rows, width], but are ", to_string(options.inputs.shape())));
  }
  const AnyLayer traced = bound(
      {layer},
      {options.inputs.defined() ? options.inputs.size(1) : layer->input_width().value_or(kUsualWidth)})[0];
  for (const bool training : {true, false}) {
    std::vector<Values> expected;
    if (options.cpu) {
      const Trial trial(*traced, options, Device::cpu(), DType::F32, training);
      expected = check_writes(trial);
      check_differences(trial);
      check_fewer_results(trial);
      if (options.bf16) check_bf16(*traced, options, Device::cpu(), training);
    }
    if (!has_gpu) continue;
    const Trial trial(*traced, options, device, DType::F32, training);
    check_writes(trial);
    options.cpu ? compare(trial, "GPU against CPU", trial.results, expected, 1e-4) : check_differences(trial);
    check_graph(trial, device);
    check_fewer_results(trial);
    if (options.bf16 && gpu_has_bf16) check_bf16(*traced, options, device, training);
  }
  return text(layer->name(), " passed: results written, finite differences",
              options.bf16 && (options.cpu || gpu_has_bf16) ? ", bf16 against fp32" : "",
              !has_gpu      ? "; there is no GPU to check"
              : options.cpu ? ", GPU against CPU, graph against eager"
                            : ", graph against eager");
}

}  // namespace hl
