// Optimizers as a user would write them.
#pragma once

#include "hotloop/optimizer.hpp"

namespace hl::test {

/// AdamW again, so that the reference knows it.
HOTLOOP_FUNCTION(OwnAdamW,
  static constexpr int kSlots = 2;
  float eps = 1e-2F;
  void update(hl::UpdateStep step, float gradient, float& weight, float* state) const {
    state[0] = 0.5F * state[0] + 0.5F * gradient;
    state[1] = 0.75F * state[1] + 0.25F * gradient * gradient;
    const float mean = state[0] / (1.0F - powf(0.5F, step.number));
    const float variance = state[1] / (1.0F - powf(0.75F, step.number));
    weight -= step.lr * (step.weight_decay * weight + mean / (sqrtf(variance) + eps));
  }
);

inline CustomOptimizer own_adamw() { return {OwnAdamW{}, 4e-3, 0.5}; }
inline constexpr AdamW kLikeOwnAdamW{
    .lr = 4e-3, .beta1 = 0.5, .beta2 = 0.75, .eps = 1e-2, .weight_decay = 0.5};

}  // namespace hl::test
