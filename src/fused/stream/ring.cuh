// Slots of shared memory that the copy engine fills in turn, and that all of a block's warps read at their
// own pace.
#pragma once

#include "fused/common/hardware.cuh"

namespace hl::fused {

/// Loads are numbered from 0. Each is made of kCopies copies.
template <u32 kSlotBytes, int kWarps, int kCopies = 1>
class Ring {
 public:
  static constexpr u32 kSlots = ring_slots(kSlotBytes);

  /// The whole block calls this, and a barrier must follow.
  HL_DEVICE static void create() {
    if (threadIdx.x >= kSlots) return;
    filled(threadIdx.x).create(kCopies);
    emptied(threadIdx.x).create(kWarps);
  }

  /// From the first slot to the load's.
  HL_DEVICE static u32 offset(u32 load) { return load % kSlots * kSlotBytes; }

  /// One warp calls this. It waits until the slot is free, and starts a copy to that byte of it.
  HL_DEVICE static void fill(u32 load, u32 at, const void* from, u32 bytes) {
    if (load >= kSlots) emptied(load).wait(load / kSlots - 1);
    filled(load).fetch(shared_memory() + kRingAt + offset(load) + at, from, bytes);
  }

  HL_DEVICE static void wait_for(u32 load) { filled(load).wait(load / kSlots); }
  /// Each warp calls this once it has read the load.
  HL_DEVICE static void release(u32 load) {
    if (lane() == 0) emptied(load).sign();
  }

 private:
  HL_DEVICE static Mailbox filled(u32 load) { return Mailbox(shared_memory() + load % kSlots * 16); }
  HL_DEVICE static Mailbox emptied(u32 load) { return Mailbox(shared_memory() + load % kSlots * 16 + 8); }
};

}  // namespace hl::fused
