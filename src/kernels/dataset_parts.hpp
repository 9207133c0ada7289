// The tensors of a data set, as a list.
#pragma once

#include <vector>

#include "hotloop/dataset.hpp"

namespace hl {

/// Pointers to them, in a fixed order. Some may be undefined.
template <class AnyDataset>
auto parts_of(AnyDataset& data) {
  std::vector parts{&data.inputs, &data.targets, &data.weights};
  for (auto& extra : data.extras) parts.push_back(&extra);
  return parts;
}

inline Dataset rows_of(Dataset data, std::int64_t begin, std::int64_t end) {
  for (Tensor* part : parts_of(data)) {
    if (part->defined()) *part = part->slice(0, begin, end);
  }
  return data;
}

}  // namespace hl
