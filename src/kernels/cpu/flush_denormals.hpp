// The momentum of a dead unit decays into denormal numbers, on which x86 arithmetic is many times slower.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace hl::cpu {

/// Treats numbers below 1.2e-38 as zero on this thread, until the scope ends.
#ifdef __x86_64__
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushOperands = 0x0040;
  unsigned saved_ = _mm_getcsr();
};
#else
class [[maybe_unused]] FlushDenormals {};
#endif

}  // namespace hl::cpu
