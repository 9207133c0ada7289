// Everything hotloop throws. The library never exits, aborts or prints.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace hl {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Shapes that do not fit the operation or each other, or an axis or index out of range.
class ShapeError : public Error {
 public:
  using Error::Error;
};

/// Element types that do not fit the operation or each other.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// Operands on different devices, a device that is absent or cannot serve, or a failed CUDA call.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A setting that makes no sense, or an executor that cannot serve the model.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A file or a row that cannot be used. The message names it.
class DataError : public Error {
 public:
  using Error::Error;
};

/// An allocation failed. The library stays usable.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The loss became NaN or infinite. That step's update was not applied.
class NonFiniteLoss : public Error {
 public:
  NonFiniteLoss(const std::string& message, std::int64_t step) : Error(message), step_(step) {}

  /// The failed step, counted from 1 over the trainer's life.
  [[nodiscard]] std::int64_t step() const noexcept { return step_; }

 private:
  std::int64_t step_;
};

}  // namespace hl
