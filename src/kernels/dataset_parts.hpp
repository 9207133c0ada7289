// The tensors of a data set, as a list.
#pragma once

#include <vector>

#include "hotloop/dataset.hpp"
#include "math/expansion.hpp"

namespace hl {

/// Pointers to them, in a fixed order. Some may be undefined.
template <class AnyDataset>
auto parts_of(AnyDataset& data) {
  std::vector parts{&data.inputs, &data.targets, &data.weights};
  for (auto& extra : data.extras) parts.push_back(&extra);
  return parts;
}

/// The number of inputs that a row gives a model.
inline std::int64_t features_in(const Dataset& rows) {
  return rows.expansion.defined() ? rows.expansion.features.size(0) : rows.inputs.size(1);
}

inline math::Expansion expansion_of(const Dataset& rows) {
  const detail::Expansion& own = rows.expansion;
  if (!own.defined()) return {};
  return {static_cast<const math::ExpandedFeature*>(own.features.raw_data()), own.table.data<float>()};
}

inline Dataset rows_of(Dataset data, std::int64_t begin, std::int64_t end) {
  for (Tensor* part : parts_of(data)) {
    if (part->defined()) *part = part->slice(0, begin, end);
  }
  return data;
}

}  // namespace hl
