// Adds many terms into a table, to the same bits in whatever order the threads come: the terms are rounded to
// 64-bit fixed point, whose addition is exact.
//
// The table has parts, each with a unit of its own. That follows from the part's largest term and from how
// many terms an element can get, so no sum overflows. A term that is not finite makes the part's sums NaN.
#pragma once

#include "kernels/rows/group.hpp"

namespace hl::rows {

struct Range {
  i64 begin, end;
};

/// `Terms` has
///   elements(part):  the part's range of the table;
///   for_each(part, rows, group, take):  calls take(element, value) for this thread's share of the terms that
///   a
///     range of the batch's rows adds to the part.
/// A row of work is one piece of one part. On the CPU a part has one piece, so threads share no element.
template <class Terms>
struct FixedPointSum {
  enum Phase : math::u8 {
    Measure,  ///< Finds each part's largest term.
    Add,
    Write,  ///< Turns the sums into floats.
  };
  Terms terms;
  i64 rows;
  int count_bits;  ///< An element gets at most 2^count_bits terms.
  /// Only the elements with terms are cleared and written. Otherwise the caller clears all the sums.
  bool is_sparse;
  math::u32* largest;  ///< For each part, the bits of a float. They start at 0.
  i64* sums;
  float* table;
  Phase phase = Measure;
  i64 pieces = 1;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const auto part = static_cast<int>(row / pieces);
    const Range own = piece_of({0, rows}, row % pieces);
    if (phase == Measure) return measure(part, own, group);

    const bool is_finite = math::is_finite(math::bit_cast<float>(largest[part]));
    // Every term is below 2^exponent, so every sum is at most 2^62 units.
    const int exponent = static_cast<int>(largest[part] >> 23U) - 126;
    const int shift = math::smaller(62 - count_bits - exponent, 126);
    if (phase == Add) {
      const float units = power_of_two(shift);
      if (!is_finite) return;
      return terms.for_each(part, own, group, [&](i64 at, float value) { add(at, llrintf(value * units)); });
    }
    const float unit = is_finite ? power_of_two(-shift) : math::not_a_number();
    const auto write = [&](i64 at, float /*value*/) { table[at] = static_cast<float>(sums[at]) * unit; };
    if (is_sparse) return terms.for_each(part, own, group, write);
    const Range all = piece_of(terms.elements(part), row % pieces);
    for (i64 at = all.begin + group.lane; at < all.end; at += group.lanes) write(at, 0.0F);
  }

  struct Largest {
    float magnitude, unused;

    HL_FUNCTION static Largest combine(Largest a, Largest b) { return a.magnitude < b.magnitude ? b : a; }
  };

  HL_FUNCTION void measure(int part, Range own, const Group& group) const {
    Largest found{};
    terms.for_each(part, own, group, [&](i64 at, float value) {
      found = Largest::combine(found, {math::is_finite(value) ? fabsf(value) : math::infinity(), 0.0F});
      if (is_sparse) sums[at] = 0;
    });
    const auto bits = math::bit_cast<math::u32>(group.combine(found).magnitude);
#ifdef __CUDA_ARCH__
    if (group.lane == 0) atomicMax(largest + part, bits);
#else
    largest[part] = bits;
#endif
  }

  HL_FUNCTION void add(i64 at, i64 units) const {
#ifdef __CUDA_ARCH__
    if (units != 0) atomicAdd(reinterpret_cast<math::u64*>(sums + at), static_cast<math::u64>(units));
#else
    sums[at] += units;
#endif
  }

  [[nodiscard]] HL_FUNCTION Range piece_of(Range whole, i64 piece) const {
    const i64 length = math::ceil_div(whole.end - whole.begin, pieces);
    return {whole.begin + piece * length, math::smaller(whole.begin + (piece + 1) * length, whole.end)};
  }

  HL_FUNCTION static float power_of_two(int exponent) {
    return math::bit_cast<float>(static_cast<math::u32>(exponent + 127) << 23U);
  }
};

}  // namespace hl::rows
