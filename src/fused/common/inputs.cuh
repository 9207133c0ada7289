// Level 0: reading the batch's inputs from the data set, or from the input stage.
#pragma once

#include "fused/stage/memory.cuh"

namespace hl::fused {

/// Eight rows of the batch, from `first` on, of which a lane reads one.
struct InputRows {
  i64 source;     ///< That one in the data set, or -1 past the end of the batch.
  i64 first = 0;  ///< Only staged inputs need these two.
  i64 in_batch = 0;
};

/// A lane's four elements of one row and input tile. They stay as they were loaded until they are used:
/// even unpacking them would wait for each load in turn.
class PlainInputs {
 public:
  /// Zeros past the end of the row, and for row -1.
  HL_DEVICE void load(const Arguments& arguments, InputRows rows, int tile) {
    const i64 row = rows.source;
    const Matrix& inputs = arguments.inputs;
    const Input* data = static_cast<const Input*>(inputs.data) + row * inputs.row_stride;
    const int first = tile * kTile + feature_at(lane_column());
    words_ = {};
    if constexpr (kAlignedInputs) {
      if (row >= 0 && (kInputs % kTile == 0 || first < kInputs))
        words_ = *reinterpret_cast<const Words*>(data + first);
    } else {
      for (int i = 0; i < 4; ++i) {
        if (row >= 0 && first + i < kInputs) words_.at[i] = bits_of(data[(first + i) * inputs.column_stride]);
      }
    }
  }

  [[nodiscard]] HL_DEVICE float value(const Arguments& arguments, int i) const {
    constexpr int kPerWord = 4 / kWords;
    Input element;
    from_bits(element, words_.at[i / kPerWord] >> (32 / kPerWord * (i % kPerWord)));
    return math::scaled_input(static_cast<float>(math::widen(element)), arguments.input_scale);
  }

 private:
  static constexpr int kWords = kAlignedInputs ? sizeof(Input) : 4;
  struct alignas(4 * kWords) Words {
    u32 at[kWords];
  };

  HL_DEVICE static u32 bits_of(float x) { return __float_as_uint(x); }
  HL_DEVICE static u32 bits_of(math::Bf16 x) { return x.bits; }
  HL_DEVICE static u32 bits_of(i32 x) { return x; }
  HL_DEVICE static void from_bits(float& to, u32 bits) { to = __uint_as_float(bits); }
  HL_DEVICE static void from_bits(math::Bf16& to, u32 bits) { to.bits = static_cast<math::u16>(bits); }
  template <class Integer>
  HL_DEVICE static void from_bits(Integer& to, u32 bits) {
    to = static_cast<Integer>(bits);
  }

  Words words_;
};

/// The same for Fourier features, which are computed from the row in fp32.
class FourierInputs {
 public:
  HL_DEVICE void load(const Arguments& /*arguments*/, InputRows rows, int tile) {
    row_ = rows.source;
    first_ = tile * kTile + feature_at(lane_column());
  }

  [[nodiscard]] HL_DEVICE float value(const Arguments& arguments, int i) const {
    if (row_ < 0) return 0.0F;
    constexpr i64 kOffset = kNetwork.fourier_offset;
    constexpr int kCount = kNetwork.fourier_inputs;
    const Input* row = static_cast<const Input*>(arguments.inputs.data) + row_ * arguments.inputs.row_stride;
    const math::Fourier fourier{arguments.weights + kOffset, kInputs / 2, kCount};
    return fourier.feature(math::smaller(first_ + i, kInputs - 1), [&](i32 input) {
      return math::scaled_input(static_cast<float>(math::widen(row[input * arguments.inputs.column_stride])),
                                arguments.input_scale);
    });
  }

 private:
  i64 row_;
  int first_;
};

/// The same for features that are expanded from the cells of a table.
class ExpandedInputs {
 public:
  HL_DEVICE void load(const Arguments& arguments, InputRows rows, int tile) {
    const Matrix& inputs = arguments.inputs;
    const float* row =
        static_cast<const float*>(inputs.data) + math::larger<i64>(rows.source, 0) * inputs.row_stride;
    first_ = tile * kTile + feature_at(lane_column());
    exists_ = rows.source >= 0;
    for (int i = 0; i < 4; ++i) cells_[i] = __ldg(row + __ldg(&feature(arguments, i)->column));
  }

  [[nodiscard]] HL_DEVICE float value(const Arguments& arguments, int i) const {
    const auto* const halves = reinterpret_cast<const uint4*>(feature(arguments, i));
    const Halves loaded{__ldg(halves), __ldg(halves + 1)};
    const float own = math::bit_cast<math::ExpandedFeature>(loaded).of(cells_[i], arguments.expansion.table);
    return exists_ && (kInputs % kTile == 0 || first_ + i < kInputs) ? own * arguments.input_scale : 0.0F;
  }

 private:
  struct Halves {
    uint4 first, second;
  };

  [[nodiscard]] HL_DEVICE const math::ExpandedFeature* feature(const Arguments& arguments, int i) const {
    return arguments.expansion.features +
           (kInputs % kTile == 0 ? first_ + i : math::smaller(first_ + i, kInputs - 1));
  }

  float cells_[4];
  int first_;
  bool exists_;
};

/// The same for features that the stage has made. Whole warps call it, once the stage's kernels have ended.
class StagedInputs {
 public:
  HL_DEVICE void load(const Arguments& arguments, InputRows rows, int tile) {
    strip_ = StageMemory(arguments).load(tile, rows.first, rows.in_batch);
    exists_ = rows.source >= 0;
  }

  [[nodiscard]] HL_DEVICE float value(const Arguments& /*arguments*/, int i) const {
    return exists_ ? StripSums::widened(strip_).at[i] : 0.0F;
  }
  /// From [features, rows], as they were loaded. It comes before `value`.
  HL_DEVICE void turn() { strip_ = transposed(strip_); }

 private:
  Strip strip_;
  bool exists_;
};

using RawInputs = decltype(type_at<(kIsStaged                     ? 2
                                    : kNetwork.fourier_inputs > 0 ? 1
                                    : kExpandsInputs              ? 3
                                                                  : 0)>(
    TypeList<PlainInputs, FourierInputs, StagedInputs, ExpandedInputs>{}));

/// The four elements, rounded after `treat(value, i)`.
template <class Raw, class Treat>
HL_DEVICE Strip rounded_quad(const Arguments& arguments, Raw raw, Treat treat) {
  if constexpr (kIsStaged) raw.turn();
  const auto value = [&](int i) { return treat(raw.value(arguments, i), i); };
  return {{round_pair(value(0), value(1)), round_pair(value(2), value(3))}};
}

}  // namespace hl::fused
