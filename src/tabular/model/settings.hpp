// From TableSettings to a network and its trainer.
#pragma once

#include "hotloop/table_training.hpp"

namespace hl::io {

/// Calls `visit(flag, member)` for each setting that may be unset.
template <class Visit>
void each_setting(Visit visit) {
  using S = TableSettings;
  visit("numeric-bins", &S::numeric_bins);
  visit("max-categories", &S::max_categories);
  visit("hidden", &S::hidden);
  visit("activation", &S::activation);
  visit("norm", &S::norm);
  visit("dropout", &S::dropout);
  visit("residual", &S::residual);
  visit("loss", &S::loss);
  visit("label-smoothing", &S::label_smoothing);
  visit("balance", &S::balance);
  visit("optimizer", &S::optimizer);
  visit("lr", &S::lr);
  visit("momentum", &S::momentum);
  visit("weight-decay", &S::weight_decay);
  visit("schedule", &S::schedule);
  visit("warmup", &S::warmup);
  visit("clip-norm", &S::clip_norm);
  visit("average-decay", &S::average_decay);
  visit("batch", &S::batch);
  visit("epochs", &S::epochs);
  visit("patience", &S::patience);
  visit("seed", &S::seed);
  visit("validation", &S::validation);
}

/// A setting after its default has been chosen.
template <class T>
[[nodiscard]] T chosen(const std::optional<T>& setting) {
  return setting.value_or(T{});
}

// The defaults come in two rounds, because the second depends on what the first makes of the table.

void choose_data_defaults(TableSettings& settings, std::int64_t rows, std::int64_t columns);
void choose_training_defaults(TableSettings& settings, const Encoder& encoder, std::int64_t training_rows);

/// What is unset gets the encoder's own default.
[[nodiscard]] EncoderOptions encoder_options_for(const TableSettings& settings);

/// What a Trainer or a Population takes beside the network.
struct Recipe {
  Loss loss;
  Optimizer optimizer;
  TrainerOptions options;
};

// These need all settings chosen, and throw ValueError for one that makes no sense.

[[nodiscard]] Sequential network_for(const TableSettings& settings, std::int64_t inputs,
                                     std::int64_t outputs);
[[nodiscard]] Sequential network_for(const TableSettings& settings, const Encoder& encoder);
/// For training on `rows` rows. The classes are balanced by their frequency in `targets`, if that is defined.
[[nodiscard]] Recipe recipe_for(const TableSettings& settings, const TableRun& run, const Encoder& encoder,
                                const Tensor& targets, std::int64_t rows);
[[nodiscard]] Trainer trainer_for(const TableSettings& settings, const TableRun& run, const TableModel& model,
                                  const Dataset& data);

}  // namespace hl::io
