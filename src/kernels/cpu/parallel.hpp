// Threads. Work is cut into pieces by its size alone, so results do not depend on the number of threads.
#pragma once

#include "kernels/cpu/instruction_set.hpp"
#include "math/scalar.hpp"

namespace hl::cpu {

using math::i64;

/// Elements of simple work that are worth handing to another thread.
constexpr i64 kGrain = 8192;

/// A function of a piece's number. Unlike std::function, it never allocates.
struct Task {
  const void* body;
  void (*run)(const void* body, i64 piece);
};

/// Runs every piece, on the pool's threads and the caller's.
void run_pieces(i64 pieces, const Task& task);

/// Calls `body(begin, end)`, which must not throw, on pieces of [0, count) that are `piece` long.
template <class Body>
void parallel_for(i64 count, i64 piece, Body body) {
  if (count <= piece) return body(i64{0}, count);
  const auto one = [&](i64 i) { body(i * piece, math::smaller((i + 1) * piece, count)); };
  run_pieces(math::ceil_div(count, piece),
             {&one, [](const void* call, i64 i) { (*static_cast<decltype(&one)>(call))(i); }});
}

/// The same for a body of simple loops, which is compiled for each instruction set.
template <class Body>
void vectorized_for(i64 count, i64 piece, Body body) {
  parallel_for(count, piece,
               [&](i64 begin, i64 end) { vectorized([body, begin, end] { body(begin, end); }); });
}

/// Calls `body(row)` for each row, likewise.
template <class Body>
void parallel_rows(i64 rows, i64 work_per_row, Body body) {
  vectorized_for(rows, math::ceil_div(kGrain, work_per_row), [body](i64 begin, i64 end) {
    for (i64 row = begin; row < end; ++row) body(row);
  });
}

}  // namespace hl::cpu
