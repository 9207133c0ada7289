// Learning-rate schedules: the factor on the rate, for a progress from 0 to 1.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct Constant {
  static constexpr const char* kName = "Constant";
  [[nodiscard]] HL_FUNCTION static float factor(float /*progress*/) { return 1.0F; }
};

struct Cosine {
  static constexpr const char* kName = "Cosine";
  float floor;

  [[nodiscard]] HL_FUNCTION float factor(float progress) const {
#ifdef __CUDA_ARCH__
    const float cosine = cospif(progress);
#else
    const float cosine = cosf(3.14159265358979F * progress);
#endif
    return floor + (1.0F - floor) * 0.5F * (1.0F + cosine);
  }
};

}  // namespace hl::math
