// From TableSettings to a network and its trainer.
#pragma once

#include "hotloop/table_training.hpp"

namespace hl::io {

/// A setting after its default has been chosen.
template <class T>
[[nodiscard]] T chosen(const std::optional<T>& setting) {
  return setting.value_or(T{});
}

// The defaults come in two rounds, because the second depends on what the first makes of the table.

void choose_data_defaults(TableSettings& settings, std::int64_t rows, std::int64_t columns);
void choose_training_defaults(TableSettings& settings, const Encoder& encoder, std::int64_t training_rows);
/// Comes before those, for a new lone training. A sweep's trials and a resumed run go without.
void choose_lone_defaults(TableSettings& settings, const Table& table);
/// Likewise, for one that will be calibrated on its validation rows.
void choose_smoothing(TableSettings& settings, const Encoder& encoder, std::int64_t validation_rows);
/// Unless --max-categories is given, about `features` categories get a feature each, and the others count by
/// their means.
void choose_category_defaults(TableSettings& settings, const Table& table, std::int64_t features);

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
