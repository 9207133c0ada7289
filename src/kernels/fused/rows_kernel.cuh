// The rows phase, the first of the two kernels in a small batch's step.
//
// Rows do not depend on each other until their gradients are added, so a cluster of blocks takes a few rows
// through the whole forward pass, the loss and the backward pass on its own. Values stay in shared memory.
// Only each layer's input and delta are written out, for the weights phase. The batch is gathered before the
// kernel waits for the previous step's weights.
#pragma once

#include "kernels/fused/parameters.cuh"
#include "kernels/fused/rows_chain.cuh"

namespace hl::fused {

class RowsPhase {
 public:
  HL_DEVICE explicit RowsPhase(const Arguments& arguments)
      : arguments_(arguments),
        chain_(arguments),
        batch_(arguments),
        first_row_(i64{blockIdx.x / kRows.cluster} * kRowCount),
        rows_(static_cast<int>(math::smaller<i64>(batch_.rows() - first_row_, kRowCount))),
        gradient_scale_(batch_.gradient_scale()) {
    const u32 strip = blockIdx.x / kRows.cluster * kStrips;
    saved_at_ =
        i64{strip / 2} * kTileBytes + static_cast<int>(lane() * sizeof(Tile) + strip % 2 * sizeof(Strip));
    compute_now(saved_at_);
    compute_now(rows_);
    compute_now(gradient_scale_);
  }

  HL_DEVICE void run() {
    if constexpr (kRows.spills) wait_for_previous_kernel();  // The last step may still be using that memory.
    gather();
    chain_.start();
    let_next_kernel_start();

    if constexpr (kRows.trains) save_inputs();
    static_for<1, kLayers>([&]<int kLevel>(Index<kLevel>) { forward<kLevel>(); });
    if constexpr (kRows.trains) {
      const float loss_terms = output_layer<Loss>();
      static_for<kLayers, kRows.products()>([&]<int kProduct>(Index<kProduct>) { backward<kProduct>(); });
      report_loss(arguments_, loss_terms);
    } else {
      write_outputs();
    }
  }

 private:
  static constexpr int kRowCount = kRows.rows();
  static constexpr int kInputTiles = kNetwork.tiles(0);
  static constexpr int kHead = kLayers - 1;  ///< The product that makes the outputs.
  using Outputs = Deal<kLayers>;
  static_assert(kRowCount <= kWarp, "a lane looks up one row");

  // What element i of a strip of sums stands for.
  HL_DEVICE static int feature_of(int tile, int i) { return tile * kTile + StripSums::row(i); }
  HL_DEVICE static int row_of(int strip, int i) { return strip * kStripRows + StripSums::column(i); }
  [[nodiscard]] HL_DEVICE bool is_output(int tile, int strip, int i) const {
    return feature_of(tile, i) < kOutputs && row_of(strip, i) < rows_;
  }

  /// Targets, or logits, in the layout of the outputs.
  [[nodiscard]] HL_DEVICE LaneArray<StripSums> output_floats() const {
    constexpr int kAt = kRows.output_floats_at();
    return LaneArray<StripSums>(chain_.ends() + kAt);
  }
  template <int kLevel>
  HL_DEVICE static Strip& slopes(int tile, int strip) {
    constexpr int kAt = kRows.slopes_at(kLevel);
    return LaneArray<Strip>(shared_memory() + kAt)(Deal<kLevel>::local(tile), strip);
  }

  HL_DEVICE void gather() {
    const i64 own_row = batch_.source_row(first_row_ + lane() % kRowCount);
    const auto source_row = [&](int row) { return __shfl_sync(kAllLanes, own_row, row); };
    if constexpr (kRows.trains) gather_targets<Loss>(source_row);

    constexpr int kInFlight = math::smaller(16 / kStrips, ceil_div(kInputTiles, kRows.warps));
    const LaneArray<Strip> inputs = chain_.operand<0>();
    i64 rows[kStrips];
    for (int strip = 0; strip < kStrips; ++strip) rows[strip] = source_row(strip * kStripRows + lane_row());
#pragma unroll 1
    for (int first = warp() * kInFlight; first < kInputTiles; first += kRows.warps * kInFlight) {
      RawInputs raw[kInFlight][kStrips];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        for (int strip = 0; strip < kStrips && first + i < kInputTiles; ++strip) {
          raw[i][strip].load(arguments_.inputs, rows[strip], first + i);
        }
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        for (int strip = 0; strip < kStrips && first + i < kInputTiles; ++strip) {
          inputs(first + i, strip) = raw[i][strip].rounded(arguments_.input_scale);
        }
      }
    }
  }

  template <class L, class SourceRow>
  HL_DEVICE void gather_targets(SourceRow source_row) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const i64 rows[2] = {source_row(row_of(strip, 0)), source_row(row_of(strip, 1))};
      if constexpr (L::kTakesLabels) {
        for (int i = 0; i < 2; ++i)
          labels_[strip][i] = math::widen(load_target(arguments_.targets, rows[i], 0));
      } else {
        for (int tile = Outputs::first(); tile < Outputs::kTiles; tile += Outputs::kStride) {
          StripSums targets;
          for (int i = 0; i < 4; ++i)
            targets.at[i] = static_cast<float>(
                math::widen(load_target(arguments_.targets, rows[i % 2], feature_of(tile, i))));
          output_floats()(Outputs::local(tile), strip) = targets;
        }
      }
    }
  }

  /// Writes a strip, [features, rows], as half of a tile for the weights phase.
  HL_DEVICE void save(int saved_tile, int strip, Strip values) const {
    char* first = static_cast<char*>(arguments_.workspace) + saved_at_ +
                  i64{saved_tile * kTileBytes} * arguments_.parts;
    reinterpret_cast<Strip*>(first + strip / 2 * kTileBytes)[strip % 2] = values;
  }

  /// This fills the time in which the first weights travel.
  HL_DEVICE void save_inputs() const {
    const LaneArray<Strip> inputs = chain_.operand<0>();
#pragma unroll 4
    for (int tile = warp() * kRows.cluster + cluster_rank(); tile < kInputTiles;
         tile += kRows.warps * kRows.cluster) {
      for (int strip = 0; strip < kStrips; ++strip) save(tile, strip, transposed(inputs(tile, strip)));
    }
  }

  template <int kLevel>
  HL_DEVICE void forward() {
    using Activation = ActivationOf<kLevel>;
    constexpr int kSaved = kNetwork.saved_input(kLevel);
    chain_.multiply<kLevel - 1>([&](int tile, int strip, const StripSums& sums) {
      StripSums values;
      for (int i = 0; i < 4; ++i) values.at[i] = Activation::value(sums.at[i]);
      chain_.pass_on<kLevel - 1>(tile, strip, values.rounded());
      if constexpr (kRows.trains) {
        if (Deal<kLevel>::owns(tile)) save(kSaved + tile, strip, values.rounded());
        // The same lane gets the same elements on the way back.
        for (int i = 0; i < 4; ++i) values.at[i] = Activation::derivative(sums.at[i], values.at[i]);
        slopes<kLevel>(tile, strip) = values.rounded();
      }
    });
  }

  template <int kProduct>
  HL_DEVICE void emit_delta(int tile, int strip, const StripSums& delta) const {
    constexpr int kLevel = kRows.made(kProduct);
    constexpr int kSaved = kNetwork.saved_delta(kLevel - 1);
    chain_.pass_on<kProduct>(tile, strip, delta.rounded());
    if (Deal<kLevel>::owns(tile)) save(kSaved + tile, strip, delta.rounded());
  }

  template <int kProduct>
  HL_DEVICE void backward() {
    chain_.multiply<kProduct>([&](int tile, int strip, const StripSums& sums) {
      StripSums delta = StripSums::widened(slopes<kRows.made(kProduct)>(tile, strip));
      for (int i = 0; i < 4; ++i) delta.at[i] *= sums.at[i];
      emit_delta<kProduct>(tile, strip, delta);
    });
  }

  HL_DEVICE void write_outputs() {
    chain_.multiply<kHead>([&](int tile, int strip, const StripSums& sums) {
      for (int i = 0; i < 4; ++i) {
        if (!Outputs::owns(tile) || !is_output(tile, strip, i)) continue;
        arguments_.outputs[(first_row_ + row_of(strip, i)) * kOutputs + feature_of(tile, i)] = sums.at[i];
      }
    });
  }

  /// Makes the outputs and their delta, and returns this lane's loss terms. Padding gets a delta of zero, so
  /// that it adds nothing to any gradient.
  template <class L>
    requires(!L::kTakesLabels)
  HL_DEVICE float output_layer() {
    float terms = 0.0F;
    chain_.multiply<kHead>([&](int tile, int strip, const StripSums& sums) {
      const StripSums targets = output_floats()(Outputs::local(tile), strip);
      StripSums delta;
      for (int i = 0; i < 4; ++i) {
        const bool real = is_output(tile, strip, i);
        delta.at[i] = real ? gradient_scale_ * L::derivative(sums.at[i], targets.at[i]) : 0.0F;
        terms += real && Outputs::owns(tile) ? L::value(sums.at[i], targets.at[i]) : 0.0F;
      }
      emit_delta<kHead>(tile, strip, delta);
    });
    return terms;
  }

  template <class L>
    requires(L::kTakesLabels)
  HL_DEVICE float output_layer() {
    math::SoftmaxSum softmax[kStrips][2];
    for (auto& strip : softmax) strip[0] = strip[1] = math::SoftmaxSum::none();
    chain_.multiply<kHead>([&](int tile, int strip, StripSums logits) {
      for (int i = 0; i < 4; ++i)
        logits.at[i] = feature_of(tile, i) < kOutputs ? logits.at[i] : -math::infinity();
      for (int i = 0; i < 2; ++i) softmax[strip][i].add({logits.at[i], logits.at[i + 2]});
      output_floats()(tile, strip) = logits;
    });
    combine_softmax(softmax);

    float terms = 0.0F;
    for (int tile = Outputs::first(); tile < Outputs::kTiles; tile += Outputs::kStride) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const StripSums logits = output_floats()(tile, strip);
        StripSums delta;
        for (int i = 0; i < 4; ++i) {
          const bool chosen = feature_of(tile, i) == labels_[strip][i % 2];
          delta.at[i] = is_output(tile, strip, i)
                            ? gradient_scale_ * L::derivative(softmax[strip][i % 2], logits.at[i], chosen)
                            : 0.0F;
        }
        emit_delta<kHead>(tile, strip, delta);
        for (int i = 0; i < 2; ++i) {
          const i32 label = labels_[strip][i];
          const float term =
              L::value(softmax[strip][i], label == feature_of(tile, i) ? logits.at[i] : logits.at[i + 2]);
          const bool held = label == feature_of(tile, i) || label == feature_of(tile, i + 2);
          if (Outputs::owns(tile) && row_of(strip, i) < rows_)
            terms += !is_label(label) ? math::not_a_number() : held ? term : 0.0F;
        }
      }
    }
    return terms;
  }

  /// Turns each lane's part of its rows' softmax sums into the whole.
  HL_DEVICE static void combine_softmax(math::SoftmaxSum (&softmax)[kStrips][2]) {
    constexpr int kWarpsUsed = math::smaller(Outputs::kTiles, kRows.warps);
    auto* of_warp = reinterpret_cast<math::SoftmaxSum(*)[kRowCount]>(shared_memory() + RowsPlan::kSoftmaxAt);
    if (warp() < kWarpsUsed) {
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        math::SoftmaxSum& own = softmax[i / 2][i % 2];
        own = softmax_across_lanes<4, kWarp>(own);
        if (kWarpsUsed > 1 && lane_row() == 0) of_warp[warp()][row_of(i / 2, i % 2)] = own;
      }
    }
    if constexpr (kWarpsUsed > 1) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        const int row = row_of(i / 2, i % 2);
        static_assert(kWarpsUsed <= 8, "each of a column's eight lanes reads one warp's part");
        softmax[i / 2][i % 2] = softmax_across_lanes<4, kWarp>(
            lane_row() < kWarpsUsed ? of_warp[lane_row()][row] : math::SoftmaxSum::none());
      }
    }
  }

  const Arguments& arguments_;
  Chain chain_;
  Batch batch_;
  i64 first_row_;
  int rows_;  ///< Of the batch that fall to this cluster; negative past its end.
  float gradient_scale_;
  i64 saved_at_ = 0;  ///< The byte of this lane's first strip, among the saved tiles of feature tile 0.
  i32 labels_[kStrips][2]{};
};

extern "C" __global__ void __launch_bounds__(kRows.warps* kWarp, 1)
    fused_rows(const __grid_constant__ Arguments arguments) {
  __builtin_assume(threadIdx.x < kRows.warps * kWarp);
  RowsPhase(arguments).run();
}

}  // namespace hl::fused
