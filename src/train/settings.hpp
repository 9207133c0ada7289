// Checks a trainer's settings, and turns them into the scalar structs that the kernels run.
#pragma once

#include "hotloop/trainer.hpp"
#include "kernels/catalog.hpp"

namespace hl {

struct Settings {
  /// Throws ValueError naming the setting that makes no sense.
  Settings(const Loss& chosen_loss, const Optimizer& optimizer, const TrainerOptions& options);

  AnyLoss loss;
  AnyRule rule;
  AnySchedule schedule;
  std::int64_t schedule_steps;  ///< 0 if the schedule spans each call of `fit`.
  std::int64_t batch;
  std::uint64_t seed;
  Device device;
  Precision precision;  ///< Never Auto.

  /// The type of activations and of the weights that products read.
  [[nodiscard]] DType compute_type() const { return precision == Precision::BF16 ? DType::BF16 : DType::F32; }
  /// The rows that an executor makes room for at once. A very large batch may only mean "all rows", so the
  /// rest of its room waits for the data.
  [[nodiscard]] std::int64_t rows_reserved() const { return batch < 1024 ? batch : 1024; }
};

}  // namespace hl
