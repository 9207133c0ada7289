// The input stage's way down: from the features' deltas to the sums of the tables' gradients.
//
// The sums are 32-bit integers, whose order does not matter, so atomics keep the bits. The weights of a row's
// corners add up to 1, so no sum can exceed the total magnitude of its feature's delta. The first kernel
// finds that total, and the second scales it to kFullScale.
#pragma once

#include "fused/stage/lookup.cuh"

namespace hl::fused {

/// Rounding at most doubles a term, and twice this still fits.
constexpr float kFullScale = 1e9F;

HL_DEVICE bool has_halted(const Arguments& arguments) { return load_fresh(&arguments.state->halted) != 0; }

/// A warp takes one chunk of a feature.
extern "C" __global__ void __launch_bounds__(kStageThreads)
    stage_measure(const __grid_constant__ Launch launch, PairRange range) {
  const Assignment assignment = assignment_of(launch);
  if (!begin_stage_kernel(assignment)) return;
  const StageMemory memory(assignment.arguments);
  const int number = static_cast<int>(blockIdx.x) * (kStageThreads / kWarp) + warp();
  const int feature = number / range.parts;
  const int chunk = number % range.parts;
  if (feature >= kInputs || chunk >= memory.chunks()) return;

  // The pass writes whole pairs of rows.
  const auto* const pairs = reinterpret_cast<const u32*>(memory.feature(feature));
  const i64 count = ceil_div<i64>(Batch(assignment.arguments).rows(), 2);
  constexpr int kInFlight = 16;
  float total = 0.0F;
  for (i64 first = i64{chunk} * kInFlight * kWarp + lane(); first < count;
       first += i64{memory.chunks()} * kInFlight * kWarp) {
    u32 loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      loaded[i] = first + i * kWarp < count ? load_fresh(pairs + first + i * kWarp) : 0;
    for (const u32 pair : loaded) total += fabsf(first_of(pair)) + fabsf(second_of(pair));
  }
  total = sum_across_lanes<1, kWarp>(total);
  if (lane() == 0) memory.magnitudes(feature)[chunk] = total;
}

/// The factor on a feature's terms. Whole warps call this, and the batch's first notes the unit. A total that
/// is not finite makes that NaN.
HL_DEVICE float scale_of(const Arguments& arguments, const Share& share, int feature) {
  constexpr float kLeastTotal = 1e-28F;
  const StageMemory memory(arguments);
  float total = 0.0F;
#pragma unroll 4
  for (int chunk = lane(); chunk < memory.chunks(); chunk += kWarp)
    total += load_fresh(memory.magnitudes(feature) + chunk);
  total = sum_across_lanes<1, kWarp>(total) + kLeastTotal;
  const bool is_finite = math::is_finite(total);
  if (share.first_row == 0 && warp() == 0) {
    const float unit = weight_correction(arguments) * (total * (1.0F / kFullScale));
    if (lane() == 0) memory.units()[feature] = is_finite ? unit : math::not_a_number();
  }
  return is_finite ? kFullScale / total : 0.0F;
}

/// To one element's sum, and the next one's if the first is even.
HL_DEVICE void add_to_sums(math::u64* sums, i64 element, i32 first, i32 second) {
  const auto both = static_cast<math::u64>(i64{first}) + (static_cast<math::u64>(i64{second}) << 32U);
  if (both != 0) atomicAdd(sums + (element >> 1), both << 32 * (element & 1));
}

template <class Key, int kColumns>
struct KeyedDelta {
  Key key;
  math::Bf16 delta[kColumns];
};

extern "C" __global__ void __launch_bounds__(kStageThreads)
    stage_scatter(const __grid_constant__ Launch launch, PairRange range) {
  const Assignment assignment = assignment_of(launch);
  if (!begin_stage_kernel(assignment) || has_halted(assignment.arguments)) return;
  const Share share = Share::of_direct_block(range, Batch(assignment.arguments).rows());
  if (share.is_empty() || share.table.group < 0) return;
  const StageMemory memory(assignment.arguments);
  prefetch_ahead(range, [&](const Table& next) {
    return next.group >= 0 ? memory.sums() + next.first_sum / 2 : nullptr;
  });
  const int features[2]{share.feature(), share.feature() + share.columns - 1};
  const float scales[2]{scale_of(assignment.arguments, share, features[0]),
                        scale_of(assignment.arguments, share, features[1])};
  const math::Bf16* const deltas[2]{memory.feature(features[0]), memory.feature(features[1])};
  math::u64* const sums = memory.sums() + share.table.first_sum / 2;
  share.with_lookup(memory, [&]<class Own>(const Own& lookup) {
    using Row = KeyedDelta<typename Own::Key, 2>;
    share.for_rows<kStageThreads, 2>(
        [&](i64 row) { return Row{lookup.key(row), {deltas[0][row], deltas[1][row]}}; },
        [&](bool exists, i64 /*row*/, const Row& row) {
          if (!exists) return;
          lookup.for_corners(row.key, static_cast<int>(threadIdx.x % 2), [&](u32 entry, float weight) {
            const auto term = [&](int i) {
              return __float2int_rn(weight * (scales[i] * math::widen(row.delta[i])));
            };
            if constexpr (kHasEvenWidths) return add_to_sums(sums, share.element(entry), term(0), term(1));
            add_to_sums(sums, share.element(entry), term(0), 0);
            if (share.columns == 2) add_to_sums(sums, share.element(entry) + 1, term(1), 0);
          });
        });
  });
}

extern "C" __global__ void __launch_bounds__(kHoldingThreads, 1)
    stage_scatter_held(const __grid_constant__ Launch launch, PairRange range) {
  const Assignment assignment = assignment_of(launch);
  const Share share = Share::of_holding_block(range, Batch(assignment.arguments).rows());
  const u32 entries = share.table.level.entries;
  auto* const held = reinterpret_cast<i32*>(shared_memory());
  for (u32 entry = threadIdx.x; entry < entries; entry += kHoldingThreads) held[entry] = 0;
  if (!begin_stage_kernel(assignment) || has_halted(assignment.arguments)) return;
  if (share.is_empty() || share.table.group < 0) return;
  const StageMemory memory(assignment.arguments);
  const float scale = scale_of(assignment.arguments, share, share.feature());
  const math::Bf16* const deltas = memory.feature(share.feature());
  __syncthreads();

  share.with_lookup(memory, [&]<class Own>(const Own& lookup) {
    using Row = KeyedDelta<typename Own::Key, 1>;
    share.for_rows<kHoldingThreads, 1>([&](i64 row) { return Row{lookup.key(row), {deltas[row]}}; },
                                       [&](bool exists, i64 /*row*/, const Row& row) {
                                         if (!exists) return;
                                         const float delta = scale * math::widen(row.delta[0]);
#pragma unroll
                                         for (int end = 0; end < 2; ++end)
                                           lookup.for_corners(row.key, end, [&](u32 entry, float weight) {
                                             atomicAdd(held + entry, __float2int_rn(weight * delta));
                                           });
                                       });
  });
  __syncthreads();
  math::u64* const sums = memory.sums() + share.table.first_sum / 2;
#pragma unroll 4
  for (u32 entry = threadIdx.x; entry < entries; entry += kHoldingThreads)
    add_to_sums(sums, share.element(entry), held[entry], 0);
}

}  // namespace hl::fused
