// The input stage's memory, as its own kernels and the pass see it.
#pragma once

#include "fused/common/batch.cuh"

namespace hl::fused {

class StageMemory {
 public:
  HL_DEVICE explicit StageMemory(const Arguments& arguments)
      : base_(static_cast<char*>(arguments.stage)),
        sums_(arguments.sums),
        rows_(arguments.batching.most_rows()) {}

  /// Each holds the sums of two neighbouring elements: the first, plus the second times 2^32.
  [[nodiscard]] HL_DEVICE math::u64* sums() const { return sums_; }
  [[nodiscard]] HL_DEVICE float* units() const { return at<float>(0); }
  [[nodiscard]] HL_DEVICE int chunks() const { return StagePlan::chunks(rows_); }
  [[nodiscard]] HL_DEVICE float* magnitudes(int feature) const {
    return at<float>(plan().magnitudes_at()) + feature * chunks();
  }
  [[nodiscard]] HL_DEVICE i64 stride() const { return StagePlan::stride(rows_); }
  [[nodiscard]] HL_DEVICE float* keys(int key) const {
    return at<float>(plan().keys_at(rows_)) + key * stride();
  }
  [[nodiscard]] HL_DEVICE math::Bf16* feature(int number) const {
    return at<math::Bf16>(plan().features_at(rows_)) + number * stride();
  }

  // A whole warp calls these, on a strip of [16 features, 8 rows]. The batch has `rows`.

  [[nodiscard]] HL_DEVICE Strip load(int tile, i64 first_row, i64 rows) const {
    Strip strip{};
    for_pairs(tile, first_row, rows, [&](int half, const u32* pair) { strip.at[half] = load_fresh(pair); });
    return strip;
  }
  HL_DEVICE void store(int tile, i64 first_row, i64 rows, Strip strip) const {
    for_pairs(tile, first_row, rows, [&](int half, u32* pair) { *pair = strip.at[half]; });
  }

 private:
  HL_DEVICE static constexpr StagePlan plan() {
    constexpr StagePlan kOwn = kNetwork.stage;
    return kOwn;
  }
  template <class T>
  [[nodiscard]] HL_DEVICE T* at(i64 bytes) const {
    return reinterpret_cast<T*>(base_ + bytes);
  }
  template <class Body>
  HL_DEVICE void for_pairs(int tile, i64 first_row, i64 rows, Body body) const {
    const i64 row = first_row + lane_column();
    for (int half = 0; half < 2; ++half) {
      const int own = tile * kTile + feature_at(lane_row() + 8 * half);
      if (row < rows && (kInputs % kTile == 0 || own < kInputs))
        body(half, reinterpret_cast<u32*>(feature(own) + row));
    }
  }

  char* base_;
  math::u64* sums_;
  i64 rows_;
};

}  // namespace hl::fused
