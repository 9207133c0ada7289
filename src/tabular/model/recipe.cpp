// Makes what the settings name.
#include <algorithm>

#include "hotloop/layers.hpp"
#include "tabular/model/settings.hpp"
#include "tensor/names.hpp"

namespace hl::io {
namespace {

template <class T, std::size_t kCount>
T pick(std::string_view flag, const std::optional<std::string>& name,
       const std::pair<std::string_view, T> (&choices)[kCount]) {
  std::array<std::string_view, kCount> names;
  std::ranges::transform(choices, names.begin(), [](const auto& choice) { return choice.first; });
  return choices[parse_name<std::size_t>(flag, chosen(name), names)].second;
}

std::vector<AnyLayer> hidden_layer(const TableSettings& settings, std::int64_t inputs, std::int64_t width) {
  std::vector<AnyLayer> layers{Linear(inputs, width)};
  const auto norm = pick<std::optional<AnyLayer>>(
      "--norm", settings.norm,
      {{"none", {}}, {"layer", LayerNorm(width)}, {"rms", RMSNorm(width)}, {"batch", BatchNorm(width)}});
  if (norm) layers.push_back(*norm);
  layers.push_back(pick<AnyLayer>("--activation", settings.activation,
                                  {{"relu", ReLU()},
                                   {"leakyrelu", LeakyReLU()},
                                   {"elu", ELU()},
                                   {"gelu", GELU()},
                                   {"gelutanh", GELUTanh()},
                                   {"silu", SiLU()},
                                   {"softplus", Softplus()},
                                   {"mish", Mish()},
                                   {"sigmoid", Sigmoid()},
                                   {"tanh", Tanh()},
                                   {"sine", Sine()}}));
  if (chosen(settings.dropout) != 0.0) layers.emplace_back(Dropout(chosen(settings.dropout)));
  return layers;
}

std::vector<double> balancing_weights(const Tensor& targets, std::int64_t classes) {
  std::vector<double> weights(classes);
  for (const std::int32_t label : targets.to_vector<std::int32_t>()) ++weights[label];
  for (double& weight : weights)
    weight = static_cast<double>(targets.numel()) / static_cast<double>(classes) / std::max(weight, 1.0);
  return weights;
}

Loss loss_for(const TableSettings& settings, const Encoder& encoder, const Tensor& targets) {
  CrossEntropy entropy{chosen(settings.label_smoothing)};
  if (encoder.target().task == Task::Regress) {
    if (chosen(settings.balance) || entropy.label_smoothing != 0.0)
      throw ValueError("--balance and --label-smoothing are for classifying, but the task is to regress");
    return pick<Loss>("--loss to regress", settings.loss, {{"mse", MSE()}, {"l1", L1()}, {"huber", Huber()}});
  }
  if (chosen(settings.balance) && targets.defined())
    entropy.class_weights = balancing_weights(targets, encoder.outputs());
  return pick<Loss>("--loss to classify", settings.loss, {{"cross-entropy", entropy}});
}

Optimizer optimizer_for(const TableSettings& settings) {
  const double lr = chosen(settings.lr);
  const double momentum = chosen(settings.momentum);
  const double decay = chosen(settings.weight_decay);
  const double beta2 =
      settings.beta2.value_or(settings.optimizer == "rmsprop" ? RMSprop().alpha : Adam().beta2);
  return pick<Optimizer>(
      "--optimizer", settings.optimizer,
      {{"adamw", AdamW{.lr = lr, .beta1 = momentum, .beta2 = beta2, .weight_decay = decay}},
       {"adam", Adam{.lr = lr, .beta1 = momentum, .beta2 = beta2, .weight_decay = decay}},
       {"sgd", SGD{.lr = lr, .momentum = momentum, .weight_decay = decay}},
       {"rmsprop", RMSprop{.lr = lr, .alpha = beta2, .weight_decay = decay, .momentum = momentum}}});
}

Schedule schedule_for(const TableSettings& settings, std::int64_t rows) {
  const std::int64_t steps_an_epoch = (rows - 1) / chosen(settings.batch) + 1;
  const std::int64_t stair = steps_an_epoch * ((chosen(settings.epochs) + 2) / 3);
  return pick<Schedule>("--schedule", settings.schedule,
                        {{"cosine", Cosine()},
                         {"constant", Constant()},
                         {"one-cycle", OneCycle()},
                         {"step", StepDecay{stair}}});
}

void require_within(std::string_view flag, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most)
    throw ValueError(text(flag, " must be from ", least, " to ", most, ", but is ", value));
}

}  // namespace

EncoderOptions encoder_options_for(const TableSettings& settings) {
  const EncoderOptions usual;
  std::vector<std::string> drop = settings.drop;
  if (!settings.group.empty()) drop.push_back(settings.group);
  return {.target = settings.target,
          .drop = drop,
          .task = settings.task,
          .numeric_bins = settings.numeric_bins.value_or(usual.numeric_bins),
          .max_categories = settings.max_categories.value_or(usual.max_categories),
          .more_targets = settings.more_targets,
          .weight = settings.weight,
          .time = settings.time,
          .binning = pick<Binning>(
              "--binning", settings.binning.value_or("quantile"),
              {{"quantile", Binning::Quantile}, {"tree", Binning::Tree}, {"mixed", Binning::Mixed}}),
          .ramp_scale = settings.ramp_scale,
          .category_means = chosen(settings.category_means)};
}

Sequential network_for(const TableSettings& settings, std::int64_t inputs, std::int64_t outputs) {
  std::vector<AnyLayer> layers;
  for (const std::int64_t width : chosen(settings.hidden)) {
    require_within("each width in --hidden", width, 1, 1 << 20);
    const std::vector<AnyLayer> own = hidden_layer(settings, inputs, width);
    if (chosen(settings.residual) && width == inputs && !layers.empty()) {
      layers.emplace_back(Residual(own));
    } else {
      layers.insert(layers.end(), own.begin(), own.end());
    }
    inputs = width;
  }
  layers.emplace_back(Linear(inputs, outputs));
  return Sequential(std::move(layers));
}

Sequential network_for(const TableSettings& settings, const Encoder& encoder) {
  return network_for(settings, std::ssize(encoder.features()), encoder.outputs());
}

Recipe recipe_for(const TableSettings& settings, const TableRun& run, const Encoder& encoder,
                  const Tensor& targets, std::int64_t rows) {
  constexpr std::int64_t kMost = 1'000'000'000;
  require_within("--epochs", chosen(settings.epochs), 1, kMost);
  require_within("--batch", chosen(settings.batch), 1, kMost);
  require_within("--patience", chosen(settings.patience), 0, kMost);
  if (const double scale = settings.input_scale.value_or(1.0); !(scale >= 1e-6 && scale <= 1e6))
    throw ValueError(text("--input-scale must be from 1e-6 to 1e6, but is ", scale));
  return {loss_for(settings, encoder, targets),
          optimizer_for(settings),
          {.batch = chosen(settings.batch),
           .schedule = schedule_for(settings, rows),
           .seed = chosen(settings.seed),
           .device = run.device,
           .executor = run.executor,
           .precision = run.precision,
           .warmup = chosen(settings.warmup),
           .clip_norm = chosen(settings.clip_norm),
           .average_decay = chosen(settings.average_decay)}};
}

Trainer trainer_for(const TableSettings& settings, const TableRun& run, const TableModel& model,
                    const Dataset& data) {
  const Recipe recipe = recipe_for(settings, run, model.encoder(), data.targets, data.rows());
  return {model.network(), recipe.loss, recipe.optimizer, recipe.options};
}

}  // namespace hl::io
