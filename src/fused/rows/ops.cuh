// The operations on a level in the rows phase, forward and backward.
//
// A `source(body)` calls `body(tile, strip, values)` on each of this warp's strips: as a product makes them,
// at first. Pointwise operations act on the way through. A row function ends the pass, has the warps combine
// their tallies, and becomes the source of the next. Each lane meets the same elements every time, so what it
// keeps in shared memory needs no barrier.
#pragma once

#include "fused/rows/chain.cuh"
#include "fused/stage/memory.cuh"

namespace hl::fused {

// What element i of a strip stands for.
template <int kLevel>
HL_DEVICE int feature_of(int tile, int i) {
  return tile * kTile + (kLevel == kLayers ? StripSums::row(i) : feature_at(StripSums::row(i)));
}
HL_DEVICE int row_of(int strip, int i) { return strip * kStripRows + StripSums::column(i); }
template <int kLevel>
HL_DEVICE bool is_feature(int tile, int i) {
  constexpr int kWidth = kNetwork.widths[kLevel];
  return kWidth % kTile == 0 || feature_of<kLevel>(tile, i) < kWidth;
}

/// Calls `body(tile, strip)` on this warp's strips of a level.
template <int kLevel, class Body>
HL_DEVICE void for_own_strips(Body body) {
#pragma unroll 1
  for (int tile = TileMap<kLevel>::first(); tile < TileMap<kLevel>::kTiles;
       tile += TileMap<kLevel>::kStride) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) body(tile, strip);
  }
}

/// Something for each of the rows that a lane has elements of.
template <class T>
struct PerRow {
  T at[kStrips][2];

  HL_DEVICE T& operator()(int strip, int i) { return at[strip][i % 2]; }
  HL_DEVICE static PerRow none() {
    PerRow result;
    for (auto& strip : result.at) strip[0] = strip[1] = T::none();
    return result;
  }
};

class Ops {
 public:
  /// `first_row` is this cluster's among the batch's `rows`, and `step` counts over the trainer's life.
  HL_DEVICE Ops(const Arguments& arguments, const Chain& chain, i64 first_row, i64 rows, i64 step)
      : arguments_(arguments), chain_(chain), first_row_(first_row), rows_(rows), step_(step) {}

  /// Sends for the norms' vectors. Call it once the weights are final.
  HL_DEVICE void request_vectors() const {
    if (kNetwork.vectors == 0 || warp() != 0) return;
    static_for<kLayers, kNetwork.matrices()>([&]<int kMatrix>(Index<kMatrix>) {
      constexpr i64 kOffset = kNetwork.bias_offset[kMatrix];
      constexpr int kBytes = kRows.vector_bytes(kMatrix);
      start_copies(vector<kMatrix>(), arguments_.weights + kOffset, kBytes);
    });
    close_copy_group();
  }

  /// A Dropout, as a function of a value, its row in the cluster and its feature.
  template <int kOp>
  [[nodiscard]] HL_DEVICE auto dropout() const {
    const SeededDropout own = function_of<kOp>(arguments_);
    return
        [own, noise = math::StepNoise(own.seed, step_), first = first_row_](float x, int row, int feature) {
          return kRows.trains ? own.dropout.apply(x, own.dropout.keeps(noise, first + row, feature)) : x;
        };
  }

  /// Takes the source through the level's operations from kFirst on, and into `sink`.
  template <int kLevel, int kFirst = kNetwork.first_op(kLevel), class Source, class Sink>
  HL_DEVICE void forward(Source source, Sink sink) {
    constexpr int kEnd = kNetwork.first_op(kLevel + 1);
    constexpr int kStop = row_function_in(kFirst, kEnd, 1);
    const auto pointwise = [&](auto then) {
      source([&](int tile, int strip, StripSums values) {
        static_for<kFirst, kStop>([&]<int kOp>(Index<kOp>) { apply<kOp>(tile, strip, values); });
        then(tile, strip, values);
      });
    };
    if constexpr (kStop == kEnd) {
      pointwise(sink);
    } else {
      const auto function = function_of<kStop>(arguments_);
      using Tally = decltype(function.tally(0.0F));
      auto tallies = PerRow<Tally>::none();
      pointwise([&](int tile, int strip, const StripSums& values) {
        for (int i = 0; i < 4; ++i) {
          if (is_feature<kLevel>(tile, i))
            tallies(strip, i) = Tally::combine(tallies(strip, i), function.tally(values.at[i]));
        }
        stash()(tile, strip) = values;
      });
      wait_for_copies<0>();
      __syncwarp();
      combine<kLevel>(tallies);
      for (int i = 0; i < 2 * kStrips; ++i)
        stats_[kStop](i / 2, i) = function.stats(tallies(i / 2, i), width_of<kLevel>());
      forward<kLevel, kStop + 1>(
          [&](auto body) {
            for_own_strips<kLevel>(
                [&](int tile, int strip) { body(tile, strip, finish<kStop>(tile, strip)); });
          },
          sink);
    }
  }

  /// Takes a source of deltas back through the level's operations before kEnd, and passes the result on.
  template <int kLevel, int kEnd = kNetwork.first_op(kLevel + 1), class Source>
  HL_DEVICE void backward(Source source) {
    constexpr int kBefore = kNetwork.first_op(kLevel) - 1;
    constexpr int kStop = row_function_in(kEnd - 1, kBefore, -1);
    const auto pointwise = [&](auto then) {
      source([&](int tile, int strip, StripSums delta) {
        static_for<kStop + 1, kEnd>(
            [&]<int kCount>(Index<kCount>) { undo<kEnd + kStop - kCount>(tile, strip, delta); });
        then(tile, strip, delta);
      });
    };
    if constexpr (kLevel == 0) {
      // This overwrites the inputs. A cluster has a split level, so by now all its blocks have read them.
      pointwise([&](int tile, int strip, const StripSums& delta) {
        if (TileMap<0>::owns(tile))
          StageMemory(arguments_).store(tile, first_row_ + strip * kStripRows, rows_, delta.rounded());
      });
    } else if constexpr (kStop == kBefore) {
      pointwise([&](int tile, int strip, const StripSums& delta) {
        chain_.pass_on<2 * kLayers - 1 - kLevel>(tile, strip, delta.rounded());
        save_delta<kLevel - 1>(tile, strip, delta);
      });
    } else {
      auto sums = PerRow<math::RowSums>::none();
      pointwise(
          [&](int tile, int strip, const StripSums& delta) { tally_delta<kStop>(tile, strip, delta, sums); });
      combine<kLevel>(sums);
      const auto function = function_of<kStop>(arguments_);
      backward<kLevel, kStop>([&](auto body) {
        for_own_strips<kLevel>([&](int tile, int strip) {
          const StripSums values = StripSums::widened(kept<kStop>(tile, strip));
          StripSums delta = stash()(tile, strip);
          for (int i = 0; i < 4; ++i) {
            const float slope = function.derivative(stats_[kStop](strip, i), sums(strip, i),
                                                    width_of<kLevel>(), values.at[i], delta.at[i]);
            delta.at[i] = is_feature<kLevel>(tile, i) ? slope : 0.0F;
          }
          body(tile, strip, delta);
        });
      });
    }
  }

  /// Turns each lane's part of its rows' tallies into the whole. The level must not be split.
  template <int kLevel, class Tally>
  HL_DEVICE void combine(PerRow<Tally>& tallies) {
    constexpr int kWarpsUsed = math::smaller(TileMap<kLevel>::kTiles, kRows.warps);
    // Two tables take turns, so that one barrier guards both the writing and the last reading.
    auto* of_warp = reinterpret_cast<Tally(*)[kStrips * kStripRows]>(shared_memory() + RowsPlan::kTalliesAt) +
                    turn_ * kRows.warps;
    if (warp() < kWarpsUsed) {
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        tallies(i / 2, i) = tally_across_lanes<4, kWarp>(tallies(i / 2, i));
        if (kWarpsUsed > 1 && lane_row() == 0) of_warp[warp()][row_of(i / 2, i % 2)] = tallies(i / 2, i);
      }
    }
    if constexpr (kWarpsUsed > 1) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        const auto part = [&](int own) {
          return own < kWarpsUsed ? of_warp[own][row_of(i / 2, i % 2)] : Tally::none();
        };
        Tally own = part(lane_row());
        if constexpr (kWarpsUsed > 8) own = Tally::combine(own, part(lane_row() + 8));
        tallies(i / 2, i) = tally_across_lanes<4, kWarp>(own);
      }
      turn_ = 1 - turn_;
    }
  }

 private:
  /// The first row function met on the way from `op` to `end`, or else `end`.
  __device__ static constexpr int row_function_in(int op, int end, int direction) {
    constexpr Network kOwn = kNetwork;
    while (op != end && kOwn.ops[op].kind != Op::RowFunction) op += direction;
    return op;
  }
  template <int kLevel>
  HL_DEVICE static float width_of() {
    constexpr int kWidth = kNetwork.widths[kLevel];
    return kWidth;
  }

  HL_DEVICE static LaneArray<StripSums> stash() {
    constexpr int kAt = kRows.stash_at();
    return LaneArray<StripSums>(shared_memory() + kAt);
  }
  template <int kOp>
  HL_DEVICE static Strip& kept(int tile, int strip) {
    constexpr int kAt = kRows.kept_at(kOp);
    return LaneArray<Strip>(shared_memory() + kAt)(TileMap<kNetwork.ops[kOp].level>::local(tile), strip);
  }
  template <int kMatrix>
  HL_DEVICE static float* vector() {
    constexpr int kAt = kRows.vector_at(kMatrix);
    return reinterpret_cast<float*>(shared_memory() + kAt);
  }

  template <int kMatrix>
  HL_DEVICE void save_delta(int tile, int strip, const StripSums& delta) const {
    constexpr int kSaved = kNetwork.saved_delta(kMatrix);
    if (TileMap<kNetwork.level_of(kMatrix)>::owns(tile)) chain_.save(kSaved + tile, strip, delta.rounded());
  }

  template <int kOp>
  HL_DEVICE void apply(int tile, int strip, StripSums& values) const {
    constexpr Op kOwn = kNetwork.ops[kOp];
    if constexpr (kOwn.kind == Op::Activation) {
      const auto activation = function_of<kOp>(arguments_);
      StripSums slopes;
      for (int i = 0; i < 4; ++i) {
        const float value = activation.value(values.at[i]);
        slopes.at[i] = activation.derivative(values.at[i], value);
        values.at[i] = value;
      }
      if constexpr (kRows.trains) kept<kOp>(tile, strip) = slopes.rounded();
    } else if constexpr (kOwn.kind == Op::Dropout) {
      const auto drop = dropout<kOp>();
      for (int i = 0; i < 4; ++i)
        values.at[i] = drop(values.at[i], row_of(strip, i), feature_of<kOwn.level>(tile, i));
    } else if constexpr (kOwn.kind == Op::Fork) {
      kept<kOp>(tile, strip) = values.rounded();
    } else {
      values.add(StripSums::widened(kept<kOwn.other>(tile, strip)));
    }
  }

  template <int kOp>
  HL_DEVICE void undo(int tile, int strip, StripSums& delta) const {
    constexpr Op kOwn = kNetwork.ops[kOp];
    if constexpr (kOwn.kind == Op::Activation) {
      const StripSums slopes = StripSums::widened(kept<kOp>(tile, strip));
      for (int i = 0; i < 4; ++i) delta.at[i] *= slopes.at[i];
    } else if constexpr (kOwn.kind == Op::Dropout) {
      apply<kOp>(tile, strip, delta);
    } else if constexpr (kOwn.kind == Op::Join) {
      kept<kOwn.other>(tile, strip) = delta.rounded();
    } else {
      delta.add(StripSums::widened(kept<kOp>(tile, strip)));
    }
  }

  /// A row function's result, once its rows' stats are known.
  template <int kOp>
  HL_DEVICE StripSums finish(int tile, int strip) {
    constexpr Op kOwn = kNetwork.ops[kOp];
    const auto function = function_of<kOp>(arguments_);
    StripSums values = stash()(tile, strip);
    for (int i = 0; i < 4; ++i)
      values.at[i] =
          is_feature<kOwn.level>(tile, i) ? function.value(stats_[kOp](strip, i), values.at[i]) : 0.0F;
    if constexpr (kRows.trains) kept<kOp>(tile, strip) = values.rounded();
    for (int i = 0; i < 4; ++i) {
      if constexpr (kOwn.needs >= 1) values.at[i] *= vector<kOwn.other>()[feature_of<kOwn.level>(tile, i)];
      if constexpr (kOwn.needs == 2)
        values.at[i] += vector<kOwn.other + 1>()[feature_of<kOwn.level>(tile, i)];
    }
    return values;
  }

  /// The first half of the way back through a row function.
  template <int kOp>
  HL_DEVICE void tally_delta(int tile, int strip, StripSums delta, PerRow<math::RowSums>& sums) const {
    constexpr Op kOwn = kNetwork.ops[kOp];
    const StripSums values = StripSums::widened(kept<kOp>(tile, strip));
    if constexpr (kOwn.needs == 2) save_delta<kOwn.other + 1>(tile, strip, delta);
    if constexpr (kOwn.needs >= 1) {
      StripSums products;
      for (int i = 0; i < 4; ++i) {
        products.at[i] = delta.at[i] * values.at[i];
        delta.at[i] *= vector<kOwn.other>()[feature_of<kOwn.level>(tile, i)];
      }
      save_delta<kOwn.other>(tile, strip, products);
    }
    for (int i = 0; i < 4; ++i)
      sums(strip, i) =
          math::RowSums::combine(sums(strip, i), math::RowSums::of_gradient(delta.at[i], values.at[i]));
    stash()(tile, strip) = delta;
  }

  const Arguments& arguments_;
  const Chain& chain_;
  i64 first_row_;
  i64 rows_;
  i64 step_;
  int turn_ = 0;
  PerRow<math::RowStats> stats_[kNetwork.op_count + 1];
};

}  // namespace hl::fused
