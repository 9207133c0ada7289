// Brings a data set's rows to the executor. Usually they are copied to the device once. If they do not fit,
// the host deals each run of batches into pinned memory, from which they travel while the run before trains.
#pragma once

#include <optional>

#include "tensor/gpu.hpp"
#include "train/executor.hpp"

namespace hl {

class Feed {
 public:
  /// `rows` are checked matrices on any device. See FitOptions::data_budget.
  Feed(const Dataset& rows, const math::Batching& batching, Device device, std::int64_t budget);
  ~Feed();
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  [[nodiscard]] bool is_streaming() const { return !halves_.empty(); }
  void prepare(AnyExecutor& executor) const { executor.prepare(on_device_, batching_); }
  /// Queues steps, of which the first is at `from`.
  void train(AnyExecutor& executor, math::Position from, std::int64_t steps);

 private:
  /// The ring has two, so that one can be filled while the other is read.
  struct Half {
    gpu::Event copied;
    gpu::Event trained;
  };

  /// The way of one of the data set's matrices.
  struct Ring {
    Tensor source, pinned, on_device;
  };

  void start_streaming(const Dataset& rows, std::int64_t budget);
  /// Fills the pinned ring's places for those steps.
  void deal(math::Position from, std::int64_t steps) const;

  Device device_;
  math::Batching batching_;
  Dataset on_device_;
  std::vector<Ring> rings_;
  std::optional<Stream> transfers_;
  std::vector<Half> halves_;
};

}  // namespace hl
