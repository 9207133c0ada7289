// Lays out a step's temporary tensors in one allocation. The caller walks through the step once, saying when
// each is born and when it dies, and tensors that are never alive together share memory.
#pragma once

#include <map>
#include <vector>

#include "hotloop/tensor.hpp"

namespace hl {

class Arena {
 public:
  /// `tensor` is set by `allocate`, and must stay where it is until then.
  void take(Tensor& tensor, Shape shape, DType dtype);
  /// Does nothing for a tensor that is not alive.
  void release(const Tensor& tensor);
  /// Returns the memory, which the tensors view but do not own.
  [[nodiscard]] Tensor allocate(Tensor (*make)(Shape, DType, Device), Device device) const;

 private:
  struct Request {
    Tensor* tensor;
    Shape shape;
    DType dtype;
    std::int64_t offset;
  };
  struct Alive {
    const Tensor* tensor;
    std::int64_t end;
  };

  std::vector<Request> requests_;
  std::map<std::int64_t, Alive> alive_;  ///< By offset.
  std::int64_t bytes_ = 0;
};

}  // namespace hl
