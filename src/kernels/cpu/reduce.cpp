// Reductions. Floats are summed in double, which makes a plain running sum accurate at any length.
#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace hl::cpu {
namespace {

/// Independent running states, which the compiler keeps in vector registers.
constexpr i64 kLanes = 32;

template <class State, class T>
State reduce_range(const T* row, i64 begin, i64 end) {
  State total = State::none();
  if (end - begin >= kLanes) {
    std::array<State, kLanes> lanes;
    lanes.fill(State::none());
    for (; begin + kLanes <= end; begin += kLanes) {
      for (i64 lane = 0; lane < kLanes; ++lane) {
        lanes[lane].add(math::widen(row[begin + lane]), static_cast<math::i32>(begin + lane));
      }
    }
    for (const State& lane : lanes) total = State::combine(total, lane);
  }
  for (; begin < end; ++begin) total.add(math::widen(row[begin]), static_cast<math::i32>(begin));
  return total;
}

template <class State, class T>
void reduce_rows(const ReduceJob& job) {
  constexpr i64 kPiece = 8 * kGrain;
  const T* input = static_cast<const T*>(job.input);
  if (job.length <= 4 * kPiece) {
    return parallel_rows(job.outer, job.length, [&](i64 row) {
      store_result(job, row, reduce_range<State>(input + row * job.length, 0, job.length));
    });
  }
  std::vector<State> pieces(static_cast<std::size_t>(math::ceil_div(job.length, kPiece)));
  for (i64 row = 0; row < job.outer; ++row) {
    vectorized_for(job.length, kPiece, [&](i64 begin, i64 end) {
      pieces[static_cast<std::size_t>(begin / kPiece)] =
          reduce_range<State>(input + row * job.length, begin, end);
    });
    State total = State::none();
    for (const State& piece : pieces) total = State::combine(total, piece);
    store_result(job, row, total);
  }
}

template <class State, class T>
void reduce_columns(const ReduceJob& job) {
  const i64 bands = math::ceil_div(job.inner, kLanes);
  parallel_rows(job.outer * bands, job.length * std::min(job.inner, kLanes), [&](i64 task) {
    const i64 outer = task / bands;
    const i64 first = task % bands * kLanes;
    const i64 count = std::min(kLanes, job.inner - first);
    const T* row = static_cast<const T*>(job.input) + outer * job.length * job.inner + first;
    std::array<State, kLanes> lanes;
    lanes.fill(State::none());
    for (i64 i = 0; i < job.length; ++i) {
      for (i64 lane = 0; lane < count; ++lane) {
        lanes[lane].add(math::widen(row[i * job.inner + lane]), static_cast<math::i32>(i));
      }
    }
    for (i64 lane = 0; lane < count; ++lane) store_result(job, outer * job.inner + first + lane, lanes[lane]);
  });
}

}  // namespace

void run(const ReduceJob& job) {
  with_reduction<double>(job, [&]<class T, class State>(T, State) {
    job.inner == 1 ? reduce_rows<State, T>(job) : reduce_columns<State, T>(job);
  });
}

}  // namespace hl::cpu
