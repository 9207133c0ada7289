// What the kernels of the input stage share: how a block finds its columns, and a row its entries.
//
// Lookups are scattered. So where a column of a table fits in shared memory, and the rows are many, a block
// holds that column. Otherwise two neighbouring threads take a row, each with the corners at one end of the
// first axis. Those entries are mostly neighbours too, even under the hash, and so cost one access.
#pragma once

#include "fused/stage/memory.cuh"
#include "fused/stage/plan.hpp"

namespace hl::fused {

/// Every kernel of the stage opens with this. It is false if the block has nothing to do.
HL_DEVICE bool begin_stage_kernel(const Assignment& assignment) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  return !assignment.sits_out;
}

/// A table of one Table::kind, and the batch's keys to it.
template <int kKind>
class Lookup {
 public:
  static constexpr int kDimensions = (kKind + 3) / 4;
  struct Key {
    float at[math::larger(kDimensions, 1)];
  };

  HL_DEVICE Lookup(const Table& table, const StageMemory& memory)
      : level_(table.level), keys_(memory.keys(table.key)), stride_(memory.stride()) {
    level_.dense = kKind % 2 == 0;
  }

  [[nodiscard]] HL_DEVICE Key key(i64 row) const {
    Key result;
    for (int axis = 0; axis < math::larger(kDimensions, 1); ++axis)
      result.at[axis] = keys_[axis * stride_ + row];
    return result;
  }

  /// Calls `body(entry, weight)` for the corners at one end of the first axis. A category is at end 0. What
  /// is not one has the weight NaN.
  template <class Body>
  HL_DEVICE void for_corners(const Key& key, int end, Body body) const {
    if constexpr (kDimensions == 0) {
      const float code = key.at[0];
      const bool is_category = math::is_index(code, static_cast<float>(level_.entries));
      if (end == 0)
        body(is_category ? static_cast<u32>(code) : 0U, is_category ? 1.0F : math::not_a_number());
    } else {
      constexpr math::HashGrid kGrid{kDimensions, 0, 0, (kKind - 1) / 2 % 2 == 1, {}};
      math::HashGrid::Cell cell = kGrid.cell(level_, [&](int axis) { return key.at[axis]; });
      math::GridSpan& first = cell.spans[0];
      if (end == 1) first = {first.upper, 0, first.upper_weight, 0.0F};
#pragma unroll
      for (int corner = 0; corner < 1 << kDimensions; corner += 2)
        body(kGrid.index(level_, cell, corner), kGrid.weight(cell, corner));
    }
  }

 private:
  math::GridLevel level_;
  const float* keys_;
  i64 stride_;
};

/// Has L2 fetch this block's part of the table that comes after those now at work, unless the rows are too
/// few to need most of it. Memory delivers whole lines much faster than the sectors that lookups miss.
/// `start(table)` gives where it lies, or null.
template <class Start>
HL_DEVICE void prefetch_ahead(PairRange range, Start start) {
  constexpr int kAhead = 2;
  constexpr int kLine = 128;
  constexpr int kMostLines = kDirectRows;
  const u32 number = blockIdx.x / range.parts + kAhead;
  if (number >= gridDim.x / range.parts || kPairs[range.first + number].column > 0) return;
  const Table& next = kTables[kPairs[range.first + number].table];
  const auto* const first = reinterpret_cast<const char*>(start(next));
  const i64 lines = 4 * next.elements() / kLine;
  if (first == nullptr || lines > i64{kMostLines} * range.parts) return;
  for (i64 line = i64{blockIdx.x % range.parts} * kStageThreads + threadIdx.x; line < lines;
       line += i64{range.parts} * kStageThreads)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(first + line * kLine));
}

/// A block's share of the work: `columns` of the table from `column` on, for a part of the batch.
struct Share {
  Table table;
  int column, columns;
  i64 first_row, end_row;

  HL_DEVICE static Share of_direct_block(PairRange range, i64 rows) {
    const ColumnPair pair = kPairs[range.first + blockIdx.x / range.parts];
    const Table table = kTables[pair.table];
    const i64 first = i64{blockIdx.x % range.parts} * kDirectRows;
    return {table, pair.column, math::smaller(table.width - pair.column, 2), first,
            math::smaller(first + kDirectRows, rows)};
  }
  HL_DEVICE static Share of_holding_block(PairRange range, i64 rows) {
    const ColumnPair pair = kPairs[range.first + blockIdx.x / 2 / range.parts];
    const Table table = kTables[pair.table];
    const int column = pair.column + static_cast<int>(blockIdx.x % 2);
    const i64 length = StagePlan::stride(ceil_div<i64>(rows, range.parts));
    const i64 first = blockIdx.x / 2 % range.parts * length;
    return {table, column, column < table.width ? 1 : 0, first, math::smaller(first + length, rows)};
  }

  [[nodiscard]] HL_DEVICE bool is_empty() const { return columns == 0 || first_row >= end_row; }
  [[nodiscard]] HL_DEVICE int feature() const { return table.feature + column; }
  /// Counted from the table's first.
  [[nodiscard]] HL_DEVICE i64 element(u32 entry) const { return i64{entry} * table.width + column; }

  /// Calls `body(lookup)`.
  template <class Body>
  HL_DEVICE void with_lookup(const StageMemory& memory, Body body) const {
    static_for<0, Table::kKinds>([&]<int kKind>(Index<kKind>) {
      if constexpr ((kTableKinds >> kKind) % 2 == 1) {
        if (table.kind() == kKind) body(Lookup<kKind>(table, memory));
      }
    });
  }

  /// Calls `use(exists, row, load(row))` for the rows that this thread and its kSharers take, with several
  /// loads in flight. Whole warps call both, so past the end the last row is loaded again.
  template <int kThreads, int kSharers, class Load, class Use>
  HL_DEVICE void for_rows(Load load, Use use) const {
    constexpr int kInFlight = 4;
    constexpr int kAtOnce = kThreads / kSharers;
#pragma unroll 1
    for (i64 first = first_row; first < end_row; first += i64{kInFlight} * kAtOnce) {
      const auto last = static_cast<u32>(math::smaller<i64>(end_row - first, i64{kInFlight} * kAtOnce)) - 1;
      const auto own = [](int i) { return i * kAtOnce + threadIdx.x / kSharers; };
      decltype(load(first)) loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) loaded[i] = load(first + math::smaller(own(i), last));
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) use(own(i) <= last, first + own(i), loaded[i]);
    }
  }
};

}  // namespace hl::fused
