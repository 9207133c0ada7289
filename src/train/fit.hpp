// The host's part in `fit`: it queues runs of steps, and looks at the state between them.
#pragma once

#include "train/engine.hpp"

namespace hl {

/// Sizes the runs so that the host hears from the device every 10 ms or so: often enough for a progress bar
/// and Ctrl-C, and too seldom to cost anything. Where runs end has no effect on the training.
class Pace {
 public:
  [[nodiscard]] std::int64_t steps() const { return steps_; }
  void observe(std::int64_t steps, double seconds);

 private:
  std::int64_t steps_ = 1;
};

[[nodiscard]] FitResult fit(TrainingState& state, Engine& engine, Pace& pace, const Dataset& data,
                            const FitOptions& options);

}  // namespace hl
