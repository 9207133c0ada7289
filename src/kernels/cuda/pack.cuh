// Memory runs at full speed only when each thread moves 16 bytes at a time, and has several such moves in
// flight. Kernels are templates on the elements a move: a full pack where alignment allows, otherwise one.
#pragma once

#ifndef __CUDACC_RTC__
#include <cstdint>
#include <type_traits>
#endif

#include "math/scalar.hpp"

namespace hl::cuda {

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};

/// The elements in a pack, such that that of the wider type has 16 bytes.
template <class A, class B = A>
constexpr int kFullPack = 16 / static_cast<int>(sizeof(A) > sizeof(B) ? sizeof(A) : sizeof(B));

/// Loads that a thread issues before it uses the first.
constexpr int kInFlight = 4;

template <int kCount, class T>
__device__ __forceinline__ Pack<T, kCount> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, kCount>*>(from);
}

template <class T, int kCount>
__device__ __forceinline__ void store_pack(T* to, const Pack<T, kCount>& pack) {
  // Left to itself, the compiler splits some of these stores into four.
  if constexpr (sizeof(pack) == sizeof(uint4)) {
    const auto words = math::bit_cast<uint4>(pack);
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)), "r"(words.x),
                 "r"(words.y), "r"(words.z), "r"(words.w)
                 : "memory");
  } else {
    *reinterpret_cast<Pack<T, kCount>*>(to) = pack;
  }
}

#ifndef __CUDACC_RTC__
inline bool is_aligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

/// Calls `body` with kCount, or with 1 if packs cannot be used, as a compile-time constant.
template <int kCount, class Body>
void with_pack(bool packed, Body body) {
  packed ? body(std::integral_constant<int, kCount>{}) : body(std::integral_constant<int, 1>{});
}
#endif

}  // namespace hl::cuda
