// Written out here because it runs only after a download, and a cryptography library would be loaded at every
// start.
#include "formats/sha256.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace hl::io {
namespace {

constexpr std::size_t kBlockBytes = 64;
using State = std::array<std::uint32_t, 8>;
using Rounds = std::array<std::uint32_t, 64>;

/// The standard's constants: the first 32 fractional bits of a root of each of the first N primes.
template <std::size_t N>
std::array<std::uint32_t, N> roots_of_primes(double exponent) {
  std::array<std::uint32_t, N> words{};
  std::size_t found = 0;
  for (int candidate = 2; found < N; ++candidate) {
    int divisor = 2;
    while (candidate % divisor != 0) ++divisor;
    if (divisor < candidate) continue;
    const double root = std::pow(candidate, exponent);
    words[found++] = static_cast<std::uint32_t>(std::ldexp(root - std::floor(root), 32));
  }
  return words;
}

Rounds schedule(std::string_view block) {
  Rounds w{};
  for (std::size_t i = 0; i < kBlockBytes; ++i)
    w[i / 4] = (w[i / 4] << 8) | static_cast<std::uint8_t>(block[i]);
  for (std::size_t t = 16; t < w.size(); ++t) {
    const std::uint32_t sigma0 = std::rotr(w[t - 15], 7) ^ std::rotr(w[t - 15], 18) ^ (w[t - 15] >> 3);
    const std::uint32_t sigma1 = std::rotr(w[t - 2], 17) ^ std::rotr(w[t - 2], 19) ^ (w[t - 2] >> 10);
    w[t] = sigma1 + w[t - 7] + sigma0 + w[t - 16];
  }
  return w;
}

void absorb(State& state, std::string_view blocks) {
  static const Rounds round_constants = roots_of_primes<64>(1.0 / 3);
  for (; !blocks.empty(); blocks.remove_prefix(kBlockBytes)) {
    const Rounds w = schedule(blocks);
    State working = state;
    for (std::size_t t = 0; t < w.size(); ++t) {
      const auto [a, b, c, d, e, f, g, h] = working;
      const std::uint32_t sum1 = std::rotr(e, 6) ^ std::rotr(e, 11) ^ std::rotr(e, 25);
      const std::uint32_t sum0 = std::rotr(a, 2) ^ std::rotr(a, 13) ^ std::rotr(a, 22);
      const std::uint32_t t1 = h + sum1 + ((e & f) ^ (~e & g)) + round_constants[t] + w[t];
      const std::uint32_t t2 = sum0 + ((a & b) ^ (a & c) ^ (b & c));
      working = {t1 + t2, a, b, c, d + t1, e, f, g};
    }
    for (std::size_t i = 0; i < state.size(); ++i) state[i] += working[i];
  }
}

}  // namespace

std::string sha256(std::string_view message) {
  const std::size_t whole = message.size() - message.size() % kBlockBytes;
  std::string tail(message.substr(whole));
  tail += '\x80';
  while ((tail.size() + 8) % kBlockBytes != 0) tail += '\0';
  const std::uint64_t bits = message.size() * 8;
  for (int shift = 56; shift >= 0; shift -= 8) tail += static_cast<char>(bits >> shift);

  State state = roots_of_primes<8>(1.0 / 2);
  absorb(state, message.substr(0, whole));
  absorb(state, tail);

  std::string digest;
  for (const std::uint32_t word : state) {
    for (int shift = 28; shift >= 0; shift -= 4) digest += "0123456789abcdef"[(word >> shift) & 0xF];
  }
  return digest;
}

}  // namespace hl::io
