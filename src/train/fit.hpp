// The host's part in `fit`: it queues runs of steps, and looks at the state between them.
#pragma once

#include "train/executor.hpp"

namespace hl {

/// Sizes the runs so that the host hears from the device every 10 ms or so: often enough for a progress bar
/// and Ctrl-C, and too seldom to cost anything. Where runs end has no effect on the training.
class Pace {
 public:
  [[nodiscard]] std::int64_t steps(std::int64_t batch) const { return rows_ / batch + 1; }
  /// It counts rows, because a short batch says little of a whole one.
  void observe(std::int64_t rows, double seconds);

 private:
  std::int64_t rows_ = 0;
};

// If `list` is defined, only the rows that it names are trained on. It and the data are then on the training
// device.

[[nodiscard]] math::Batching batching_for(const Dataset& data, const Tensor& list, const ModelStorage& model,
                                          const Settings& settings, bool shuffled);
[[nodiscard]] FitResult fit(TrainingState& state, AnyExecutor& executor, Pace& pace, const Dataset& data,
                            const FitOptions& options, const Tensor& list = {});

}  // namespace hl
