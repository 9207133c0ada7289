// The numbers that fill most tables. This is in a header so that it joins the loop over a column's cells.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "io/table/cell.hpp"

namespace hl::io {

/// As many digits as always fit in 64 bits, and in a double's 53.
constexpr std::size_t kWordDigits = 19;
constexpr std::size_t kDoubleDigits = 15;
constexpr auto kPowersOfTen = [] {
  std::array<std::uint64_t, kWordDigits + 1> powers{1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

/// Appends to `digits` the last `count` of the eight letters before `end`, unless one of them is no digit.
inline bool append_digits(const char* end, std::size_t count, std::uint64_t& digits) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, end - 8, 8);
  word = (word ^ kOnes * '0') & ~std::uint64_t{0} << 8 * (8 - count);
  if (((word | (word + kOnes * (0x80 - 10))) & kOnes << 7) != 0) return false;
  // Neighbours join into numbers of two digits, then four, then eight.
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  word = (word * 10000 + (word >> 32)) & 0xFFFFFFFF;
  digits = digits * kPowersOfTen[count] + word;
  return true;
}

/// The quotient, correctly rounded.
inline double divide_exactly(std::uint64_t dividend, std::uint64_t divisor) {
  if (dividend == 0) return 0.0;
  const int up = std::countl_zero(dividend);
  const int down = std::countl_zero(divisor);
  // The integer quotient has 62 or 63 bits. With the last one set for a remainder, it rounds as the true one.
  const __uint128_t wide = static_cast<__uint128_t>(dividend << up) << 62;
  const auto quotient = static_cast<std::uint64_t>(wide / (divisor << down));
  const bool remainder = static_cast<__uint128_t>(quotient) * (divisor << down) != wide;
  const auto power_of_two = std::bit_cast<double>(static_cast<std::uint64_t>(1023 + down - up - 62) << 52);
  return static_cast<double>(static_cast<std::int64_t>(quotient | (remainder ? 1 : 0))) * power_of_two;
}

/// A sign, up to 19 digits and a decimal mark. The value is correctly rounded.
[[gnu::always_inline]] inline bool parse_short_number(std::string_view cell, char decimal, double& value) {
  if (cell.empty()) return false;
  const bool negative = cell[0] == '-';
  cell.remove_prefix(static_cast<int>(negative) | static_cast<int>(cell[0] == '+'));
  const std::size_t size = cell.size();
  if (size == 0 || size > kWordDigits + 1 || (size == 1 && cell[0] == decimal)) return false;
  std::uint64_t digits = 0;
  std::size_t at = 0;
  for (; at < size && is_digit(cell[at]); ++at) digits = digits * 10 + (cell[at] - '0');
  if (at > kWordDigits || (at < size && cell[at] != decimal)) return false;
  if (at < size) ++at;

  const std::uint64_t divisor = kPowersOfTen[size - at];
  if (size < 8) {
    for (; at < size && is_digit(cell[at]); ++at) digits = digits * 10 + (cell[at] - '0');
    if (at < size) return false;
  } else {
    for (; size - at > 8; at += 8) {
      if (!append_digits(&cell[at + 8], 8, digits)) return false;
    }
    if (at < size && !append_digits(std::to_address(cell.end()), size - at, digits)) return false;
  }
  // Two doubles that are exact have a correctly rounded quotient.
  const auto exact = [](std::uint64_t number) {
    return static_cast<double>(static_cast<std::int64_t>(number));
  };
  value = size <= kDoubleDigits ? exact(digits) / exact(divisor) : divide_exactly(digits, divisor);
  value *= 1 - 2 * static_cast<int>(negative);  // A branch on the sign would be mispredicted half the time.
  return true;
}

}  // namespace hl::io
