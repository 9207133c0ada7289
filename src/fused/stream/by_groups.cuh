// The stream kernel's products, where groups of four warps make them (wgmma). See stream_kernel.cuh for what
// they have to do.
//
// Here the warps have two roles. Each group of carriers takes its rows up and down the layers at its own
// pace, and leaves every level and delta in shared memory. The learners hold the gradients. They add each
// group's rows to them in turn, while that group gathers its next.
#pragma once

#include "fused/stream/group_gradient.cuh"

namespace hl::fused {

constexpr int kCarrierGroups = kStream.warps / kGroupWarps;

/// A barrier between one group of carriers and the learners, at which only one side waits.
class Handover {
 public:
  HL_DEVICE static Handover of_rows(int group) { return Handover(1 + 2 * group); }
  /// The way back, once the learners have read the rows.
  HL_DEVICE static Handover of_room(int group) { return Handover(2 + 2 * group); }

  HL_DEVICE void give() const { asm volatile("bar.arrive %0, %1;" ::"r"(number_), "n"(kThreads) : "memory"); }
  HL_DEVICE void take() const { asm volatile("bar.sync %0, %1;" ::"r"(number_), "n"(kThreads) : "memory"); }

 private:
  static constexpr int kThreads = (kGroupWarps + kStream.learners) * kWarp;

  HL_DEVICE explicit Handover(int number) : number_(number) {}

  int number_;
};

/// The roles trade the registers that the launch gave them.
template <int kRegisters>
HL_DEVICE void keep_registers() {
  constexpr int kGiven = kStream.registers_at_launch();
  if constexpr (kRegisters > kGiven) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
  if constexpr (kRegisters < kGiven) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

class Products : public SharedLevels {
 public:
  template <class Carry>
  HL_DEVICE void run(const Arguments& arguments, const Turns& turns, Carry carry) {
    constexpr u32 kPackedBytes = kNetwork.matrix_tiles() * kTileBytes;
    for (u32 at = 16 * threadIdx.x; at < kPackedBytes; at += kBlockWarps * kTileBytes)
      start_copy(shared_memory() + at, static_cast<const char*>(arguments.packed) + at);
    close_copy_group();
    static_for<0, kStream.trains ? kLayers : 0>([]<int kLayer>(Index<kLayer>) {
      Tile* const ones = shared_array<Tile, kStream.values_at(kLayer) - kStream.ones_bytes()>();
      if (threadIdx.x < kRowTiles * kTile) ones[threadIdx.x] = tile_of_ones();
    });
    wait_for_copies<0>();
    publish_stores();
    __syncthreads();
    if constexpr (!kStream.trains) {
      carry();
    } else if (uniform_warp() < kStream.warps) {
      keep_registers<kStream.carrier_registers()>();
      carry();
    } else {
      keep_registers<kStream.learner_registers()>();
      learn(turns, sums_of_part(arguments, blockIdx.x));
    }
  }

  template <int kLayer, class Epilogue>
  HL_DEVICE void forward(const Values<kLayer>& inputs, Epilogue epilogue) const {
    if constexpr (kStream.trains) {
      if constexpr (kLayer == 0) Handover::of_room(warp() / kGroupWarps).take();
      share<LevelRows<kLayer>>(inputs);
    }
    multiply<kLayer + 1, 1 + Values<kLayer>::kTiles>([&](int k, int s) { return inputs.after_ones(k, s); },
                                                     Parameters<kLayer>::rows_from, epilogue);
  }

  template <int kLayer, class Epilogue>
  HL_DEVICE void backward(const Values<kLayer + 1>& delta, const Values<kLayer>& inputs,
                          Epilogue epilogue) const {
    __syncwarp();
    share<DeltaRows<kLayer + 1>>(delta);
    if constexpr (kLayer == 0) {
      publish_stores();
      Handover::of_rows(warp() / kGroupWarps).give();
    }
    if constexpr (kLayer >= kFirstTransposed) {
      multiply<kLayer, Values<kLayer + 1>::kTiles>(
          [&](int k, int s) { return delta.at[k][s]; },
          [](int first) { return Parameters<kLayer>::columns_from(1 + first); }, recalling(inputs, epilogue));
    }
  }

 private:
  /// Makes a level from `operand(k, level in the stack)` and `weights_from(first tile)`.
  template <int kMade, int kDepth, class TileOf, class WeightsFrom, class Epilogue>
  HL_DEVICE static void multiply(TileOf operand, WeightsFrom weights_from, Epilogue epilogue) {
    for_each_stretch<Values<kMade>::kTiles>([&]<int kCount>(int first, Index<kCount>) {
#pragma unroll
      for (int s = 0; s < kStack; ++s) {
        const auto sums =
            group_product<kCount, kDepth>([&](int k) { return operand(k, s); }, weights_from(first));
#pragma unroll
        for (int i = 0; i < kCount; ++i) epilogue(first + i, s, sums.at[i]);
      }
    });
  }

  HL_DEVICE static void learn(const Turns& turns, StoredSums* block_sums) {
    PerLayer<GroupGradient, 0> gradients;
    for (int group = 0; turns.exists(turns.first) && group < kCarrierGroups; ++group)
      Handover::of_room(group).give();
#pragma unroll 1
    for (i64 first = turns.first; turns.exists(first); first += turns.stride) {
#pragma unroll 1
      for (int group = 0; group < kCarrierGroups; ++group) {
        Handover::of_rows(group).take();
        open_batch();
        gradients.for_each([&](auto& gradient) { gradient.queue(group * kGroupWarps * kStack); });
        close_batch();
        wait_for_batches<0>();
        if (turns.exists(first + turns.stride)) Handover::of_room(group).give();
      }
    }
    gradients.for_each([&](auto& gradient) { gradient.store(block_sums); });
  }
};

}  // namespace hl::fused
