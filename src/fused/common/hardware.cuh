// The instructions that C++ cannot name. The program defines kHopper: whether those of sm_90 may be used.
#pragma once

#include "fused/common/plan.hpp"

namespace hl::fused {

#define HL_DEVICE __device__ __forceinline__
/// For a long lambda. Unless it is inlined early, the arrays that it works on leave the registers.
#define HL_INLINE __attribute__((always_inline))

constexpr u32 kAllLanes = 0xFFFFFFFFU;

HL_DEVICE int lane() { return static_cast<int>(threadIdx.x % kWarp); }
HL_DEVICE int warp() { return static_cast<int>(threadIdx.x / kWarp); }

/// The shuffle shows the compiler that a warp's lanes agree, as products of groups and bulk copies need them
/// to. Calling it afresh also keeps addresses from being worked out early, and filling the registers.
HL_DEVICE int uniform_warp() { return __shfl_sync(kAllLanes, warp(), 0); }

HL_DEVICE char* shared_memory() {
  extern __shared__ uint4 dynamic_shared[];  // NOLINT(readability-redundant-declaration)
  return reinterpret_cast<char*>(dynamic_shared);
}
HL_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

template <int kValue>
struct Index {
  static constexpr int value = kValue;  // NOLINT(readability-identifier-naming)
};

template <bool kFirst, class First, class Second>
struct Choice {
  using Type = First;
};
template <class First, class Second>
struct Choice<false, First, Second> {
  using Type = Second;
};
template <bool kFirst, class First, class Second>
using Either = typename Choice<kFirst, First, Second>::Type;

template <class First, class Second>
constexpr bool kIsSame = false;
template <class Both>
constexpr bool kIsSame<Both, Both> = true;

/// Calls `body(Index<i>{})` for each i in [kBegin, kEnd).
template <int kBegin, int kEnd, class Body>
HL_DEVICE void static_for(Body body) {
  if constexpr (kBegin < kEnd) {
    body(Index<kBegin>{});
    static_for<kBegin + 1, kEnd>(body);
  }
}

// Programmatic dependent launch. Without it a kernel starts only when the one before has ended.

HL_DEVICE void let_next_kernel_start() {
  if constexpr (kHopper) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}
HL_DEVICE void wait_for_previous_kernel() {
  if constexpr (kHopper) asm volatile("griddepcontrol.wait;" ::: "memory");
}

/// Keeps the compiler from putting off the work that makes `value`, which a kernel does while it waits
/// anyway.
HL_DEVICE void compute_now(float& value) { asm volatile("" : "+f"(value)); }
HL_DEVICE void compute_now(int& value) { asm volatile("" : "+r"(value)); }
HL_DEVICE void compute_now(i64& value) { asm volatile("" : "+l"(value)); }
template <class T>
HL_DEVICE void compute_now(T*& in_global_memory) {
  asm volatile("" : "+l"(in_global_memory));
  __builtin_assume(__isGlobal(in_global_memory));
}

/// Adds to a count in global memory, for a kernel that runs beside this one. Whoever sees the new count also
/// sees what this thread had seen or written.
HL_DEVICE void raise_count(u32* count, u32 amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(count), "r"(amount) : "memory");
}
HL_DEVICE void wait_for_count(const u32* count, u32 least) {
  for (u32 now = 0;; __nanosleep(100)) {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(now) : "l"(count) : "memory");
    if (now >= least) return;
  }
}

/// Reads what another kernel wrote. It goes past L1, whose lines outlive a kernel when launches overlap.
template <class T>
HL_DEVICE T load_fresh(const T* from) {
  return __ldcg(from);
}

// Copies from global to shared memory that run in the background, in groups.

/// Of 16 bytes.
HL_DEVICE void start_copy(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
}
/// A warp copies whole tiles: each lane its own 16 bytes of each.
HL_DEVICE void start_copies(void* to, const void* from, u32 bytes) {
#pragma unroll 1
  for (u32 at = 16 * lane(); at < bytes; at += kTileBytes)
    start_copy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at);
}
HL_DEVICE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kStillRunning>
HL_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillRunning) : "memory");
}

// Where a bulk copy goes. Naming the cluster makes sm_120 call into the driver, which then holds much memory.
// An older NVRTC, such as one that PyTorch brought, knows no other form.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define HL_OWN_SHARED "shared::cta"
#else
#define HL_OWN_SHARED "shared::cluster"
#endif

#if __CUDA_ARCH__ >= 900
/// A barrier in shared memory that opens when a number of bytes have arrived, from global memory or from the
/// cluster's blocks. Data and signal travel together, so an exchange costs one trip and no barrier across the
/// cluster.
class Mailbox {
 public:
  HL_DEVICE explicit Mailbox(void* barrier) : address_(shared_address(barrier)) {}

  /// One thread calls this. A delivery takes that many calls of `expect`, `fetch` or `sign`.
  HL_DEVICE void create(u32 calls = 1) const {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], %1;\n fence.mbarrier_init.release.cluster;" ::"r"(address_),
        "r"(calls)
        : "memory");
  }
  /// One thread calls this, to deliver nothing but the signal.
  HL_DEVICE void sign() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_) : "memory");
  }
  /// One thread calls this.
  HL_DEVICE void expect(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_), "r"(bytes)
                 : "memory");
  }
  /// A whole warp calls this, to have the copy engine bring the bytes, if there are any, from global memory.
  HL_DEVICE void fetch(void* to, const void* from, u32 bytes) const {
    asm volatile(
        "{\n .reg .pred leader;\n elect.sync _|leader, 0xFFFFFFFF;\n"
        "setp.ne.and.u32 leader, %2, 0, leader;\n"
        "@leader mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
        "@leader cp.async.bulk." HL_OWN_SHARED
        ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, "
        "[%3];\n}" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(address_)
        : "memory");
  }

  /// Stores to the same place as `to` in the block of that rank.
  HL_DEVICE void send(int rank, void* to, u32 first, u32 second) const {
    asm volatile(
        "{\n .reg .b32 to, barrier;\n"
        "mapa.shared::cluster.u32 to, %0, %2;\n"
        "mapa.shared::cluster.u32 barrier, %1, %2;\n"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [to], {%3, %4}, [barrier];\n}" ::
            "r"(shared_address(to)),
        "r"(address_), "r"(rank), "r"(first), "r"(second)
        : "memory");
  }

  /// For the delivery with this number, counted from 0.
  HL_DEVICE void wait(u32 delivery) const {
    for (u32 open = 0; open == 0;) {
      asm volatile(
          "{\n .reg .pred open;\n"
          "mbarrier.try_wait.parity.shared::cta.b64 open, [%1], %2;\n"
          "selp.b32 %0, 1, 0, open;\n}"
          : "=r"(open)
          : "r"(address_), "r"(delivery % 2)
          : "memory");
    }
  }

  /// Tells the cluster that this block has created its mailboxes.
  HL_DEVICE static void announce() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
  /// Returns when every block of the cluster has done so.
  HL_DEVICE static void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

 private:
  u32 address_;
};
#else
/// Before sm_90 a cluster is one block, and nothing is sent.
struct Mailbox {
  HL_DEVICE explicit Mailbox(void* /*barrier*/) {}
  __device__ void create(u32 calls = 1) const;
  __device__ void sign() const;
  __device__ void expect(u32 bytes) const;
  __device__ void fetch(void* to, const void* from, u32 bytes) const;
  __device__ void send(int rank, void* to, u32 first, u32 second) const;
  __device__ void wait(u32 delivery) const;
  __device__ static void announce();
  __device__ static void wait_for_cluster();
};
#endif

}  // namespace hl::fused
