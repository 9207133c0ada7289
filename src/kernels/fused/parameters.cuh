// One tile of a layer's parameters in a warp's registers: read from the model's fp32 buffers, updated, and
// written back both there and to the packed bf16 copy that the products read.
#pragma once

#include "kernels/fused/batch.cuh"

namespace hl::fused {

/// A layer's constants, for code that learns its layer from the block's number.
struct LayerView {
  int layer;
  int inputs, outputs;
  int output_tiles, columns;
  i64 weight_offset, bias_offset;
  int packed_start, transposed_start;

  template <int kLayer>
  HL_DEVICE static LayerView of() {
    constexpr LayerView kView{kLayer,
                              kNetwork.widths[kLayer],
                              kNetwork.widths[kLayer + 1],
                              kNetwork.tiles(kLayer + 1),
                              kNetwork.columns(kLayer),
                              kNetwork.weight_offset[kLayer],
                              kNetwork.bias_offset[kLayer],
                              kNetwork.packed_start(kLayer),
                              kNetwork.transposed_start(kLayer)};
    return kView;
  }
};

/// A tile of the packed matrix. Column 0 is the bias: there every element of a row stands for the same
/// number.
class ParameterTile {
 public:
  HL_DEVICE ParameterTile(const LayerView& layer, int row, int column)
      : layer_(layer), row_(row), column_(column) {}

  /// The tile with this number, counted through all the packed matrices.
  HL_DEVICE static ParameterTile at(int number) {
    LayerView layer = LayerView::of<0>();
    static_for<1, kLayers>([&]<int kLayer>(Index<kLayer>) {
      if (number >= LayerView::of<kLayer>().packed_start) layer = LayerView::of<kLayer>();
    });
    number -= layer.packed_start;
    return {layer, number / layer.columns, number % layer.columns};
  }

  [[nodiscard]] HL_DEVICE bool exists() const {
    return row_ < layer_.output_tiles && column_ < layer_.columns && (column_ > 0 || layer_.bias_offset >= 0);
  }

  /// From the flat weights or one slot of the optimizer. Padding reads as zero.
  [[nodiscard]] HL_DEVICE TileSums load(const float* flat) const {
    TileSums values{};
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      if (holds_pairs()) {
        if (!holds(i)) continue;
        const float2 pair = load_fresh(reinterpret_cast<const float2*>(flat + offset(i)));
        values[i] = pair.x;
        values[i + 1] = pair.y;
      } else {
        if (holds(i)) values[i] = load_fresh(flat + offset(i));
        if (holds(i + 1)) values[i + 1] = load_fresh(flat + offset(i + 1));
      }
    }
    return values;
  }

  HL_DEVICE void store(float* flat, const TileSums& values) const {
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      if (!holds(i) || (column_ == 0 && TileSums::column(i) != 0)) continue;
      if (holds_pairs()) {
        *reinterpret_cast<float2*>(flat + offset(i)) = {values[i], values[i + 1]};
      } else {
        flat[offset(i)] = values[i];
        if (column_ > 0 && holds(i + 1)) flat[offset(i + 1)] = values[i + 1];
      }
    }
  }

  /// A bias stays fp32: a lane's first two words hold those of its two rows.
  HL_DEVICE void pack(void* packed, TileSums weights, bool with_transpose) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) weights[i] = holds(i) ? weights[i] : 0.0F;
    const Tile tile =
        column_ == 0 ? Tile{{__float_as_uint(weights[0]), __float_as_uint(weights[2])}} : weights.rounded();
    Tile* tiles = static_cast<Tile*>(packed) + lane();
    tiles[i64{layer_.packed_start + row_ * layer_.columns + column_} * kWarp] = tile;
    if (!with_transpose || layer_.layer == 0 || column_ == 0) return;
    tiles[i64{layer_.transposed_start + (column_ - 1) * layer_.output_tiles + row_} * kWarp] =
        transposed(tile);
  }

 private:
  [[nodiscard]] HL_DEVICE int output(int i) const { return row_ * kTile + TileSums::row(i); }
  [[nodiscard]] HL_DEVICE int input(int i) const {
    return (column_ - 1) * kTile +
           (layer_.layer == 0 ? input_feature(TileSums::column(i)) : TileSums::column(i));
  }
  [[nodiscard]] HL_DEVICE bool holds(int i) const {
    return output(i) < layer_.outputs && input(i) < layer_.inputs;
  }
  /// Whether neighbouring elements can move as one aligned float2.
  [[nodiscard]] HL_DEVICE bool holds_pairs() const { return column_ > 0 && layer_.inputs % 2 == 0; }
  [[nodiscard]] HL_DEVICE i64 offset(int i) const {
    return column_ == 0 ? layer_.bias_offset + output(i)
                        : layer_.weight_offset + i64{output(i)} * layer_.inputs + input(i);
  }

  LayerView layer_;
  int row_;
  int column_;
};

/// The optimizer's step on one tile. Constructing it reads all it needs but the gradient, which a kernel does
/// before it waits for the one that makes the gradient.
class TileUpdate {
 public:
  /// With `owned` false, or for a tile that does not exist, it does nothing.
  HL_DEVICE TileUpdate(const Arguments& arguments, const Rule& rule, const Schedule& schedule,
                       const ParameterTile& tile, bool owned)
      : tile_(tile), active_(owned && tile.exists()) {
    if (!active_) return;
    weights_ = tile.load(arguments.weights);
    for (int s = 0; s < Rule::kSlots; ++s)
      slots_[s] = tile.load(arguments.slots + s * arguments.parameter_count);
    const math::Span& span = arguments.state->schedule;
    rates_ = math::rates_at(load_fresh(&arguments.state->origin.step) + arguments.step,
                            {load_fresh(&span.start), load_fresh(&span.steps)}, rule, schedule);
  }

  [[nodiscard]] HL_DEVICE bool active() const { return active_; }

  HL_DEVICE void apply(const Arguments& arguments, const Rule& rule, const TileSums& gradient,
                       bool with_transpose) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      float own[Rule::kSlots];
      for (int s = 0; s < Rule::kSlots; ++s) own[s] = slots_[s][i];
      rule.update(rates_, gradient[i], weights_[i], own);
      for (int s = 0; s < Rule::kSlots; ++s) slots_[s][i] = own[s];
    }
    tile_.pack(arguments.packed, weights_, with_transpose);
    tile_.store(arguments.weights, weights_);
    for (int s = 0; s < Rule::kSlots; ++s)
      tile_.store(arguments.slots + s * arguments.parameter_count, slots_[s]);
  }

 private:
  ParameterTile tile_;
  bool active_;
  math::Rates rates_{};
  TileSums weights_{};
  TileSums slots_[Rule::kSlots]{};
};

/// Opens every run of steps, and every prediction: packs the weights, which the user or another executor may
/// have changed, and notes the position that the run's steps count from. A warp takes a tile.
extern "C" __global__ void __launch_bounds__(kPackWarps* kWarp)
    fused_pack(const __grid_constant__ Arguments arguments) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const ParameterTile tile = ParameterTile::at(static_cast<int>(blockIdx.x) * kPackWarps + warp());
  if (tile.exists()) tile.pack(arguments.packed, tile.load(arguments.weights), /*with_transpose=*/true);
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    const math::Position& now = arguments.state->position;
    arguments.state->origin = {load_fresh(&now.step), load_fresh(&now.epoch), load_fresh(&now.batch)};
  }
}

}  // namespace hl::fused
