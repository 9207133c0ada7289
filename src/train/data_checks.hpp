// Checks a user's rows against the model and the loss, and views them as the matrices that executors take.
#pragma once

#include <string_view>

#include "hotloop/dataset.hpp"
#include "train/training_state.hpp"

namespace hl {

/// The scale to apply. Integers cannot have been multiplied by a fraction yet, so they take the one that the
/// model was `trained` with, unless another is `given`.
[[nodiscard]] float scale_for(const Tensor& inputs, float given, float trained);

/// The scale that a model has once it trains on `rows`. Floats without one are taken as scaled already.
[[nodiscard]] float scale_after(const Dataset& rows, float trained);

/// Inputs as [rows, features], with no targets, and with the scale to apply.
[[nodiscard]] Dataset checked_inputs(std::string_view operation, const Tensor& inputs, float scale,
                                     const Sequential& model);
/// The same for rows that have an expansion.
[[nodiscard]] Dataset checked_cells(std::string_view operation, const Dataset& data, const Sequential& model);
/// The same, with targets as [rows, 1] labels or [rows, outputs] values, and any weights as [rows, 1].
[[nodiscard]] Dataset checked_rows(std::string_view operation, const Dataset& data,
                                   const TrainingState& state);
/// The same, and reads labels, weights and categories, and throws for one out
/// of range.
[[nodiscard]] Dataset verified_rows(std::string_view operation, const Dataset& data,
                                    const TrainingState& state);

/// If the model starts with an Embedding, reads its columns, and throws for what is not a category.
void check_categories(std::string_view operation, const Dataset& rows, const Sequential& model);

[[noreturn]] void throw_bad_label(std::string_view operation, std::int64_t row, std::int64_t label,
                                  std::int64_t classes);

}  // namespace hl
