// The loss of an objective with derivatives, and its gradient. A block takes a few dozen points at a time
// through the network, the residual and the way back. What the way back needs stays in the registers of the
// lane that made it; a level passes through shared memory only as the operand of a product. Each block adds
// up its own gradient, in an order that depends on nothing but the batch.
//
//   rows ─ first layer ─ activation ─ (inner layer ─ activation) … ─ last layer ─► results ─ residual ─┐
//   gradient ◄─ first layer ─ activation ─ (inner layer ─ activation) … ─ last layer ◄─ slopes ◄───────┘
#pragma once

#include "fused/derivatives/ends.cuh"
#include "fused/derivatives/products.cuh"

namespace hl::fused::derivatives {

constexpr int kScalars = kPlan.scalars;
constexpr int kColumns = kPlan.first_column(kPlan.parts);
constexpr int kTotals = kPlan.totals();
constexpr bool kKeepsWeights = kPlan.keeps_weights;

static_assert(kTotals <= kThreads && kPoints <= kThreads);

/// The place in the flat buffers of the scalar that has the thread's number.
HL_DEVICE int own_scalar_offset() {
  int offset = 0;
  static_for<0, kScalars>([&](auto index) {
    constexpr int kOffset = kPlan.scalar_offset[decltype(index)::value];
    if (threadIdx.x == decltype(index)::value) offset = kOffset;
  });
  return offset;
}

HL_DEVICE float element_of(const Part& part, i64 row, int column) {
  const Matrix& matrix = part.matrix;
  if (matrix.data == nullptr) return 1.0F;
  const i64 at = row * matrix.row_stride + column * matrix.column_stride;
  const auto as = [&]<class T>(T /*type*/) {
    return static_cast<float>(math::widen(static_cast<const T*>(matrix.data)[at]));
  };
  const float value = part.type == Part::F32    ? as(0.0F)
                      : part.type == Part::BF16 ? as(math::Bf16{})
                      : part.type == Part::I32  ? as(i32{})
                                                : as(math::u8{});
  return math::scaled_input(value, part.scale);
}

class Pass {
 public:
  HL_DEVICE explicit Pass(const PassArguments& arguments)
      : arguments_(arguments),
        at_{load_fresh(&arguments.state->position.step), load_fresh(&arguments.state->position.epoch),
            load_fresh(&arguments.state->position.batch)},
        rows_(arguments.batching.rows_in_batch(at_)),
        gradients_(arguments.block_gradients + i64{blockIdx.x} * kParameterCount) {}

  /// A block with no points goes through once all the same, and so writes zeros.
  HL_DEVICE void run() {
    load_rows(first_, turn_);
    wait_for_previous_kernel();
    let_next_kernel_start();
    load_parameters();
    __syncthreads();
    do {
      Level<1> first = FirstLayer(rows()).forward();
      first.keep();
      const Level<1> deltas = from_level(first);
      if constexpr (!kHasFourier) {
        add_bias_gradient(deltas);
        FirstLayer(rows()).add_gradient(deltas);
      }
      ++turn_;
      first_ += stride();
    } while (first_ < rows_);
    __syncthreads();
    store_vector_gradients(gradients_);
    store_totals();
  }

 private:
  static constexpr int kParameterCount = kPlan.parameter_count;

  HL_DEVICE static i64 stride() { return i64{gridDim.x} * kPoints; }
  HL_DEVICE static float* rows_of(int turn) { return shared<Plan::Rows>() + turn % 2 * kPoints * kRowStride; }
  [[nodiscard]] HL_DEVICE const float* rows() const { return rows_of(turn_); }

  /// Asks for them all together, so that their trips through memory overlap.
  HL_DEVICE void load_parameters() const {
    const bool has_scalar = static_cast<int>(threadIdx.x) < kScalars;
    const float scalar = has_scalar ? load_fresh(arguments_.weights + own_scalar_offset()) : 0.0F;
    load_vectors(arguments_.weights, [&] { load_from_layer<1>(); });
    if (has_scalar) shared<Plan::Scalars>()[threadIdx.x] = scalar;
  }

  template <int kLayer>
  HL_DEVICE void load_from_layer() const {
    if constexpr (kKeepsWeights && kLayer < kLastLevel) {
      InnerLayer<kLayer>::load_weights(arguments_.weights, [&] { load_from_layer<kLayer + 1>(); });
    }
  }

  /// Points past the end of the batch repeat its last row, so that they compute nothing worse than it does.
  /// The last threads come first, since the first ones have the residual to work out meanwhile.
  HL_DEVICE void load_rows(i64 first, int turn) const {
    constexpr int kParts = kPlan.parts;
#pragma unroll 1
    for (int i = kThreads - 1 - static_cast<int>(threadIdx.x); i < kPoints * (kColumns + 1); i += kThreads) {
      const int point = i / (kColumns + 1);
      const int column = i % (kColumns + 1);
      const i64 row = arguments_.batching.source_row(at_, math::smaller(first + point, rows_ - 1));
      const Part* part = &arguments_.row_weights;
      int own = 0;
      static_for<0, kParts>([&](auto index) {
        constexpr int kPart = decltype(index)::value;
        constexpr int kFirst = kPlan.first_column(kPart);
        if (column < kFirst || column == kColumns) return;
        part = &arguments_.parts[kPart];
        own = column - kFirst;
      });
      rows_of(turn)[point * kRowStride + column] = element_of(*part, row, own);
    }
  }

  /// Goes from what a hidden level keeps to the loss and back, and gives the gradient of that level's sums.
  template <int kLevel>
  HL_DEVICE Level<kLevel> from_level(Level<kLevel>& kept) const {
    Level<kLevel> gradient{};
    if constexpr (kLevel == kLastLevel) {
      const Level<kLevel> inputs = kept.activated();
      last_layer_forward(inputs);
      __syncthreads();
      if (first_ + stride() < rows_) load_rows(first_ + stride(), turn_ + 1);
      if (threadIdx.x < kPoints) find_slopes(static_cast<int>(threadIdx.x));
      __syncthreads();
      gradient = last_layer_backward(inputs);
    } else {
      using Layer = InnerLayer<kLevel>;
      // The two buffers take turns, so that a warp may write one while others still read the other.
      float* const own = level_buffer(kLevel % 2);
      float* const other = level_buffer(1 - kLevel % 2);
      store(own, kept.activated());
      if constexpr (!kKeepsWeights) Layer::load_weights(arguments_.weights, [] { __syncthreads(); });
      __syncthreads();
      Level<kLevel + 1> next = biases<kLevel + 1>();
      Layer::forward(own, next);
      next.keep();

      const Level<kLevel + 1> deltas = from_level(next);
      add_bias_gradient(deltas);
      if constexpr (kLevel == 1) {  // Making it again costs less than its registers.
        kept = FirstLayer(rows()).forward();
        kept.keep();
      } else {
        kept.forget_results();
      }
      constexpr bool kGoesOn = kLevel > 1 || !kHasFourier;
      if constexpr (kLevel + 1 < kLastLevel) {  // The layers above have used the buffers since.
        const Level<kLevel> inputs = kept.activated();
        __syncthreads();
        store(own, inputs);
        if constexpr (!kKeepsWeights && kGoesOn) Layer::load_weights(arguments_.weights, [] {});
      }
      store(other, deltas);
      __syncthreads();
      Layer::add_gradient(other, own, gradients_, turn_ == 0);
      if constexpr (kGoesOn) Layer::backward(other, gradient);
      if constexpr (kLevel == 1) __syncthreads();  // The next points need the buffers.
    }
    kept.pass_back(gradient);
    return gradient;
  }

  /// A thread for each point. A negative weight makes the loss NaN, which halts the step.
  HL_DEVICE void find_slopes(int point) const {
    float results[kResults]{};
#pragma unroll
    for (int i = 0; i < kGroups * kResults; ++i)
      results[i % kResults] += shared<Plan::Results>()[i * kPoints + point];
    const float* row = rows() + point * kRowStride;
    float found[kResults + kScalars + 1];
    residual(row, shared<Plan::Scalars>(), results, found);

    const bool counts = first_ + point < rows_;
    const float weight = row[kColumns];
    const float scale = weight * slope_scale_;
#pragma unroll
    for (int i = 0; i < kResults; ++i)
      shared<Plan::Slopes>()[i * kPoints + point] = counts ? scale * found[i] : 0.0F;
    if (!counts) return;
    float* totals = shared<Plan::Totals>() + point;
#pragma unroll
    for (int i = 0; i < kScalars; ++i) totals[i * kPoints] += scale * found[kResults + i];
    totals[kScalars * kPoints] += weight >= 0.0F ? weight * found[kResults + kScalars] : math::not_a_number();
    totals[(kScalars + 1) * kPoints] += weight;
  }

  HL_DEVICE void store_totals() const {
    const auto total = static_cast<int>(threadIdx.x);
    if (total >= kTotals) return;
    float sum = 0.0F;
#pragma unroll
    for (int point = 0; point < kPoints; ++point) sum += shared<Plan::Totals>()[total * kPoints + point];
    if (total < kScalars) gradients_[own_scalar_offset()] = sum;
    if (total == kScalars) arguments_.block_losses[blockIdx.x] = sum;
    if (total > kScalars) arguments_.block_weights[blockIdx.x] = sum;
  }

  const PassArguments& arguments_;
  math::Position at_;
  i64 rows_;
  float* gradients_;  ///< The block's.
  float slope_scale_ = 1.0F / static_cast<float>(rows_);
  i64 first_ = i64{blockIdx.x} * kPoints;  ///< The row of the first point.
  int turn_ = 0;
};

template <Plan::Region kRegion>
HL_DEVICE void clear() {
  constexpr int kFloats = kPlan.start(static_cast<Plan::Region>(kRegion + 1)) - kPlan.start(kRegion);
  for (auto i = static_cast<int>(threadIdx.x); i < kFloats; i += kThreads) shared<kRegion>()[i] = 0.0F;
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    derivatives_pass(const __grid_constant__ PassArguments arguments) {
  clear<Plan::VectorSums>();
  clear<Plan::Totals>();
  if (!arguments.follows_update) wait_for_previous_kernel();
  Pass(arguments).run();
}

}  // namespace hl::fused::derivatives
