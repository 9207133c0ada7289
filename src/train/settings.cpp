#include "train/settings.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hotloop/error.hpp"
#include "layers/model_storage.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// Keeps this seed apart from the shuffle's and from those of the parameters, which count up from 0.
constexpr std::uint64_t kNoisePurpose = (std::uint64_t{1} << 32U) + 1;

float non_negative(std::string_view owner, const char* setting, double value) {
  return checked_setting(owner, {setting, math::Setting::NotNegative}, value);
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

template <class... Structs>
std::variant<Structs..., Custom> from_list(math::TypeList<Structs...> list, const std::string& name,
                                           const std::map<std::string, double>& settings) {
  auto made = make_named(list, name, [&](const char* setting) { return settings.at(setting); });
  if (!made) throw Error(name + " is in none of the kernels' lists");
  return *std::move(made);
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
  AnyLoss operator()(const CustomLoss& loss) const { return Custom::of(detail::function_of(loss)); }
  AnyLoss operator()(auto loss) const {
    const detail::Named own = detail::named(loss);
    return from_list(math::Losses{}, own.name, settings_of(own));
  }
};

AnyRule rule_of(const detail::OptimizerParts& optimizer) {
  if (optimizer.function) return Custom{{}, optimizer.function};
  return from_list(math::Rules{}, optimizer.name, optimizer.settings);
}

std::vector<ParameterGroup> groups_of(const detail::OptimizerParts& optimizer,
                                      const TrainerOptions& options) {
  require_setting(options.groups.size() < math::kMaxGroups, "Trainer", "the number of groups",
                  text("at most ", math::kMaxGroups - 1), static_cast<double>(options.groups.size()));
  std::vector<ParameterGroup> groups{
      {{}, optimizer.settings.at("lr"), optimizer.settings.at("weight_decay")}};
  groups.insert(groups.end(), options.groups.begin(), options.groups.end());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const std::string owner = i == 0 ? optimizer.name : text("Trainer: group ", i - 1);
    non_negative(owner, "lr", groups[i].lr.value_or(0.0));
    non_negative(owner, "weight_decay", groups[i].weight_decay.value_or(0.0));
  }
  return groups;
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
  return math::OneCycle{checked_setting("OneCycle", {"rise", math::Setting::Fraction}, cycle.rise), first,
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

/// Whether one of `names`, as in TrainerOptions::frozen, covers the parameter.
bool is_among(const std::string& parameter, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name.starts_with("*.") ? parameter.ends_with(name.substr(1))
                                  : parameter == name || parameter.starts_with(name + ".");
  });
}

void require_known(const std::string& subject, const std::vector<std::string>& names,
                   const ModelStorage& model) {
  for (const std::string& name : names) {
    const auto is_named = [&](const ModelStorage::Slot& slot) {
      return slot.spec.role == Role::Trained && is_among(slot.spec.name, {name});
    };
    if (std::ranges::any_of(model.slots, is_named)) continue;
    throw ValueError(text("Trainer: ", subject, " names '", name,
                          "', but the model has no such layer or trained parameter"));
  }
}

math::Treatment treatment_of(const ModelStorage::Slot& slot, const Settings& settings,
                             const std::vector<std::string>& except) {
  using math::Treatment;
  const ParameterSpec& spec = slot.spec;
  if (!slot.gets_gradient) return {Treatment::None, 0};
  if (spec.role == Role::Tracked) return {Treatment::Tracked, 0};
  if (spec.role == Role::Fixed || is_among(spec.name, settings.frozen)) return {Treatment::None, 0};
  const auto group = std::ranges::find_if(
      settings.groups, [&](const ParameterGroup& own) { return is_among(spec.name, own.parameters); });
  const bool is_whole = settings.tensor_rule && !is_among(spec.name, except) &&
                        settings.tensor_rule->takes(spec.name, spec.shape);
  return {is_whole ? Treatment::Whole : Treatment::Elementwise,
          static_cast<math::u8>(group == settings.groups.end() ? 0 : group - settings.groups.begin()),
          slot.is_sparse};
}

Precision resolve(Precision wanted, Device device, const ModelStorage& model) {
  const bool has_bf16 = device.is_cuda() && gpu::properties(device).architecture >= 80;
  // Derivatives are differences, of which bf16 leaves too little.
  if (wanted == Precision::Auto && model.graph.has_derivatives) wanted = Precision::TF32;
  if (wanted == Precision::Auto) return has_bf16 ? Precision::BF16 : Precision::FP32;
  if (wanted == Precision::BF16 && device.is_cuda() && !has_bf16) {
    throw ValueError(text("precision bf16 needs compute capability 8.0, which ", device.name(), " lacks"));
  }
  return wanted == Precision::TF32 && !has_bf16 ? Precision::FP32 : wanted;  // The two came together.
}

}  // namespace

Settings::Settings(const Sequential& model, const Loss& chosen_loss, const detail::OptimizerParts& optimizer,
                   const TrainerOptions& options)
    : class_weights(class_weights_of(chosen_loss, model.output_width(), options.device)),
      loss(std::visit(LowerLoss{class_weights}, chosen_loss)),
      rule(rule_of(optimizer)),
      tensor_rule(optimizer.on_tensors),
      schedule(std::visit([](const auto& chosen) { return lower(chosen); }, options.schedule)),
      schedule_steps(steps_of(options.schedule)),
      batch(count_from(1, "Trainer", "batch", options.batch)),
      seed(options.seed),
      device(options.device),
      precision(resolve(options.precision, options.device, ModelStorage::of(model))),
      warmup(count_from(0, "Trainer", "warmup", options.warmup)),
      clip_norm(non_negative("Trainer", "clip_norm", options.clip_norm)),
      average_rate(options.average_decay == 0.0
                       ? 0.0F
                       : checked_setting("Trainer", {"average_decay", math::Setting::Complement},
                                         options.average_decay)),
      frozen(options.frozen),
      groups(groups_of(optimizer, options)),
      set_lrs(groups.size()) {
  const ModelStorage& storage = ModelStorage::of(model);
  if (storage.is_objective) loss = math::Objective{};
  require_known("frozen", frozen, storage);
  if (tensor_rule) require_known(tensor_rule->name() + "'s except", optimizer.except, storage);
  for (std::size_t i = 1; i < groups.size(); ++i)
    require_known(text("group ", i - 1), groups[i].parameters, storage);
  for (const ModelStorage::Slot& slot : storage.slots)
    treatments.push_back(treatment_of(slot, *this, optimizer.except));
  if (std::ranges::none_of(treatments, &math::Treatment::is_trained)) {
    if (!frozen.empty()) throw ValueError("Trainer: frozen leaves nothing to train");
    if (storage.is_objective) throw ValueError("Trainer: the objective gives no parameter a gradient");
  }
  require_trainable_rows("Trainer: the batch", batch, model.layers());
}

const detail::Function& detail::function_of(const CustomLoss& loss) { return loss.function_; }

std::map<std::string, double> settings_of(const detail::Named& named) {
  std::map<std::string, double> settings;
  for (const auto& [name, field] : named.fields)
    settings[name] = std::visit([](const auto* value) -> double { return *value; }, field);
  return settings;
}

std::string Settings::optimizer_name() const {
  // The prefix keeps a user's "Adam" apart from ours.
  const std::string own = std::holds_alternative<Custom>(rule)        ? "Function:" + name_of(rule)
                          : std::holds_alternative<math::AdamW>(rule) ? math::Adam::kName
                                                                      : name_of(rule);
  return tensor_rule ? text(tensor_rule->name(), " with ", own) : own;
}

double Settings::lr(std::size_t group) const {
  return set_lrs[group].value_or(groups[group].lr.value_or(group == 0 ? 0.0 : lr(0)));
}

math::Group Settings::group(std::size_t index) const {
  return {static_cast<float>(lr(index)),
          static_cast<float>(groups[index].weight_decay.value_or(groups[0].weight_decay.value_or(0.0)))};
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
