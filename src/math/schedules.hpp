// Learning-rate schedules: the factor on the rate, when `done` of the schedule's `steps` are done.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

/// Half a cosine from `from` to `to`, for a progress from 0 to 1.
HL_FUNCTION float eased(float from, float to, float progress) {
#ifdef __CUDA_ARCH__
  const float cosine = cospif(smaller(progress, 1.0F));
#else
  const float cosine = cosf(0.5F * kTurn * smaller(progress, 1.0F));
#endif
  return to + (from - to) * 0.5F * (1.0F + cosine);
}

struct Constant {
  static constexpr const char* kName = "Constant";
  [[nodiscard]] HL_FUNCTION static float factor(i64 /*done*/, i64 /*steps*/) { return 1.0F; }
};

struct Cosine {
  static constexpr const char* kName = "Cosine";
  float floor;

  [[nodiscard]] HL_FUNCTION float factor(i64 done, i64 steps) const {
    return eased(1.0F, floor, static_cast<float>(done) / static_cast<float>(steps));
  }
};

/// `steps` is the length of a stair.
struct StepDecay {
  static constexpr const char* kName = "StepDecay";
  float log_gamma;

  [[nodiscard]] HL_FUNCTION float factor(i64 done, i64 steps) const {
    const i64 stairs = done / steps;
    return expf(log_gamma * static_cast<float>(stairs));
  }
};

struct OneCycle {
  static constexpr const char* kName = "OneCycle";
  float rise;
  float first;
  float last;

  [[nodiscard]] HL_FUNCTION float factor(i64 done, i64 steps) const {
    const auto now = static_cast<float>(done);
    const float peak = rise * static_cast<float>(steps) - 1.0F;
    if (now < peak) return eased(first, 1.0F, now / peak);
    if (done + 1 >= steps) return steps > 1 ? last : 1.0F;
    return eased(1.0F, last, (now - peak) / (static_cast<float>(steps - 1) - peak));
  }
};

}  // namespace hl::math
