#include "train/settings.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "hotloop/error.hpp"
#include "layers/calls.hpp"
#include "layers/model_storage.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using Limits = std::numeric_limits<float>;

/// Keeps this seed apart from the shuffle's and from those of the parameters, which count up from 0.
constexpr std::uint64_t kNoisePurpose = (std::uint64_t{1} << 32U) + 1;

float non_negative(std::string_view owner, std::string_view setting, double value) {
  require_setting(value >= 0.0 && value <= Limits::max(), owner, setting, "finite and not negative", value);
  return static_cast<float>(value);
}

double fraction(std::string_view owner, std::string_view setting, double value) {
  require_setting(value >= 0.0 && value < 1.0, owner, setting, "at least 0 and below 1", value);
  return value;
}

float complement(std::string_view owner, std::string_view setting, double value) {
  return static_cast<float>(1.0 - fraction(owner, setting, value));
}

std::int64_t count_from(std::int64_t least, std::string_view owner, std::string_view setting,
                        std::int64_t value) {
  require_setting(value >= least, owner, setting, least == 0 ? "at least 0" : "at least 1",
                  static_cast<double>(value));
  return value;
}

/// Undefined unless the loss is a cross-entropy that needs them.
Tensor class_weights_of(const Loss& loss, std::int64_t classes, Device device) {
  const auto* own = std::get_if<CrossEntropy>(&loss);
  if (own == nullptr || (own->label_smoothing == 0.0 && own->class_weights.empty())) return {};
  std::vector<float> weights;
  weights.reserve(own->class_weights.size());
  for (const double weight : own->class_weights)
    weights.push_back(non_negative("CrossEntropy", "each of class_weights", weight));
  if (weights.empty()) weights.assign(static_cast<std::size_t>(classes), 1.0F);
  if (std::ssize(weights) != classes) {
    throw ValueError(text("CrossEntropy: there are ", weights.size(), " class_weights, but the model has ",
                          classes, " outputs"));
  }
  const double largest = std::ranges::max(weights);
  require_setting(is_usable_weight(largest), "CrossEntropy", "the largest of class_weights", kUsableWeights,
                  largest);
  Tensor result = lasting_zeros({classes}, DType::F32, device);
  result.copy_from(Tensor::from(weights, {classes}, Device::cpu()));
  return result;
}

struct LowerLoss {
  const Tensor& class_weights;

  AnyLoss operator()(const CrossEntropy& loss) const {
    if (!class_weights.defined()) return math::CrossEntropy{};
    const double smoothing = loss.label_smoothing;
    require_setting(smoothing >= 0.0 && smoothing <= 1.0, "CrossEntropy", "label_smoothing", "from 0 to 1",
                    smoothing);
    const auto classes = static_cast<double>(class_weights.numel());
    const double total = loss.class_weights.empty()
                             ? classes
                             : std::reduce(loss.class_weights.begin(), loss.class_weights.end());
    return math::SoftCrossEntropy{class_weights.data<float>(), static_cast<float>(total),
                                  static_cast<float>(1.0 - smoothing),
                                  static_cast<float>(smoothing / classes), 0.0F};
  }
  AnyLoss operator()(MSE /*loss*/) const { return math::MSE{}; }
  AnyLoss operator()(L1 /*loss*/) const { return math::L1{}; }
  AnyLoss operator()(Huber loss) const { return math::Huber{positive_setting("Huber", "delta", loss.delta)}; }
  AnyLoss operator()(BinaryCrossEntropy loss) const {
    return math::BinaryCrossEntropy{
        positive_setting("BinaryCrossEntropy", "positive_weight", loss.positive_weight)};
  }
  AnyLoss operator()(GivenGradient /*loss*/) const { return math::GivenGradient{}; }
  AnyLoss operator()(const CustomLoss& loss) const {
    return Custom{std::make_shared<const detail::Function>(detail::function_of(loss))};
  }
};

AnyRule lower(const SGD& sgd) {
  require_setting(!sgd.nesterov || sgd.momentum > 0.0, "SGD", "with nesterov, momentum", "above 0",
                  sgd.momentum);
  return math::SGD{non_negative("SGD", "lr", sgd.lr),
                   static_cast<float>(fraction("SGD", "momentum", sgd.momentum)),
                   non_negative("SGD", "weight_decay", sgd.weight_decay), sgd.nesterov};
}

// With an eps of 0, a weight whose gradient has always been 0 would become 0 / 0.

template <class Options>
AnyRule lower_adam(std::string_view name, const Options& adam, bool decoupled) {
  const float decay = non_negative(name, "weight_decay", adam.weight_decay);
  return math::Adam{non_negative(name, "lr", adam.lr),
                    complement(name, "beta1", adam.beta1),
                    complement(name, "beta2", adam.beta2),
                    positive_setting(name, "eps", adam.eps),
                    decoupled ? 0.0F : decay,
                    decoupled ? decay : 0.0F};
}

AnyRule lower(const Adam& adam) { return lower_adam("Adam", adam, /*decoupled=*/false); }
AnyRule lower(const AdamW& adam) { return lower_adam("AdamW", adam, /*decoupled=*/true); }

AnyRule lower(const RMSprop& rms) {
  return math::RMSprop{non_negative("RMSprop", "lr", rms.lr), complement("RMSprop", "alpha", rms.alpha),
                       positive_setting("RMSprop", "eps", rms.eps),
                       non_negative("RMSprop", "weight_decay", rms.weight_decay),
                       static_cast<float>(fraction("RMSprop", "momentum", rms.momentum))};
}

AnySchedule lower(Constant /*schedule*/) { return math::Constant{}; }

AnySchedule lower(const Cosine& cosine) {
  require_setting(cosine.floor >= 0.0 && cosine.floor <= 1.0, "Cosine", "floor", "from 0 to 1", cosine.floor);
  return math::Cosine{static_cast<float>(cosine.floor)};
}

AnySchedule lower(const StepDecay& decay) {
  require_setting(decay.gamma > 0.0 && decay.gamma <= 1.0, "StepDecay", "gamma", "above 0 and at most 1",
                  decay.gamma);
  return math::StepDecay{static_cast<float>(std::log(decay.gamma))};
}

AnySchedule lower(const OneCycle& cycle) {
  const float first = 1.0F / positive_setting("OneCycle", "divisor", cycle.divisor);
  return math::OneCycle{static_cast<float>(fraction("OneCycle", "rise", cycle.rise)), first,
                        first / positive_setting("OneCycle", "final_divisor", cycle.final_divisor)};
}

std::int64_t steps_of(const Schedule& schedule) {
  if (const auto* cosine = std::get_if<Cosine>(&schedule))
    return count_from(0, "Cosine", "steps", cosine->steps);
  if (const auto* cycle = std::get_if<OneCycle>(&schedule))
    return count_from(0, "OneCycle", "steps", cycle->steps);
  if (const auto* decay = std::get_if<StepDecay>(&schedule))
    return count_from(1, "StepDecay", "every", decay->every);
  return 1;
}

bool covers(const std::string& frozen, const std::string& parameter) {
  return parameter == frozen || parameter.starts_with(frozen + ".");
}

void check_frozen(const Settings& settings, const ModelStorage& model) {
  std::vector<std::string> trained;
  for (const auto& slots : model.slots) {
    for (const ModelStorage::Slot& slot : slots) {
      if (slot.spec.role == Role::Trained) trained.push_back(slot.name);
    }
  }
  for (const std::string& name : settings.frozen) {
    if (std::ranges::any_of(trained, [&](const std::string& parameter) { return covers(name, parameter); }))
      continue;
    throw ValueError(
        text("Trainer: frozen names '", name, "', but the model has no such layer or trained parameter"));
  }
  if (!trained.empty() &&
      std::ranges::all_of(trained, [&](const std::string& name) { return settings.is_frozen(name); })) {
    throw ValueError("Trainer: frozen leaves nothing to train");
  }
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

Settings::Settings(const Sequential& model, const Loss& chosen_loss, const Optimizer& optimizer,
                   const TrainerOptions& options)
    : class_weights(class_weights_of(chosen_loss, model.output_width(), options.device)),
      loss(std::visit(LowerLoss{class_weights}, chosen_loss)),
      rule(lower_any(optimizer)),
      schedule(lower_any(options.schedule)),
      schedule_steps(steps_of(options.schedule)),
      batch(count_from(1, "Trainer", "batch", options.batch)),
      seed(options.seed),
      device(options.device),
      precision(resolve(options.precision, options.device)),
      warmup(count_from(0, "Trainer", "warmup", options.warmup)),
      clip_norm(non_negative("Trainer", "clip_norm", options.clip_norm)),
      average_rate(options.average_decay == 0.0
                       ? 0.0F
                       : complement("Trainer", "average_decay", options.average_decay)),
      frozen(options.frozen) {
  check_frozen(*this, ModelStorage::of(model));
  require_trainable_rows("Trainer: the batch", batch, model.layers());
}

const detail::Function& detail::function_of(const CustomLoss& loss) { return loss.function_; }

bool Settings::is_frozen(const std::string& parameter) const {
  return std::ranges::any_of(frozen, [&](const std::string& name) { return covers(name, parameter); });
}

std::uint64_t Settings::noise_seed() const { return math::derive_seed(seed, kNoisePurpose); }

void require_trainable_rows(std::string_view subject, std::int64_t rows,
                            const std::vector<AnyLayer>& layers) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (rows >= layers[i]->fewest_rows()) continue;
    throw ValueError(text(subject, " has ", rows, rows == 1 ? " row" : " rows", ", but layer ", i, ", ",
                          layers[i]->name(), ", needs ", layers[i]->fewest_rows(), " to train"));
  }
}

}  // namespace hl
