// The rows phase, the first of the two kernels in a small batch's step.
//
// Rows do not depend on each other until their gradients are added, so a cluster of blocks takes a few rows
// through the whole forward pass, the loss and the backward pass on its own. Values stay in shared memory.
// Only each layer's input and delta are written out, for the weights phase. The batch is gathered before the
// kernel waits for the previous step's weights.
#pragma once

#include "fused/common/inputs.cuh"
#include "fused/rows/ops.cuh"

namespace hl::fused {

class RowsPhase {
 public:
  HL_DEVICE RowsPhase(const Arguments& arguments, Chain& chain, math::Position origin)
      : arguments_(arguments),
        chain_(chain),
        batch_(arguments, origin),
        first_row_(i64{blockIdx.x / kRows.cluster} * kRowCount),
        rows_(static_cast<int>(math::smaller<i64>(batch_.rows() - first_row_, kRowCount))),
        gradient_scale_(batch_.gradient_scale()),
        ops_(arguments, chain_, first_row_, batch_.rows(), pass_of(arguments)) {
    compute_now(rows_);
    compute_now(gradient_scale_);
  }

  HL_DEVICE void run() {
    // The last step may still be using that memory, and the stage making the inputs.
    if constexpr (kRows.spills || kIsStaged) wait_for_previous_kernel();
    if constexpr (!kHopper) request_parameters();  // That step has ended, so they can travel meanwhile.
    gather();
    Chain::wait_to_start();
    let_next_kernel_start();  // No sooner, or it could see the signals of an earlier run.
    if constexpr (kHopper) request_parameters();

    if constexpr (kRows.trains) save_inputs();
    static_for<1, kLayers>([&]<int kLevel>(Index<kLevel>) { hidden_level<kLevel>(); });
    if constexpr (kRows.trains) {
      differentiate_loss(loss_of(arguments_));
      // No update may start before the loss is known to be finite.
      constexpr bool kReportsEarly = kRows.signals != 0;
      if constexpr (kReportsEarly) report_loss(arguments_, loss_terms_, total_weight_);
      static_for<kLayers, kRows.products()>(
          [&]<int kProduct>(Index<kProduct>) { ops_.backward<kRows.made(kProduct)>(product<kProduct>()); });
      if constexpr (!kReportsEarly) report_loss(arguments_, loss_terms_, total_weight_);
    } else {
      write_outputs();
    }
  }

 private:
  static constexpr int kRowCount = kRows.rows();
  static constexpr int kInputTiles = kNetwork.tiles(0);
  static constexpr int kHead = kLayers - 1;  ///< The product that makes the outputs.
  using Outputs = TileMap<kLayers>;
  static_assert(kRowCount <= kWarp, "a lane looks up one row");

  [[nodiscard]] HL_DEVICE bool is_output(int tile, int strip, int i) const {
    return is_feature<kLayers>(tile, i) && row_of(strip, i) < rows_;
  }

  /// Targets, or logits, in the layout of the outputs.
  [[nodiscard]] HL_DEVICE StripSums& output_floats(int tile, int strip) const {
    constexpr int kAt = kRows.output_floats_at();
    return LaneArray<StripSums>(chain_.ends() + kAt)(Outputs::local(tile), strip);
  }

  /// A product as a source for Ops.
  template <int kProduct>
  struct Product {
    Chain& chain;
    template <class Body>
    HL_DEVICE void operator()(Body body) const {
      chain.multiply<kProduct>(body);
    }
  };
  template <int kProduct>
  HL_DEVICE Product<kProduct> product() {
    return {chain_};
  }

  HL_DEVICE void request_parameters() {
    ops_.request_vectors();
    chain_.start();
  }

  HL_DEVICE void gather() {
    const i64 own_row = batch_.source_row(first_row_ + lane() % kRowCount);
    const auto source_row = [&](int row) { return __shfl_sync(kAllLanes, own_row, row); };
    if constexpr (kRows.trains) gather_targets(source_row);

    constexpr int kInFlight =
        math::smaller(kNetwork.fourier_inputs > 0 ? 1 : (kExpandsInputs ? 8 : 16) / kStrips,
                      ceil_div(kInputTiles, kRows.warps));
    const LaneArray<Strip> inputs = chain_.operand<0>();
    i64 rows[kStrips];
    for (int strip = 0; strip < kStrips; ++strip) rows[strip] = source_row(strip * kStripRows + lane_row());
#pragma unroll 1
    for (int first = warp() * kInFlight; first < kInputTiles; first += kRows.warps * kInFlight) {
      RawInputs raw[kInFlight][kStrips];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        for (int strip = 0; strip < kStrips && first + i < kInputTiles; ++strip)
          raw[i][strip].load(arguments_, {rows[strip], first_row_ + strip * kStripRows, batch_.rows()},
                             first + i);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        for (int strip = 0; strip < kStrips && first + i < kInputTiles; ++strip)
          inputs(first + i, strip) = input_strip(raw[i][strip], first + i, strip);
      }
    }
  }

  /// The only operations on level 0 are Dropouts.
  [[nodiscard]] HL_DEVICE Strip input_strip(const RawInputs& raw, int tile, int strip) const {
    return rounded_quad(arguments_, raw, [&](float value, int i) {
      static_for<0, kNetwork.first_op(1)>([&]<int kOp>(Index<kOp>) {
        value = ops_.dropout<kOp>()(value, strip * kStripRows + lane_row(),
                                    tile * kTile + feature_at(lane_column()) + i);
      });
      return value;
    });
  }

  template <class SourceRow>
  HL_DEVICE void gather_targets(SourceRow source_row) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const i64 rows[2] = {source_row(row_of(strip, 0)), source_row(row_of(strip, 1))};
      for (int i = 0; i < 2; ++i) {
        row_weights_(strip, i) = load_row_weight(arguments_.row_weights, rows[i]);
        if (Loss::kTakesLabels)
          labels_(strip, i) = static_cast<i32>(math::widen(load_target(arguments_.targets, rows[i], 0)));
      }
      for (int tile = Outputs::first(); !Loss::kTakesLabels && tile < Outputs::kTiles;
           tile += Outputs::kStride) {
        StripSums targets;
        for (int i = 0; i < 4; ++i)
          targets.at[i] = static_cast<float>(
              math::widen(load_target(arguments_.targets, rows[i % 2], feature_of<kLayers>(tile, i))));
        output_floats(tile, strip) = targets;
      }
    }
  }

  /// This fills the time in which the first weights travel.
  HL_DEVICE void save_inputs() const {
    const LaneArray<Strip> inputs = chain_.operand<0>();
#pragma unroll 4
    for (int tile = warp() * kRows.cluster + cluster_rank(); tile < kInputTiles;
         tile += kRows.warps * kRows.cluster) {
      for (int strip = 0; strip < kStrips; ++strip) chain_.save(tile, strip, transposed(inputs(tile, strip)));
    }
  }

  template <int kLevel>
  HL_DEVICE void hidden_level() {
    constexpr int kSaved = kNetwork.saved_input(kLevel);
    ops_.forward<kLevel>(product<kLevel - 1>(), [&](int tile, int strip, const StripSums& values) {
      chain_.pass_on<kLevel - 1>(tile, strip, values.rounded());
      if (kRows.trains && TileMap<kLevel>::owns(tile)) chain_.save(kSaved + tile, strip, values.rounded());
    });
  }

  HL_DEVICE void write_outputs() {
    ops_.forward<kLayers>(product<kHead>(), [&](int tile, int strip, const StripSums& values) {
      for (int i = 0; i < 4; ++i) {
        if (!Outputs::owns(tile) || !is_output(tile, strip, i)) continue;
        arguments_.outputs[(first_row_ + row_of(strip, i)) * kOutputs + feature_of<kLayers>(tile, i)] =
            values.at[i];
      }
    });
  }

  /// Counts one element's part in the loss, and gives its delta. That of padding is zero, so that it adds
  /// nothing to any gradient.
  HL_DEVICE float account(int tile, int strip, int i, float term, float slope, float class_weight) {
    const bool real = is_output(tile, strip, i);
    const bool counts = real && Outputs::owns(tile);
    loss_terms_ += counts ? row_weights_(strip, i) * term : 0.0F;
    total_weight_ +=
        counts && feature_of<kLayers>(tile, i) == 0 ? row_weights_(strip, i) * class_weight : 0.0F;
    return real ? gradient_scale_ * row_weights_(strip, i) * slope : 0.0F;
  }

  /// Makes the outputs, and takes their delta back through the last level.
  template <class L>
    requires(!L::kTakesLabels)
  HL_DEVICE void differentiate_loss(const L& loss) {
    ops_.backward<kLayers>([&](auto body) {
      ops_.forward<kLayers>(product<kHead>(), [&](int tile, int strip, StripSums values) {
        const StripSums targets = output_floats(tile, strip);
        for (int i = 0; i < 4; ++i) {
          values.at[i] = account(tile, strip, i, loss.value(values.at[i], targets.at[i]),
                                 loss.derivative(values.at[i], targets.at[i]), 1.0F);
        }
        body(tile, strip, values);
      });
    });
  }

  template <class L>
    requires(L::kTakesLabels)
  HL_DEVICE void differentiate_loss(const L& loss) {
    auto softmax = PerRow<math::SoftmaxSum>::none();
    ops_.forward<kLayers>(product<kHead>(), [&](int tile, int strip, StripSums logits) {
      for (int i = 0; i < 4; ++i)
        logits.at[i] = is_feature<kLayers>(tile, i) ? logits.at[i] : -math::infinity();
      for (int i = 0; i < 2; ++i) softmax(strip, i).add({logits.at[i], logits.at[i + 2]});
      output_floats(tile, strip) = logits;
    });
    ops_.combine<kLayers>(softmax);
    ops_.backward<kLayers>([&](auto body) {
      for_own_strips<kLayers>([&](int tile, int strip) {
        StripSums values = output_floats(tile, strip);
        for (int i = 0; i < 4; ++i) {
          const bool known = is_label(labels_(strip, i));
          const i32 label = known ? labels_(strip, i) : 0;
          const i32 column = math::smaller(feature_of<kLayers>(tile, i), kOutputs - 1);
          const float term = loss.term(softmax(strip, i), values.at[i], column, label);
          values.at[i] =
              account(tile, strip, i, known ? term : math::not_a_number(),
                      loss.slope(softmax(strip, i), values.at[i], column, label), loss.weight(label));
        }
        body(tile, strip, values);
      });
    });
  }

  const Arguments& arguments_;
  Chain& chain_;
  Batch batch_;
  i64 first_row_;
  int rows_;  ///< Of the batch that fall to this cluster; negative past its end.
  float gradient_scale_;
  Ops ops_;
  PerRow<i32> labels_{};
  PerRow<float> row_weights_{};
  float loss_terms_ = 0.0F;
  float total_weight_ = 0.0F;
};

/// A population's blocks share a multiprocessor, so they must go easy on its registers.
constexpr int kBlocksTogether = kIsSame<Launch, PopulationArguments> && !kHopper ? 16 / kRows.warps : 1;

extern "C" __global__ void __launch_bounds__(kRows.warps* kWarp, kBlocksTogether)
    fused_rows(const __grid_constant__ Launch launch) {
  __builtin_assume(threadIdx.x < kRows.warps * kWarp);
  const auto [arguments, sits_out] = assignment_of(launch);
  if (sits_out || is_spare_block(launch, arguments)) return;
  const math::Position origin = Batch::origin(arguments);  // It travels while the chain is set up.
  Chain chain(arguments);  // Apart, because an object that points into itself cannot live in registers.
  RowsPhase(arguments, chain, origin).run();
}

}  // namespace hl::fused
