// The operations that everything above is built from. Each writes into tensors that the caller allocated, on
// the current stream, and picks the back end by their device. Callers have checked what users passed in.
#pragma once

#include <variant>

#include "hotloop/dataset.hpp"
#include "kernels/jobs.hpp"

namespace hl::ops {

// Elementwise operations take any strides. Inputs broadcast to the output, and do not partly overlap it.

using Operand = std::variant<Tensor, double>;

void copy(const Operand& input, const Tensor& output);
void arithmetic(AnyArithmetic operation, const Operand& a, const Operand& b, const Tensor& output);
/// The output must be packed, and of the input's shape.
void activate(const AnyActivation& activation, const Tensor& input, const Tensor& output);

// The rest take packed tensors, unless they say otherwise.

/// Also writes the sums of the columns of `input_gradient` into `column_sums`, if that is defined.
void activation_backward(const AnyActivation& activation, const Tensor& input, const Tensor& output,
                         const Tensor& output_gradient, const Tensor& input_gradient,
                         const Tensor& column_sums = {});
void reduce(Reduction reduction, const Tensor& input, std::size_t axis, const Tensor& output);
void softmax(const Tensor& input, const Tensor& output);
void random(const AnyDistribution& distribution, std::uint64_t seed, const Tensor& output);

struct MatmulOptions {
  Precision precision = Precision::FP32;  ///< Only TF32 matters: the operands' type says the rest.
  Tensor bias{};                          ///< Of the output's type.
  bool relu = false;
};
/// The operands may have any strides. With bf16 operands the output may be fp32.
void matmul(const Tensor& a, const Tensor& b, const Tensor& output, const MatmulOptions& options = {});
/// Does the set-up that the first product on a device needs.
void prepare_matmul(Device device);

/// See rows::LossTensors. All from `gradient` on may be undefined.
void loss(const AnyLoss& loss, const Tensor& outputs, const Tensor& targets, const Tensor& row_losses,
          const Tensor& gradient, const Tensor& sample_weights = {}, const Tensor& row_weights = {});

/// See Head. The bias may be undefined.
void head(PlainLoss loss, PlainActivation activation, const Tensor& weight, const Tensor& bias,
          const Tensor& hidden, const Tensor& targets, const Tensor& row_losses, const Tensor& output_delta,
          const Tensor& hidden_delta);

/// Deals all of `rows` as one batch, in order.
[[nodiscard]] math::Batching lone_batch(std::int64_t rows);
/// Fills the tensors of `batch` that are defined, from matrices of any type and strides.
void gather(const Dataset& source, const math::Batching& batching, const math::StepState* state,
            const Dataset& batch, bool beside_update = false);
/// See Record. `row_weights` may be undefined.
void record(const AnyRule& rule, const AnySchedule& schedule, const Record& what, const Tensor& terms,
            const Tensor& row_weights = {}, const PartialGradients& gradients = {});
void update(const AnyRule& rule, const rows::FlatParameters& flat, Device device);

}  // namespace hl::ops
