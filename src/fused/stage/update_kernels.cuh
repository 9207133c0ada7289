// What becomes of the sums of the tables' gradients: the optimizer applies them, or they are added to a flat
// buffer. Either way they are cleared. A block takes Table::kBlockElements of one table.
#pragma once

#include "fused/common/update.cuh"
#include "fused/stage/backward_kernels.cuh"

namespace hl::fused {

using Quad = StripSums;

HL_DEVICE Quad load_quad(const float* from) {
  return math::bit_cast<Quad>(load_fresh(reinterpret_cast<const float4*>(from)));
}
HL_DEVICE void store_quad(float* to, const Quad& quad) { *reinterpret_cast<Quad*>(to) = quad; }

class TablePiece {
 public:
  HL_DEVICE explicit TablePiece(const Arguments& arguments) : arguments_(arguments) {
    int found = 0;  // The last that starts at or before this block, which is one that learns.
    for (int step = 1 << 12; step > 0; step /= 2) {
      if (found + step < kTableCount && kTables[found + step].first_block <= blockIdx.x) found += step;
    }
    table_ = kTables[found];
  }

  [[nodiscard]] HL_DEVICE int group() const { return table_.group; }

  /// Calls `body(element, load(element))` for this thread's quads. The last may reach into the padding.
  template <class Load, class Body>
  HL_DEVICE void for_quads(Load load, Body body) const {
    constexpr int kApart = 4 * kTileWarps * kWarp;
    constexpr int kCount = Table::kBlockElements / kApart;
    const i64 first = i64{blockIdx.x - table_.first_block} * Table::kBlockElements + 4 * threadIdx.x;
    decltype(load(first)) loaded[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (first + i * kApart < table_.elements()) loaded[i] = load(first + i * kApart);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (first + i * kApart < table_.elements()) body(first + i * kApart, loaded[i]);
    }
  }

  [[nodiscard]] HL_DEVICE uint4* sums(i64 element) const {
    return reinterpret_cast<uint4*>(StageMemory(arguments_).sums() + (table_.first_sum + element) / 2);
  }
  /// Clears the sums, which have been loaded.
  [[nodiscard]] HL_DEVICE Quad take_gradient(i64 element, uint4 loaded) const {
    if ((loaded.x | loaded.y | loaded.z | loaded.w) != 0) *sums(element) = {};
    // A negative first sum has borrowed from the second.
    const u32 own[4]{loaded.x, loaded.y + (loaded.x >> 31U), loaded.z, loaded.w + (loaded.z >> 31U)};
    const float* const units = StageMemory(arguments_).units() + table_.feature;
    int column = static_cast<int>(element % table_.width);
    Quad gradient;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      gradient.at[i] = static_cast<float>(static_cast<i32>(own[i])) * units[column];
      column = column + 1 == table_.width ? 0 : column + 1;
    }
    return gradient;
  }

  [[nodiscard]] HL_DEVICE float* in(float* flat, i64 element) const { return flat + table_.offset + element; }

  HL_DEVICE void update(const Rule& rule, const math::Rates& rates, i64 element, const Quad& gradient,
                        float scale) const {
    const auto follows = [&](int i) {
      return element + i < table_.elements() && (!table_.is_sparse || gradient.at[i] != 0.0F);
    };
    if (!kAverages && !follows(0) && !follows(1) && !follows(2) && !follows(3)) return;
    const auto slot = [&](int s) { return in(arguments_.slots + s * arguments_.parameter_count, element); };
    Quad weights = load_quad(in(arguments_.weights, element));
    Quad slots[kSlots];
    for (int s = 0; s < kSlots; ++s) slots[s] = load_quad(slot(s));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (follows(i)) {
        update_parameter(rule, rates, scale * gradient.at[i], weights.at[i],
                         [&](int s) -> float& { return slots[s].at[i]; });
      } else if constexpr (kAverages) {
        slots[kSlots - 1].at[i] = math::moved_average(rates, slots[kSlots - 1].at[i], weights.at[i]);
      }
    }
    store_quad(in(arguments_.weights, element), weights);
    for (int s = 0; s < kSlots; ++s) store_quad(slot(s), slots[s]);
  }

 private:
  const Arguments& arguments_;
  Table table_;
};

/// If it keeps the gradients, it also notes their squared length, after those of the tiles.
extern "C" __global__ void __launch_bounds__(kTileWarps* kWarp)
    stage_update(const __grid_constant__ Launch launch, Rule rule, Schedule schedule) {
  const Assignment assignment = assignment_of(launch);
  const Arguments& arguments = assignment.arguments;
  const TablePiece piece(arguments);
  const math::Rates rates =
      kKeepsGradients ? math::Rates{} : rates_of(arguments, rule, schedule, piece.group());
  if (!begin_stage_kernel(assignment) || has_halted(arguments)) return;
  float squares = 0.0F;
  piece.for_quads([&](i64 element) { return load_fresh(piece.sums(element)); },
                  [&](i64 element, uint4 sums) {
                    Quad gradient = piece.take_gradient(element, sums);
                    if constexpr (!kKeepsGradients) return piece.update(rule, rates, element, gradient, 1.0F);
                    gradient.add(load_quad(piece.in(arguments.gradients, element)));
                    store_quad(piece.in(arguments.gradients, element), gradient);
                    for (const float own : gradient.at) squares += math::checked_square(own);
                  });
  if constexpr (kKeepsGradients) {
    constexpr int kTiles = kNetwork.matrix_tiles();
    const double total = sum_across_block(sum_across_lanes<1, kWarp>(squares));
    if (threadIdx.x == 0) arguments.lengths[kTiles + blockIdx.x] = static_cast<float>(total);
  }
}

/// Follows fused_apply, and does the same for the tables.
extern "C" __global__ void __launch_bounds__(kTileWarps* kWarp)
    stage_apply(const __grid_constant__ Launch launch, Rule rule, Schedule schedule) {
  const Assignment assignment = assignment_of(launch);
  const Arguments& arguments = assignment.arguments;
  if (!kKeepsGradients || !begin_stage_kernel(assignment) || has_halted(arguments)) return;
  const TablePiece piece(arguments);
  const math::Rates rates = rates_of(arguments, rule, schedule, piece.group());
  const float scale = math::clip_factor(arguments.clip_norm, sqrtf(squared_gradient_length(arguments)));
  piece.for_quads([&](i64 element) { return load_quad(piece.in(arguments.gradients, element)); },
                  [&](i64 element, const Quad& gradient) {
                    piece.update(rule, rates, element, gradient, scale);
                    store_quad(piece.in(arguments.gradients, element), {});
                  });
}

}  // namespace hl::fused
