#include "layers/calls.hpp"

#include <limits>
#include <stdexcept>
#include <typeinfo>

#include "hotloop/error.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

class Checker {
 public:
  Checker(const Layer& layer, const char* pass, const LayerContext& context, const Tensor& input,
          const Tensor& output)
      : operation_(text(layer.name(), " ", pass)), specs_(layer.parameters()), input_(input) {
    require_float(operation_, input);
    if (input.rank() != 2) {
      throw ShapeError(
          text(operation_, ": the input must be [rows, width], but is ", to_string(input.shape())));
    }
    const bool exact = layer.wants_exact_input() && input.dtype() == DType::F32 && is_float(output.dtype());
    dtype_ = exact ? output.dtype() : input.dtype();
    width_ = layer.input_width().value_or(input.size(1));
    outputs_ = layer.output_width(width_);
    like_input("input", input);
    like_output("output", output);
    parameters("parameter", context.parameters, dtype_);
    if (!context.exact_parameters.empty())
      parameters("exact parameter", context.exact_parameters, DType::F32);

    const std::vector<ScratchSpec> scratch = layer.scratch(width_);
    require_count("scratch tensor", context.scratch, scratch.size());
    for (std::size_t i = 0; i < scratch.size(); ++i) {
      require_packed(operation_, "scratch", context.scratch[i],
                     {scratch[i].per_row ? input.size(0) : 1, scratch[i].width},
                     scratch[i].dtype.value_or(dtype_), input.device());
    }
  }

  void like_input(std::string_view role, const Tensor& tensor) const {
    require_packed(operation_, role, tensor, {input_.size(0), width_}, input_.dtype(), input_.device());
  }
  void like_output(std::string_view role, const Tensor& tensor) const {
    require_packed(operation_, role, tensor, {input_.size(0), outputs_}, dtype_, input_.device());
  }

  void parameters(std::string_view role, const std::vector<Tensor>& tensors, DType dtype) const {
    require_count(role, tensors, specs_.size());
    for (std::size_t i = 0; i < specs_.size(); ++i) {
      require_packed(operation_, text(specs_[i].name, " ", role), tensors[i], specs_[i].shape, dtype,
                     input_.device());
    }
  }

 private:
  void require_count(std::string_view role, const std::vector<Tensor>& tensors, std::size_t count) const {
    if (tensors.size() != count)
      throw ValueError(text(operation_, ": needs ", count, " ", role, "s, but got ", tensors.size()));
  }

  std::string operation_;
  std::vector<ParameterSpec> specs_;
  const Tensor& input_;
  DType dtype_ = DType::F32;
  std::int64_t width_ = 0;
  std::int64_t outputs_ = 0;
};

template <class... Kinds>
void throw_if_one_of(const std::exception& error, const std::string& message) {
  ((typeid(error) == typeid(Kinds) ? throw Kinds(message) : void()), ...);
}

}  // namespace

void rethrow_naming(const Layer& layer, std::size_t index, std::string_view pass) {
  try {
    throw;
  } catch (const std::exception& error) {
    throw_if_one_of<Error, ShapeError, TypeError, DeviceError, ValueError, DataError, OutOfMemory,
                    std::runtime_error, std::logic_error, std::invalid_argument, std::out_of_range>(
        error, text("layer ", index, ", ", layer.name(), ", ", pass, ": ", error.what()));
    throw;
  }
}

void require_setting(bool holds, std::string_view owner, std::string_view setting, std::string_view rule,
                     double value) {
  if (!holds) throw ValueError(text(owner, ": ", setting, " must be ", rule, ", but is ", value));
}

float positive_setting(std::string_view owner, std::string_view setting, double value) {
  using Limits = std::numeric_limits<float>;
  require_setting(value >= Limits::min() && value <= Limits::max(), owner, setting,
                  "finite and at least 1.2e-38", value);
  return static_cast<float>(value);
}

void check_forward(const Layer& layer, const LayerContext& context, const Tensor& input,
                   const Tensor& output) {
  const Checker check(layer, "forward", context, input, output);
}

void check_backward(const Layer& layer, const LayerContext& context, const Tensor& input,
                    const Tensor& output, const Tensor& output_gradient, const Tensor& input_gradient) {
  const Checker check(layer, "backward", context, input, output);
  check.like_output("output gradient", output_gradient);
  if (input_gradient.defined()) check.like_input("input gradient", input_gradient);
  if (!context.gradients.empty()) check.parameters("gradient", context.gradients, DType::F32);
}

const float* exact_parameter(const LayerContext& context, std::size_t index) {
  return (context.exact_parameters.empty() ? context.parameters : context.exact_parameters)[index]
      .data<float>();
}

std::vector<Tensor> make_scratch(const std::vector<ScratchSpec>& specs, std::int64_t rows, DType output,
                                 Device device) {
  std::vector<Tensor> scratch;
  scratch.reserve(specs.size());
  for (const ScratchSpec& spec : specs) {
    scratch.push_back(
        Tensor::empty({spec.per_row ? rows : 1, spec.width}, spec.dtype.value_or(output), device));
  }
  return scratch;
}

}  // namespace hl
