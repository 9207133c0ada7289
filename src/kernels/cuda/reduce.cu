// Sum, mean, max and argmax. Along the last axis a group of threads takes a row, or a piece of a long row;
// reduce_columns.cuh serves the other axes.
#include "kernels/cuda/reduce_columns.cuh"

namespace hl::cuda {
namespace {

template <class T, int kPack>
struct Elements {
  const T* data;

  [[nodiscard]] __device__ Pack<T, kPack> load(i64 offset) const { return load_pack<kPack>(data + offset); }

  template <class State>
  __device__ void add(const Pack<T, kPack>& pack, i64 /*offset*/, math::i32 row,
                      State (&states)[kPack]) const {
    for (int j = 0; j < kPack; ++j) states[j].add(math::widen(pack.at[j]), row);
  }
};

/// Each group takes one of a row's `splits` pieces. Only the last piece may end in part of a pack.
template <class T, int kPack, class State>
__global__ void __launch_bounds__(kThreads)
    reduce_rows_kernel(ReduceJob job, RowGroups groups, i64 splits, i64 piece, State* partials) {
  const i64 task = groups.row();
  const i64 row = splits == 1 ? task : task / splits;
  const i64 begin = (task - row * splits) * piece;
  const i64 count = task < groups.rows ? math::smaller(piece, job.length - begin) : 0;
  const i64 packed = count / kPack * kPack;
  const T* input = static_cast<const T*>(job.input) + row * job.length + begin;
  begin_kernel();

  State state = State::none();
  const auto add = [&](T element, i64 at, math::u32 j) {
    state.add(math::widen(element), static_cast<math::i32>(static_cast<math::u32>(begin + at) + j));
  };
  groups.for_columns<kPack>(
      packed, [&](i64 at) { return load_pack<kPack>(input + at); },
      [&](const Pack<T, kPack>& pack, i64 at) {
        for (int j = 0; j < kPack; ++j) add(pack.at[j], at, j);
      });
  for (i64 at = packed + groups.lane(); at < count; at += groups.lanes()) add(input[at], at, 0);
  state = groups.combine(state);

  if (task >= groups.rows || groups.lane() != 0) return;
  if (partials != nullptr) {
    partials[task] = state;
  } else {
    store_result(job, task, state);
  }
}

template <class T, int kPack, class State>
void reduce_rows(const ReduceJob& job, const Stream& stream) {
  // Enough pieces to fill the GPU several times, but few enough to finish in one short launch.
  constexpr i64 kPiecesWanted = 8192;
  constexpr i64 kTurn = i64{kThreads} * kInFlight * kPack;
  const i64 piece =
      math::round_up(math::ceil_div(job.length, math::ceil_div(kPiecesWanted, job.outer)), kTurn);
  const i64 splits = math::ceil_div(job.length, piece);
  RowGroups groups =
      RowGroups::plan(job.outer * splits, math::ceil_div<i64>(std::min(piece, job.length), kPack));
  // With rows enough to fill the GPU, wider groups would only add to the combining.
  if (job.outer >= 2 * kPiecesWanted) groups.lane_bits = std::min(groups.lane_bits, 4);
  reduce_in_splits<State>(job, splits, stream, [&](State* partials) {
    launch(reduce_rows_kernel<T, kPack, State>, groups.blocks(), stream, job, groups, splits, piece,
           partials);
  });
}

template <class T, class State>
void reduce(const ReduceJob& job, const Stream& stream) {
  constexpr int kFull = kFullPack<T>;
  const bool rows_aligned =
      job.inner == 1 ? job.outer == 1 || job.length % kFull == 0 : job.inner % kFull == 0;
  with_pack<kFull>(rows_aligned && is_aligned(job.input, 16), [&](auto pack) {
    constexpr int kPack = decltype(pack)::value;
    if (job.inner == 1) return reduce_rows<T, kPack, State>(job, stream);
    reduce_columns<kPack, State>(job, Elements<T, kPack>{static_cast<const T*>(job.input)}, stream);
  });
}

}  // namespace

void run(const ReduceJob& job, const Stream& stream) {
  with_reduction<float>(job, [&]<class T, class State>(T, State) { reduce<T, State>(job, stream); });
}

}  // namespace hl::cuda
