// Loops that use the processor's widest vectors, in a library that runs on any.
#pragma once

namespace hl::cpu {

enum class InstructionSet { Baseline, Avx2, Avx512 };

/// The widest that the processor has and HOTLOOP_CPU allows.
[[nodiscard]] InstructionSet instruction_set();

// Everything that the body calls is inlined, and so compiled for the instruction set.
#ifdef __x86_64__
template <class Body>
[[gnu::flatten, gnu::target("avx512f,avx512dq,avx512bw,avx512vl,fma")]] void with_avx512(Body body) {
  body();
}
template <class Body>
[[gnu::flatten, gnu::target("avx2,fma")]] void with_avx2(Body body) {
  body();
}
#endif
template <class Body>
[[gnu::flatten, gnu::noinline]] void with_baseline(Body body) {
  body();
}

/// Calls `body()`. The build fuses no multiplication with an addition, so every instruction set gives the
/// same bits.
template <class Body>
void vectorized(Body body) {
#ifdef __x86_64__
  const InstructionSet widest = instruction_set();
  if (widest == InstructionSet::Avx512) return with_avx512(body);
  if (widest == InstructionSet::Avx2) return with_avx2(body);
#endif
  with_baseline(body);
}

}  // namespace hl::cpu
