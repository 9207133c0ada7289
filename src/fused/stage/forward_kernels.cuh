// The input stage's way up. One kernel gathers the batch, and the next looks its keys up in the tables.
#pragma once

#include "fused/stage/lookup.cuh"

namespace hl::fused {

/// A block takes one Copy of some rows.
HL_DEVICE void gather_rows(const Arguments& arguments, PairRange range) {
  const Copy copy = kCopies[blockIdx.x / range.parts];
  const i64 row = i64{blockIdx.x % range.parts} * kStageThreads + threadIdx.x;
  const i64 source_row = Batch(arguments).source_row(row);
  if (source_row < 0) return;

  const Matrix& inputs = arguments.inputs;
  const auto input = [&](int i) {
    const Input raw = static_cast<const Input*>(
        inputs.data)[source_row * inputs.row_stride + (copy.column + i) * inputs.column_stride];
    return math::scaled_input(static_cast<float>(math::widen(raw)), arguments.input_scale);
  };
  const StageMemory memory(arguments);
  if (copy.kind == Copy::Fourier) {
    const math::Fourier fourier{arguments.weights + copy.offset, copy.frequencies, copy.inputs};
    for (int i = 0; i < copy.count; ++i)
      math::assign(memory.feature(copy.to + i)[row], fourier.feature(copy.first + i, input));
    return;
  }
  float values[Copy::kLongest];
#pragma unroll
  for (int i = 0; i < Copy::kLongest; ++i) values[i] = i < copy.count ? input(i) : 0.0F;
#pragma unroll
  for (int i = 0; i < Copy::kLongest; ++i) {
    if (i < copy.count && copy.kind == Copy::Keys) memory.keys(copy.to + i)[row] = values[i];
    if (i < copy.count && copy.kind == Copy::Features)
      math::assign(memory.feature(copy.to + i)[row], values[i]);
  }
}

extern "C" __global__ void __launch_bounds__(kStageThreads)
    stage_gather(const __grid_constant__ Launch launch, PairRange range) {
  const auto [arguments, sits_out] = assignment_of(launch);
  // The tables' update touches nothing of a batch, and lets this start only once all before it have ended.
  constexpr bool kTablesLearn = kFirstTransposed == 0;
  if (!kTablesLearn || arguments.step == 0) wait_for_previous_kernel();
  let_next_kernel_start();
  if (!sits_out) gather_rows(arguments, range);
  wait_for_previous_kernel();  // The next kernel takes this one's end to mean the update's too.
}

// The next two add a row's terms in the same order, so its features do not depend on the size of the batch.

extern "C" __global__ void __launch_bounds__(kStageThreads)
    stage_look_up(const __grid_constant__ Launch launch, PairRange range) {
  const Assignment assignment = assignment_of(launch);
  if (!begin_stage_kernel(assignment)) return;
  const Share share = Share::of_direct_block(range, Batch(assignment.arguments).rows());
  const StageMemory memory(assignment.arguments);
  const float* const table = assignment.arguments.weights + share.table.offset;
  prefetch_ahead(range, [&](const Table& next) { return assignment.arguments.weights + next.offset; });
  const int end = static_cast<int>(threadIdx.x % 2);
  math::Bf16* const features = memory.feature(share.feature() + end);
  share.with_lookup(memory, [&](const auto& lookup) {
    const auto half_sum = [&](i64 row) {
      float2 sum{};
      lookup.for_corners(lookup.key(row), end, [&](u32 entry, float weight) {
        const float* const from = table + share.element(entry);
        const float2 pair = kHasEvenWidths ? *reinterpret_cast<const float2*>(from)
                                           : float2{from[0], from[share.columns - 1]};
        sum = {fmaf(weight, pair.x, sum.x), fmaf(weight, pair.y, sum.y)};
      });
      return sum;
    };
    share.for_rows<kStageThreads, 2>(half_sum, [&](bool exists, i64 row, float2 sum) {
      const float other = __shfl_xor_sync(kAllLanes, end == 0 ? sum.y : sum.x, 1);
      if (exists && end < share.columns) math::assign(features[row], (end == 0 ? sum.x : sum.y) + other);
    });
  });
}

extern "C" __global__ void __launch_bounds__(kHoldingThreads, 1)
    stage_look_up_held(const __grid_constant__ Launch launch, PairRange range) {
  const Assignment assignment = assignment_of(launch);
  if (!begin_stage_kernel(assignment)) return;
  const Share share = Share::of_holding_block(range, Batch(assignment.arguments).rows());
  if (share.is_empty()) return;
  const StageMemory memory(assignment.arguments);
  const float* const table = assignment.arguments.weights + share.table.offset;
  auto* const held = reinterpret_cast<float*>(shared_memory());
#pragma unroll 8
  for (u32 entry = threadIdx.x; entry < share.table.level.entries; entry += kHoldingThreads)
    held[entry] = load_fresh(table + share.element(entry));
  __syncthreads();

  math::Bf16* const features = memory.feature(share.feature());
  share.with_lookup(memory, [&](const auto& lookup) {
    share.for_rows<kHoldingThreads, 1>([&](i64 row) { return lookup.key(row); },
                                       [&](bool exists, i64 row, const auto& key) {
                                         float sums[2]{};
#pragma unroll
                                         for (int end = 0; end < 2; ++end)
                                           lookup.for_corners(key, end, [&](u32 entry, float weight) {
                                             sums[end] = fmaf(weight, held[entry], sums[end]);
                                           });
                                         if (exists) math::assign(features[row], sums[0] + sums[1]);
                                       });
  });
}

}  // namespace hl::fused
