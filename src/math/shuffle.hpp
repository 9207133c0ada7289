// A random permutation that is computed, not stored: any thread can ask where any position goes.
//
// Positions are cells of a nearly square grid with a power of two of columns. A Feistel network moves a cell
// along its row by a hash of the row, then along its column by a hash of the column, several times; each move
// can be undone, so the whole is a permutation. The few cells past the last position take another turn.
#pragma once

#include "math/random.hpp"

namespace hl::math {

class Shuffle {
 public:
  Shuffle() = default;
  HL_FUNCTION explicit Shuffle(i64 count) : count_(count) {
    while ((1LL << (2 * column_bits_ + 2)) <= count) ++column_bits_;
    grid_rows_ = static_cast<u32>(larger(ceil_div(count, 1LL << column_bits_), 4LL));
  }

  [[nodiscard]] HL_FUNCTION i64 at(i64 position, u64 key) const {
    const u32 column_mask = (1U << column_bits_) - 1;
    const auto key0 = static_cast<u32>(key);
    const auto key1 = static_cast<u32>(key >> 32U);
    do {
      u32 column = static_cast<u32>(position) & column_mask;
      auto row = static_cast<u32>(position >> column_bits_);
      for (u32 round = 0; round < kRounds; ++round) {
        column = (column + hash(row + key0 + round * 0x9E3779B9U)) & column_mask;
        row += high_product(hash(column + key1 + round * 0x7F4A7C15U), grid_rows_);
        if (row >= grid_rows_) row -= grid_rows_;
      }
      position = (static_cast<i64>(row) << column_bits_) | column;
    } while (position >= count_);
    return position;
  }

 private:
  static constexpr u32 kRounds = 3;

  i64 count_ = 0;
  int column_bits_ = 2;  // A grid under 4 by 4 would mix badly.
  u32 grid_rows_ = 4;
};

}  // namespace hl::math
