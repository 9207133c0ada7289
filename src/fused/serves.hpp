// What each fused schedule serves. The layouts then decide whether a model that is served also fits.
//
//             input stage    hidden levels             last level                       update
//   rows      yes            any operations            any but the end of a Residual    any
//   stream    yes            one activation each       one activation, unless it        any
//   resident  no             activations and Dropout   gives logits                     a built-in rule, one
//                                                                                       group, no clipping
#pragma once

#include "fused/model.hpp"

namespace hl::fused {

constexpr std::int64_t kWidestHidden = 1024;
/// This keeps the kernels' counts of tiles within 32 bits.
constexpr std::int64_t kWidestEnd = std::int64_t{1} << 20U;

[[nodiscard]] int widest_hidden(const Network& network);

/// Empty if the rows schedule, which serves all that the others do, serves the model.
[[nodiscard]] std::string obstacle_to_any_schedule(const Model& model);
[[nodiscard]] bool stream_serves(const Model& model, bool trains);
[[nodiscard]] bool resident_serves(const Model& model);

}  // namespace hl::fused
