#include "train/settings.hpp"

#include <limits>

#include "hotloop/error.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

void require(bool holds, const char* setting, const char* rule, double value) {
  if (!holds) throw ValueError(text(setting, " must be ", rule, ", but is ", value));
}

float non_negative(const char* setting, double value) {
  require(value >= 0.0 && value <= std::numeric_limits<float>::max(), setting, "finite and not negative",
          value);
  return static_cast<float>(value);
}

double fraction(const char* setting, double value) {
  require(value >= 0.0 && value < 1.0, setting, "at least 0 and below 1", value);
  return value;
}

AnyLoss lower(CrossEntropy /*loss*/) { return math::CrossEntropy{}; }
AnyLoss lower(MSE /*loss*/) { return math::MSE{}; }

AnyRule lower(const SGD& sgd) {
  return math::SGD{non_negative("SGD: lr", sgd.lr),
                   static_cast<float>(fraction("SGD: momentum", sgd.momentum)),
                   non_negative("SGD: weight_decay", sgd.weight_decay)};
}

AnyRule lower(const Adam& adam) {
  // With less, a weight whose gradient has always been 0 would become 0 / 0.
  require(adam.eps >= std::numeric_limits<float>::min(), "Adam: eps", "at least 1.2e-38", adam.eps);
  return math::Adam{
      non_negative("Adam: lr", adam.lr), static_cast<float>(1.0 - fraction("Adam: beta1", adam.beta1)),
      static_cast<float>(1.0 - fraction("Adam: beta2", adam.beta2)), non_negative("Adam: eps", adam.eps),
      non_negative("Adam: weight_decay", adam.weight_decay)};
}

AnySchedule lower(Constant /*schedule*/) { return math::Constant{}; }

AnySchedule lower(const Cosine& cosine) {
  require(cosine.steps >= 0, "Cosine: steps", "at least 0", static_cast<double>(cosine.steps));
  require(cosine.floor >= 0.0 && cosine.floor <= 1.0, "Cosine: floor", "from 0 to 1", cosine.floor);
  return math::Cosine{static_cast<float>(cosine.floor)};
}

template <class... Choices>
auto lower_any(const std::variant<Choices...>& any) {
  return std::visit([](const auto& chosen) { return lower(chosen); }, any);
}

Precision resolve(Precision wanted, Device device) {
  const bool has_bf16 = device.is_cuda() && gpu::properties(device).architecture >= 80;
  if (wanted == Precision::Auto) return has_bf16 ? Precision::BF16 : Precision::FP32;
  if (wanted == Precision::BF16 && device.is_cuda() && !has_bf16) {
    throw ValueError(text("precision bf16 needs compute capability 8.0, which ", device.name(), " lacks"));
  }
  return wanted == Precision::TF32 && !has_bf16 ? Precision::FP32 : wanted;  // The two came together.
}

}  // namespace

Settings::Settings(const Loss& chosen_loss, const Optimizer& optimizer, const TrainerOptions& options)
    : loss(lower_any(chosen_loss)),
      rule(lower_any(optimizer)),
      schedule(lower_any(options.schedule)),
      schedule_steps(
          std::holds_alternative<Cosine>(options.schedule) ? std::get<Cosine>(options.schedule).steps : 1),
      batch(options.batch),
      seed(options.seed),
      device(options.device),
      precision(resolve(options.precision, options.device)) {
  require(batch >= 1, "Trainer: batch", "at least 1", static_cast<double>(batch));
}

}  // namespace hl
