// Reduces [outer, length, inner] along `length`.
//
// A block takes a band of columns: `lanes` threads lie across it, a pack each, and the others below them take
// every few rows. Long columns are split among blocks, whose partial results a second launch combines.
// The order of combination depends on the shape and the kind of GPU alone, so results repeat bit for bit.
//
// A Source says what is reduced: `load(offset)` reads a pack, and `add(loaded, offset, row, states)` adds it.
#pragma once

#include <algorithm>

#include "kernels/cuda/row_group.cuh"
#include "kernels/scratch.hpp"

namespace hl::cuda {

struct ColumnPlan {
  int lanes;
  i64 bands;
  i64 splits;

  static ColumnPlan make(const ReduceJob& job, int pack, Device device) {
    // Whole waves, whether a multiprocessor holds 2, 3, 4, 6 or 8 blocks at once.
    const i64 blocks_wanted = i64{24} * gpu::properties(device).multiprocessors;
    constexpr i64 kSmallPacks = i64{1} << 18U;
    const i64 packs = job.inner / pack;
    // A small problem is all latency: narrow bands spread it over blocks without a second launch.
    const bool small =
        job.outer * job.length * packs <= kSmallPacks && job.length <= i64{kThreads} * kInFlight;
    const i64 rows_at_once = math::ceil_div<i64>(next_power_of_two(job.length), small ? 2 : kInFlight);
    const i64 lanes =
        std::min(next_power_of_two(packs), std::max<i64>(kThreads / rows_at_once, small ? 1 : kWarp));
    const i64 bands = math::ceil_div(packs, lanes);
    const i64 most_splits = job.length / (kThreads / lanes * kInFlight);
    return {static_cast<int>(lanes), bands,
            std::max<i64>(std::min(blocks_wanted / (job.outer * bands), most_splits), 1)};
  }
};

template <int kPack, class State, class Source>
__global__ void __launch_bounds__(kThreads)
    reduce_columns_kernel(ReduceJob job, ColumnPlan plan, Source source, State* partials) {
  const int thread = static_cast<int>(threadIdx.x);
  const int row_step = kThreads / plan.lanes;
  const unsigned slab = blockIdx.x / static_cast<unsigned>(plan.bands);  // outer * splits + split
  const i64 band = blockIdx.x % static_cast<unsigned>(plan.bands) * i64{plan.lanes} * kPack;
  const i64 outer = slab / static_cast<unsigned>(plan.splits);
  const i64 split = slab % static_cast<unsigned>(plan.splits);
  const i64 column = band + i64{thread % plan.lanes} * kPack;
  const i64 rows = column < job.inner ? job.length : 0;
  const auto offset = [&](i64 row) { return (outer * job.length + row) * job.inner + column; };
  begin_kernel();

  State states[kPack];
  for (State& state : states) state = State::none();
  const i64 turn = i64{row_step} * kInFlight;  // The splits take turns at this many rows.
  for (i64 first = split * turn + thread / plan.lanes; first < rows; first += plan.splits * turn) {
    decltype(source.load(0)) loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const i64 row = first + i64{i} * row_step;
      if (row < rows) loaded[i] = source.load(offset(row));
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const i64 row = first + i64{i} * row_step;
      if (row < rows) source.add(loaded[i], offset(row), static_cast<math::i32>(row), states);
    }
  }
  if (job.output == nullptr) return;

  // Combine the threads that share a column: first within each warp, then across warps.
  for (int mask = plan.lanes; mask < kWarp; mask *= 2) {
    for (State& state : states) state = State::combine(state, exchange(state, mask));
  }
  __shared__ State of_thread[kThreads * kPack];
  if (thread % kWarp < plan.lanes) {
    for (int j = 0; j < kPack; ++j) of_thread[thread * kPack + j] = states[j];
  }
  __syncthreads();
  const int apart = math::larger(plan.lanes, kWarp) * kPack;
  for (int own = thread; own < plan.lanes * kPack && band + own < job.inner; own += kThreads) {
    State total = of_thread[own];
    for (int other = own + apart; other < kThreads * kPack; other += apart)
      total = State::combine(total, of_thread[other]);
    if (partials != nullptr) {
      partials[slab * job.inner + band + own] = total;
    } else {
      store_result(job, outer * job.inner + band + own, total);
    }
  }
}

/// Combines partial results [outer, splits, inner] into the job's output. A group of threads takes each.
template <class State>
__global__ void __launch_bounds__(kThreads)
    finish_kernel(ReduceJob job, RowGroups groups, i64 splits, const State* partials) {
  const i64 result = groups.row();
  const State* first = partials + result / job.inner * splits * job.inner + result % job.inner;
  begin_kernel();
  State total = State::none();
  groups.for_columns<1>(
      result < groups.rows ? splits : 0, [&](i64 split) { return first[split * job.inner]; },
      [&](State partial, i64 /*split*/) { total = State::combine(total, partial); });
  total = groups.combine(total);
  if (result < groups.rows && groups.lane() == 0) store_result(job, result, total);
}

/// Calls `first_pass(partials)`, then finishes them. With one split it gets null, and stores the results.
template <class State, class FirstPass>
void reduce_in_splits(const ReduceJob& job, i64 splits, const Stream& stream, FirstPass first_pass) {
  if (splits == 1 || job.output == nullptr) return first_pass(static_cast<State*>(nullptr));
  const i64 results = job.outer * job.inner;
  const Tensor buffer = scratch(results * splits * static_cast<i64>(sizeof(State)), stream.device());
  auto* partials = static_cast<State*>(buffer.raw_data());
  first_pass(partials);
  const RowGroups groups = RowGroups::plan(results, splits);
  launch(finish_kernel<State>, groups.blocks(), stream, job, groups, splits, partials);
}

/// With no `job.output`, the source is still run over every element.
template <int kPack, class State, class Source>
void reduce_columns(const ReduceJob& job, const Source& source, const Stream& stream) {
  const ColumnPlan plan = ColumnPlan::make(job, kPack, stream.device());
  reduce_in_splits<State>(job, plan.splits, stream, [&](State* partials) {
    launch(reduce_columns_kernel<kPack, State, Source>, job.outer * plan.splits * plan.bands, stream, job,
           plan, source, partials);
  });
}

}  // namespace hl::cuda
