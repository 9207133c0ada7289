// The list of work that is done row by row. Adding a struct here gives it a CPU loop and a CUDA kernel.
#pragma once

#include <variant>

#include "hotloop/tensor.hpp"
#include "kernels/formula/formula.hpp"
#include "kernels/rows/features.hpp"
#include "kernels/rows/hash_grid.hpp"
#include "kernels/rows/images.hpp"
#include "kernels/rows/indexing.hpp"
#include "kernels/rows/loss.hpp"
#include "kernels/rows/norms.hpp"
#include "kernels/rows/update.hpp"

namespace hl::rows {

template <class... Losses>
std::variant<Loss<Losses>..., Forward<math::Normalize>, Forward<math::Softmax>, Forward<math::LogSoftmax>,
             Backward<math::Normalize>, Backward<math::Softmax>, Backward<math::LogSoftmax>,
             SquaredDeviations, BatchNormForward, BatchNormProducts, BatchNormBackward, Blend, UniformNoise,
             Dropout, LookUp, FixedPointSum<CategoryTerms>, GridFeatures, FixedPointSum<GridTerms>,
             FourierForward, FourierBackward, Collect, SquaredLengths, ScaleGradient, DescribeUpdate, Commit,
             NormalNoise, Gather, Scatter, BatchedProduct, Unfold, Fold, Pool, Spread, Unpool,
             formula::Interpret>
    any_work_with(math::TypeList<Losses...>);
using AnyWork = decltype(any_work_with(math::Losses{}));

/// An undefined tensor gives null.
inline Floats floats(const Tensor& tensor) { return {tensor.raw_data(), tensor.dtype() == DType::BF16}; }

/// Runs the work on each of `rows` rows, on the device's current stream.
void run(Device device, i64 rows, i64 width, const AnyWork& work);
/// The same for the rows of a matrix.
inline void run(const Tensor& matrix, const AnyWork& work) {
  run(matrix.device(), matrix.size(0), matrix.size(1), work);
}

/// The same for each element of a packed tensor.
inline void run_on_elements(const Tensor& tensor, const AnyWork& work) {
  run(tensor.device(), tensor.numel(), 1, work);
}

void run_on_gpu(Device device, Grid grid, const AnyWork& work);

}  // namespace hl::rows
