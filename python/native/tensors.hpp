// Python's arrays as tensors, and back.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <string_view>

#include "hotloop/dataset.hpp"
#include "module.hpp"

namespace hl::python {

/// An array that a call was given. It keeps the memory alive, and must be dropped with the GIL.
struct Borrowed {
  /// Takes what hotloop._arrays.borrow gives: a NumPy array or a DLPack capsule. None gives no tensor.
  explicit Borrowed(nb::handle source);

  nb::ndarray<nb::ro> array;
  Tensor tensor;
};

/// Likewise for a tuple of inputs, targets, input scale, weights and extras.
struct BorrowedRows {
  explicit BorrowedRows(const nb::tuple& parts);

  Borrowed inputs;
  Borrowed targets;
  Borrowed weights;
  std::vector<Borrowed> extras;
  Dataset rows;
};

/// Throws DataError, naming the row and the column, for a NaN or an infinity. It waits for the GPU.
void require_finite(const Tensor& tensor, std::string_view role);
void require_finite(const Dataset& rows, std::string_view prefix = "");

/// A hotloop.Tensor.
nb::object tensor_object(Tensor tensor);
/// A NumPy array that shares the memory of a CPU tensor.
nb::object numpy_object(const Tensor& tensor);

/// From a cudaStream_t as a number. 0 and 1 are the legacy default stream.
Stream stream_of(std::uintptr_t handle, Device device);

}  // namespace hl::python
