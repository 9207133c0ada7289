// Sums the gradient of a table that rows of the batch have looked entries up in.
#pragma once

#include <bit>

#include "graph/type.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"

namespace hl::detail::graph {

/// How the terms of a rows::FixedPointSum come about.
struct TermCounts {
  static constexpr std::int64_t kMostParts = math::HashGrid::kMostLevels;
  std::int64_t parts;
  std::int64_t rows;
  std::int64_t entries;         ///< That a row looks up in each part.
  std::int64_t rows_per_group;  ///< These two deal the rows to the threads of a GPU.
  std::int64_t lanes;
};

/// The working memory for a table of that many elements: each part's largest term, then the 64-bit sums.
inline Type table_gradient_memory(std::int64_t elements) {
  return {{TermCounts::kMostParts + 2 * elements}, DType::I32};
}

/// It allocates the memory if that is undefined.
template <class Terms>
void sum_table_gradient(const Terms& terms, const TermCounts& counts, Tensor memory, const Tensor& gradient) {
  using Sum = rows::FixedPointSum<Terms>;
  constexpr std::int64_t kElementsPerGroup = 256;
  const Device device = gradient.device();
  if (!memory.defined())
    memory = Tensor::empty(table_gradient_memory(gradient.numel()).shape, DType::I32, device);
  const std::int64_t in_part = counts.rows * counts.entries;
  const bool is_sparse = 2 * counts.parts * in_part < gradient.size(0);
  ops::copy(0.0, memory.slice(0, 0, table_gradient_memory(is_sparse ? 0 : gradient.numel()).shape[0]));
  if (is_sparse) ops::copy(0.0, gradient);
  if (counts.rows == 0) return;

  auto* words = static_cast<math::u32*>(memory.raw_data());
  Sum sum{terms,
          counts.rows,
          static_cast<int>(std::bit_width(static_cast<std::uint64_t>(in_part - 1))),
          is_sparse,
          words,
          reinterpret_cast<math::i64*>(words + TermCounts::kMostParts),
          gradient.data<float>()};
  for (const auto phase : {Sum::Measure, Sum::Add, Sum::Write}) {
    const bool sweeps = phase == Sum::Write && !is_sparse;
    const std::int64_t elements = gradient.numel() / counts.parts;
    sum.phase = phase;
    if (device.is_cuda()) {
      sum.pieces = sweeps ? math::ceil_div(elements, kElementsPerGroup)
                          : math::ceil_div(counts.rows, counts.rows_per_group);
    }
    // The CPU takes the width for the cost of a part.
    const std::int64_t width = sweeps ? elements : device.is_cuda() ? counts.lanes : in_part;
    rows::run(device, counts.parts * sum.pieces, width, sum);
  }
}

}  // namespace hl::detail::graph
