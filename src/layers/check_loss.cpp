#include <algorithm>
#include <cmath>
#include <limits>

#include "hotloop/check_layer.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// A loss at one target, as a function of the output.
struct LossCurve {
  const detail::Function& function;
  float target;

  [[nodiscard]] double at(detail::Function::Loop loop, float output) const {
    float result = 0.0F;
    loop(function, &output, &target, &result, 1);
    return result;
  }
  [[nodiscard]] double value(float output) const { return at(function.value, output); }
  [[nodiscard]] double derivative(float output) const { return at(function.derivative, output); }
  [[nodiscard]] double slope(float from, float to) const {
    return (value(to) - value(from)) / (static_cast<double>(to) - from);
  }
};

/// `typical` is the size of the loss's derivatives, which sets what counts as nothing.
void check_slope(const LossCurve& curve, float output, double typical) {
  const double claimed = curve.derivative(output);
  const float scale = std::max(std::abs(output), 1.0F);
  const double rounding =
      64.0 * std::numeric_limits<float>::epsilon() * std::abs(curve.value(output)) / scale;
  const double limit = 5e-3 * std::abs(claimed) + 1e-3 * typical + rounding;
  // A short step suits a sharp bend, and a long one hides the rounding. Beside a kink, only one side is
  // right.
  double estimate = 0.0;
  for (const float step : {0x1p-5F, 0x1p-7F, 0x1p-20F, 0x1p-16F, 0x1p-12F, 0x1p-9F}) {
    const float above = output + step * scale;
    const float below = output - step * scale;
    estimate = curve.slope(below, above);
    for (const double slope : {estimate, curve.slope(output, above), curve.slope(below, output)}) {
      if (std::isfinite(claimed) && std::abs(slope - claimed) <= limit) return;
    }
  }
  throw LayerCheckFailed(text(curve.function.name, ": finite differences: the derivative at output ", output,
                              " and target ", curve.target, " is ", claimed, ", but the slope is ",
                              estimate));
}

/// Returns the number of points at which the loss is defined.
std::size_t check_points(const detail::Function& function, const std::vector<float>& outputs,
                         const std::vector<float>& targets) {
  std::vector<std::size_t> defined;
  std::vector<double> sizes;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const LossCurve curve{function, targets[i]};
    if (!std::isfinite(curve.value(outputs[i]))) continue;
    defined.push_back(i);
    if (const double size = std::abs(curve.derivative(outputs[i])); size > 0.0) sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  for (const std::size_t i : defined)
    check_slope({function, targets[i]}, outputs[i], sizes.empty() ? 0.0 : sizes[sizes.size() / 2]);
  return defined.size();
}

}  // namespace

std::string check_loss(const CustomLoss& loss, const Tensor& outputs, const Tensor& targets) {
  const detail::Function& function = detail::function_of(loss);
  if (outputs.defined() != targets.defined() || outputs.shape() != targets.shape()) {
    throw ShapeError(text("check_loss: the outputs and the targets need one shape, but are ",
                          to_string(outputs.shape()), " and ", to_string(targets.shape())));
  }
  std::size_t points = 0;
  if (outputs.defined()) {
    points = check_points(function, outputs.to(DType::F32).to_vector(), targets.to(DType::F32).to_vector());
  } else {
    for (const float bound : {1.0F, 4.0F}) {
      const auto draw = [&](std::uint64_t seed) {
        return Tensor::uniform({256}, -bound, bound, seed, Device::cpu()).to_vector();
      };
      std::vector<float> drawn = draw(1);
      // Labels and counts are whole numbers, which a loss may treat apart.
      for (std::size_t i = 0; i < drawn.size(); i += 2) drawn[i] = std::round(drawn[i]);
      points += check_points(function, draw(0), drawn);
    }
  }
  if (points == 0) {
    throw LayerCheckFailed(text(function.name,
                                ": its value is finite at none of the points; pass outputs and "
                                "targets at which it is defined"));
  }
  return text(function.name, " passed: finite differences at ", points, " points");
}

}  // namespace hl
