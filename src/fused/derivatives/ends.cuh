// The first and last layers and the biases, in fp32. Their parameters lie in shared memory as vectors, and
// each tile of points adds up their gradients there on its own.
#pragma once

#include "fused/derivatives/level.cuh"

namespace hl::fused::derivatives {

constexpr int kInputs = kPlan.widths[0];
constexpr int kOutputs = kPlan.widths[kPlan.layers];
constexpr int kResults = kPlan.results();
constexpr int kLastLevel = kPlan.layers - 1;
constexpr int kVectors = kPlan.vectors();
constexpr int kRowStride = kPlan.row_stride();
constexpr bool kHasFourier = kPlan.has_fourier;

static_assert(kWidest <= kThreads, "a thread takes one feature of each vector");

/// At that distance from the lane's first feature.
HL_DEVICE float vector_at(int vector, int distance) {
  const float* own = shared<Plan::Vectors>() + own_feature();
  return own[vector * kWidest + distance];
}

/// The whole block calls this. It calls `meanwhile` while the vectors are on their way.
template <class Work>
HL_DEVICE void load_vectors(const float* parameters, Work meanwhile) {
  const auto feature = static_cast<int>(threadIdx.x);
  float loaded[kVectors]{};
  static_for<0, kVectors>([&](auto index) {
    constexpr int kIndex = decltype(index)::value;
    constexpr Vector kVector = kPlan.vector(kIndex);
    constexpr int kDistinct = kHasFourier && kIndex <= kInputs ? kVector.length / 2 : kVector.length;
    if (feature >= kVector.length) return;
    const bool is_cosine = feature >= kDistinct;
    if constexpr (kVector.offset >= 0) {
      loaded[kIndex] =
          load_fresh(parameters + kVector.offset + (feature - (is_cosine ? kDistinct : 0)) * kVector.stride);
    } else if (is_cosine) {
      loaded[kIndex] = 0.25F;
    }
  });
  meanwhile();
  if (feature >= kWidest) return;
#pragma unroll
  for (int i = 0; i < kVectors; ++i) shared<Plan::Vectors>()[i * kWidest + feature] = loaded[i];
}

/// A whole warp calls this, with what each lane's points add to the gradient of its feature.
HL_DEVICE void add_to_vector(int vector, int distance, float term) {
  const float sum = sum_across_lanes<1, 4>(term);
  float* own = shared<Plan::VectorSums>() + point_tile() * kVectors * kWidest + own_feature();
  if (lane_column() == 0) own[vector * kWidest + distance] += sum;
}

/// The whole block calls this.
HL_DEVICE void store_vector_gradients(float* gradients) {
  const auto feature = static_cast<int>(threadIdx.x);
  static_for<kHasFourier ? kInputs : 0, kVectors>([&](auto index) {
    constexpr int kIndex = decltype(index)::value;
    constexpr Vector kVector = kPlan.vector(kIndex);
    if (kVector.offset < 0 || feature >= kVector.length) return;
    float sum = 0.0F;
#pragma unroll
    for (int tile = 0; tile < kPointTiles; ++tile)
      sum += shared<Plan::VectorSums>()[(tile * kVectors + kIndex) * kWidest + feature];
    gradients[kVector.offset + feature * kVector.stride] = sum;
  });
}

/// What a level's sums start from.
template <int kLevel>
HL_DEVICE Level<kLevel> biases() {
  constexpr int kVector = kPlan.bias_vector(kLevel - 1);
  Level<kLevel> level{};
  level.for_features([&](int tile, int half, int distance) {
#pragma unroll
    for (int i = 0; i < 2 * kChannels; ++i) {
      if (is_value(i / 2)) level.at[tile][half][i % 2][i / 2] = vector_at(kVector, distance);
    }
  });
  return level;
}

template <int kLevel>
HL_DEVICE void add_bias_gradient(const Level<kLevel>& deltas) {
  constexpr int kVector = kPlan.bias_vector(kLevel - 1);
  deltas.for_features([&](int tile, int half, int distance) {
    float sum = 0.0F;
#pragma unroll
    for (int i = 0; i < 2 * kChannels; ++i) {
      if (is_value(i / 2)) sum += deltas.at[tile][half][i % 2][i / 2];
    }
    add_to_vector(kVector, distance, sum);
  });
}

/// The first layer, on the lane's two points.
class FirstLayer {
 public:
  HL_DEVICE explicit FirstLayer(const float* rows) {
#pragma unroll
    for (int which = 0; which < 2; ++which)
      network_inputs(rows + (own_point() + which) * kRowStride, shared<Plan::Scalars>(), inputs_[which]);
  }

  [[nodiscard]] HL_DEVICE Level<1> forward() const {
    Level<1> level = biases<1>();
    level.for_features([&](int tile, int half, int distance) {
#pragma unroll
      for (int input = 0; input < kInputs; ++input) {
        const float weight = vector_at(input, distance);
#pragma unroll
        for (int i = 0; i < 2 * kChannels; ++i) {
          level.at[tile][half][i % 2][i / 2] += weight * inputs_[i % 2][i / 2 * kInputs + input];
        }
      }
    });
    return level;
  }

  HL_DEVICE void add_gradient(const Level<1>& deltas) const {
    deltas.for_features([&](int tile, int half, int distance) {
#pragma unroll
      for (int input = 0; input < kInputs; ++input) {
        float sum = 0.0F;
#pragma unroll
        for (int i = 0; i < 2 * kChannels; ++i) {
          sum += deltas.at[tile][half][i % 2][i / 2] * inputs_[i % 2][i / 2 * kInputs + input];
        }
        add_to_vector(input, distance, sum);
      }
    });
  }

 private:
  float inputs_[2][kChannels * kInputs];
};

/// Leaves the share of the warp's features in the network's results.
HL_DEVICE void last_layer_forward(const Level<kLastLevel>& inputs) {
  float* own = shared<Plan::Results>() + group() * kResults * kPoints + own_point();
  constexpr int kFirstVector = kPlan.output_vector(0);
#pragma unroll
  for (int output = 0; output < kOutputs; ++output) {
    float sums[2 * kChannels]{};
    inputs.for_features([&](int tile, int half, int distance) {
      const float weight = vector_at(kFirstVector + output, distance);
#pragma unroll
      for (int i = 0; i < 2 * kChannels; ++i) sums[i] += weight * inputs.at[tile][half][i % 2][i / 2];
    });
#pragma unroll
    for (float& sum : sums) sum = sum_across_lanes<4, kWarp>(sum);
    if (lane_row() != 0) continue;
#pragma unroll
    for (int i = 0; i < 2 * kChannels; ++i) own[(i / 2 * kOutputs + output) * kPoints + i % 2] = sums[i];
  }
}

/// Adds to the weights' gradient, and gives that of the inputs.
HL_DEVICE Level<kLastLevel> last_layer_backward(const Level<kLastLevel>& inputs) {
  constexpr int kFirstVector = kPlan.output_vector(0);
  const float* own = shared<Plan::Slopes>() + own_point();
  Level<kLastLevel> gradient{};
#pragma unroll
  for (int output = 0; output < kOutputs; ++output) {
    float slopes[2 * kChannels];
#pragma unroll
    for (int i = 0; i < 2 * kChannels; ++i) slopes[i] = own[(i / 2 * kOutputs + output) * kPoints + i % 2];
    inputs.for_features([&](int tile, int half, int distance) {
      const float weight = vector_at(kFirstVector + output, distance);
      float sum = 0.0F;
#pragma unroll
      for (int i = 0; i < 2 * kChannels; ++i) {
        gradient.at[tile][half][i % 2][i / 2] += weight * slopes[i];
        sum += slopes[i] * inputs.at[tile][half][i % 2][i / 2];
      }
      add_to_vector(kFirstVector + output, distance, sum);
    });
  }
  return gradient;
}

}  // namespace hl::fused::derivatives
