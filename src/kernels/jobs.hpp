// The boundary between the library and its two back ends. A job is one operation on raw memory, already
// checked and not empty. Each has a `cpu::run` and a `cuda::run`.
#pragma once

#include "hotloop/device.hpp"
#include "hotloop/dtype.hpp"
#include "kernels/catalog.hpp"
#include "kernels/rows/update.hpp"
#include "math/expansion.hpp"

namespace hl {

using math::i64;

/// An output and up to two inputs, walked together. Axes are innermost first, and merged where possible.
struct Walk {
  static constexpr int kMaxRank = 6;
  struct Operand {
    void* data;  ///< Null for an input that is `constant` everywhere.
    double constant;
    i64 strides[kMaxRank];
  };
  int rank;
  i64 count;
  i64 extents[kMaxRank];
  Operand output;
  Operand inputs[2];
};

struct CopyJob {
  Walk walk;
  DType from;
  DType to;
};

struct ArithmeticJob {
  Walk walk;
  AnyArithmetic operation;
  DType dtype;
};

struct ActivateJob {
  Walk walk;
  AnyActivation activation;
  DType dtype;
};

/// Packed [rows, width] matrices. The two gradients may be the same memory.
struct ActivationBackwardJob {
  AnyActivation activation;
  DType dtype;
  i64 rows, width;
  const void* input;
  const void* output;
  const void* output_gradient;
  void* input_gradient;
  float* column_sums;  ///< Of the input gradient; may be null.
};

enum class Reduction : std::uint8_t { Sum, Mean, Max, ArgMax };

/// Reduces packed [outer, length, inner] to [outer, inner].
struct ReduceJob {
  Reduction reduction;
  DType from;
  DType to;
  i64 outer, length, inner;
  const void* input;
  void* output;
};

struct SoftmaxJob {
  DType dtype;
  i64 rows, width;
  const void* input;
  void* output;
};

/// A row's loss is NaN if its label is out of range.
struct LossJob {
  PlainLoss loss;
  DType gradient_type;
  i64 rows, width;
  const float* outputs;
  const void* targets;  ///< i32 [rows] or float [rows, width].
  float* row_losses;
  void* gradient;  ///< Of the mean loss; may be null.
};

/// A last Linear of few outputs, the loss, and the backward pass to the activation before, in bf16. GPU only.
struct Head {
  static constexpr int kMostOutputs = 16;
  static constexpr int kWidest = 256;
  static constexpr int kWidthStep = 8;
  static bool serves(i64 inputs, i64 count) {
    return count <= kMostOutputs && inputs <= kWidest && inputs % kWidthStep == 0;
  }

  i64 rows;
  int width, outputs;
  const math::Bf16* hidden;
  const math::Bf16* weights;
  const float* bias;  ///< May be null.
  const void* targets;
  float* row_losses;
  math::Bf16* output_delta;
  math::Bf16* hidden_delta;  ///< Of the activation's input.
};

struct HeadJob {
  PlainLoss loss;
  PlainActivation activation;
  Head head;
};

/// c[m, n] = a[m, k] * b[k, n], plus a bias a column, then a ReLU. All are row-major, or its transpose.
struct MatmulJob {
  struct Matrix {
    const void* data;
    i64 leading;
    bool transposed;
  };
  DType from;
  DType to;  ///< Also the type of the bias.
  bool allow_tf32;
  bool relu;
  i64 m, n, k;
  Matrix a, b;
  const void* bias;  ///< May be null.
  void* c;
};

struct RandomJob {
  AnyDistribution distribution;
  math::u64 seed;
  i64 count;
  float* output;
};

/// Copies the rows of the batch at the state's position: inputs, targets, weights. After a fault the position
/// stands still and may hold fewer rows than asked for; only those are copied.
struct GatherJob {
  struct Part {
    const void* source;
    void* batch;  ///< Packed: fp32, bf16 or int32.
    DType from;
    DType to;
    float scale;  ///< Applied to floats.
    i64 width, row_stride, column_stride;
    math::Expansion expansion{};  ///< With one, `width` counts its features.
  };
  math::Batching batching;
  const math::StepState* state;  ///< May be null for a lone batch.
  i64 rows;
  bool beside_update;  ///< The previous kernel is an UpdateJob, which this one need not wait for.
  int part_count;
  Part parts[3];
};

/// What a RecordJob adds up, and what it then counts unless the sum shows a fault.
struct Record {
  enum Kind : std::uint8_t {
    Pass,    ///< The rows' losses.
    Step,    ///< The same, and goes on to count the update and work out its rates.
    Update,  ///< Pieces of the gradient's squared length.
  };
  Kind kind;
  math::Batching batching;
  math::StepState* state;
  int groups;
  // For a pass.
  const math::i32* labels = nullptr;  ///< Null unless the loss takes them.
  i64 classes = 0;
  // For an update.
  float clip_norm = 0.0F;
  bool collected =
      false;  ///< The gradient is multiplied by `scale`, and not by the latest pass's correction.
  float scale = 1.0F;
};

/// The gradient of the flat parameters, of which each block of a kernel has made a part.
struct PartialGradients {
  const float* parts = nullptr;  ///< [part_count][count]
  i64 part_count = 0;
  i64 count = 0;
  float* sums = nullptr;
};

struct RecordJob {
  AnyRule rule;
  AnySchedule schedule;
  Record record;
  i64 count;
  const float* terms;          ///< 16-byte aligned.
  const float* row_weights;    ///< Null if all are 1.
  PartialGradients gradients;  ///< A GPU adds these up in the same launch.
};

/// Treats each parameter as its block says, unless the state has a fault.
struct UpdateJob {
  AnyRule rule;
  rows::FlatParameters flat;
};

namespace cpu {
void run(const CopyJob& job);
void run(const ArithmeticJob& job);
void run(const ActivateJob& job);
void run(const ActivationBackwardJob& job);
void run(const ReduceJob& job);
void run(const SoftmaxJob& job);
void run(const LossJob& job);
void run(const MatmulJob& job);
void run(const RandomJob& job);
void run(const GatherJob& job);
void run(const RecordJob& job);
void run(const UpdateJob& job);
}  // namespace cpu

namespace cuda {
void run(const CopyJob& job, const Stream& stream);
void run(const ArithmeticJob& job, const Stream& stream);
void run(const ActivateJob& job, const Stream& stream);
void run(const ActivationBackwardJob& job, const Stream& stream);
void run(const ReduceJob& job, const Stream& stream);
void run(const SoftmaxJob& job, const Stream& stream);
void run(const LossJob& job, const Stream& stream);
void run(const HeadJob& job, const Stream& stream);
void run(const MatmulJob& job, const Stream& stream);
void run(const RandomJob& job, const Stream& stream);
void run(const GatherJob& job, const Stream& stream);
void run(const RecordJob& job, const Stream& stream);
void run(const UpdateJob& job, const Stream& stream);
/// False, with nothing queued, for a product that is better left to cuBLAS.
[[nodiscard]] bool run_if_small(const MatmulJob& job, const Stream& stream);
/// Loads cuBLASLt and makes its handle, which may not happen while a graph is recorded.
void start_cublas(Device device);
}  // namespace cuda

}  // namespace hl
