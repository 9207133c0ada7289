// One kernel for copies, conversions, arithmetic and activations. A thread finds where each of its packs lies
// in every operand, loads them all, then applies the function.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"

namespace hl::cuda {
namespace {

/// Offsets in the output and the inputs.
struct Offsets {
  i64 output;
  i64 inputs[2];
};

__device__ __forceinline__ Offsets locate(const Walk& walk, i64 rest) {
  Offsets offsets{};
#pragma unroll 1
  for (int axis = 0; axis < walk.rank; ++axis) {
    const i64 extent = walk.extents[axis];
    const i64 outer = axis + 1 < walk.rank ? rest / extent : 0;
    const i64 index = rest - outer * extent;
    offsets.output += index * walk.output.strides[axis];
    offsets.inputs[0] += index * walk.inputs[0].strides[axis];
    offsets.inputs[1] += index * walk.inputs[1].strides[axis];
    rest = outer;
  }
  return offsets;
}

/// Vectors and matrices take short cuts, since a 64-bit division costs more than moving a pack.
__device__ __forceinline__ Offsets offsets_of(const Walk& walk, i64 element) {
  if (walk.rank == 1) {
    return {element * walk.output.strides[0],
            {element * walk.inputs[0].strides[0], element * walk.inputs[1].strides[0]}};
  }
  if (walk.rank == 2 && walk.count <= 0x7FFFFFFF) {
    const math::u32 row = static_cast<math::u32>(element) / static_cast<math::u32>(walk.extents[0]);
    const math::u32 column = static_cast<math::u32>(element) - row * static_cast<math::u32>(walk.extents[0]);
    const auto offset = [&](const Walk::Operand& operand) {
      return row * operand.strides[1] + column * operand.strides[0];
    };
    return {offset(walk.output), {offset(walk.inputs[0]), offset(walk.inputs[1])}};
  }
  return locate(walk, element);
}

template <class Out, class In, int kInputs, int kPack, class Function>
__global__ void __launch_bounds__(kThreads) map_kernel(const __grid_constant__ Walk walk, Function function) {
  begin_kernel();
  const i64 first = (i64{blockIdx.x} * kThreads * kInFlight + threadIdx.x) * kPack;
  Pack<In, kPack> loaded[kInFlight][kInputs];
  In broadcast[kInFlight][kInputs];
  i64 output_offset[kInFlight];
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
    if (first + i64{i} * kThreads * kPack >= walk.count) break;
    const Offsets offsets = offsets_of(walk, first + i64{i} * kThreads * kPack);
    output_offset[i] = offsets.output;
#pragma unroll
    for (int input = 0; input < kInputs; ++input) {
      const In* data = static_cast<const In*>(walk.inputs[input].data);
      if (data == nullptr) continue;
      if (walk.inputs[input].strides[0] == 0) {
        broadcast[i][input] = data[offsets.inputs[input]];
      } else {
        loaded[i][input] = load_pack<kPack>(data + offsets.inputs[input]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
    if (first + i64{i} * kThreads * kPack >= walk.count) break;
    math::Wide<In> values[kInputs][kPack];
#pragma unroll
    for (int input = 0; input < kInputs; ++input) {
      const Walk::Operand& operand = walk.inputs[input];
      if (operand.data != nullptr && operand.strides[0] != 0) {
        for (int j = 0; j < kPack; ++j) values[input][j] = math::widen(loaded[i][input].at[j]);
      } else {
        const auto same = operand.data == nullptr ? static_cast<math::Wide<In>>(operand.constant)
                                                  : math::widen(broadcast[i][input]);
        for (int j = 0; j < kPack; ++j) values[input][j] = same;
      }
    }
    Pack<Out, kPack> result;
    for (int j = 0; j < kPack; ++j) {
      if constexpr (kInputs == 1) {
        math::assign(result.at[j], function(values[0][j]));
      } else {
        math::assign(result.at[j], function(values[0][j], values[1][j]));
      }
    }
    store_pack(static_cast<Out*>(walk.output.data) + output_offset[i], result);
  }
}

/// Whether every pack of the operand is either one element broadcast, or aligned neighbours.
template <class T>
bool suits_packs(const Walk& walk, const Walk::Operand& operand, int pack) {
  if (operand.data == nullptr || operand.strides[0] == 0) return true;
  bool aligned = operand.strides[0] == 1 && is_aligned(operand.data, sizeof(T) * pack);
  for (int axis = 1; axis < walk.rank; ++axis) aligned = aligned && operand.strides[axis] % pack == 0;
  return aligned;
}

/// Elements [begin, end) of the walk's innermost axis.
template <class Out, class In>
Walk narrowed(Walk walk, i64 begin, i64 end) {
  walk.count = walk.count / walk.extents[0] * (end - begin);
  walk.extents[0] = end - begin;
  walk.output.data = static_cast<Out*>(walk.output.data) + begin * walk.output.strides[0];
  for (Walk::Operand& input : walk.inputs) {
    if (input.data != nullptr) input.data = static_cast<In*>(input.data) + begin * input.strides[0];
  }
  return walk;
}

struct Map {
  const Stream& stream;

  template <class Out, class In, int kInputs, int kPack, class Function>
  void launch_with(const Walk& walk, Function function) const {
    if (walk.count == 0) return;
    launch(map_kernel<Out, In, kInputs, kPack, Function>,
           math::ceil_div<i64>(walk.count, i64{kThreads} * kInFlight * kPack), stream, walk, function);
  }

  template <class Out, class In, int kInputs, class Function>
  void run(const Walk& walk, Function function) const {
    constexpr int kPack = kFullPack<Out, In>;
    constexpr i64 kWorthTwoLaunches = i64{1} << 18U;
    const i64 width = walk.extents[0];
    const bool packs = walk.output.strides[0] == 1 && suits_packs<Out>(walk, walk.output, kPack) &&
                       suits_packs<In>(walk, walk.inputs[0], kPack) &&
                       suits_packs<In>(walk, walk.inputs[1], kPack) &&
                       (width % kPack == 0 || walk.count >= kWorthTwoLaunches);
    const i64 packed = packs ? width / kPack * kPack : 0;
    launch_with<Out, In, kInputs, kPack>(narrowed<Out, In>(walk, 0, packed), function);
    launch_with<Out, In, kInputs, 1>(narrowed<Out, In>(walk, packed, width), function);
  }
};

}  // namespace

void run(const CopyJob& job, const Stream& stream) { run_map(job, Map{stream}); }
void run(const ArithmeticJob& job, const Stream& stream) { run_map(job, Map{stream}); }
void run(const ActivateJob& job, const Stream& stream) { run_map(job, Map{stream}); }

}  // namespace hl::cuda
