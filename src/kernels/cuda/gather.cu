// Assembles a batch. A group of threads works out which row of the data set is its own, then copies and
// converts it. The first blocks take the inputs and the rest the targets and the weights, so all share one
// launch.
#include "kernels/cuda/row_group.cuh"

namespace hl::cuda {
namespace {

struct PartPlan {
  RowGroups groups;
  bool packed;
};

struct GatherPlan {
  PartPlan parts[3];
};

template <class Out, class In, int kPack>
__device__ __forceinline__ void copy_row(const GatherJob::Part& part, const RowGroups& groups, i64 source_row,
                                         i64 row) {
  const In* from = static_cast<const In*>(part.source) + source_row * part.row_stride;
  Out* to = static_cast<Out*>(part.batch) + row * part.width;
  groups.for_columns<kPack>(
      part.width, [&](i64 at) { return load_pack<kPack>(from + at * part.column_stride); },
      [&](const Pack<In, kPack>& pack, i64 at) {
        Pack<Out, kPack> result;
        for (int j = 0; j < kPack; ++j) store_gathered(result.at[j], pack.at[j], part.scale);
        store_pack(to + at, result);
      });
}

template <class Out, class In>
__device__ __forceinline__ void copy_row(const GatherJob::Part& part, const PartPlan& plan, i64 source_row,
                                         i64 row) {
  if (plan.packed) return copy_row<Out, In, kFullPack<Out, In>>(part, plan.groups, source_row, row);
  copy_row<Out, In, 1>(part, plan.groups, source_row, row);
}

template <class In>
__device__ __forceinline__ void copy_row_from(const GatherJob::Part& part, const PartPlan& plan,
                                              i64 source_row, i64 row) {
  if (part.to == DType::BF16) return copy_row<math::Bf16, In>(part, plan, source_row, row);
  if (part.to == DType::F32) return copy_row<float, In>(part, plan, source_row, row);
  if constexpr (std::is_integral_v<In>) copy_row<math::i32, In>(part, plan, source_row, row);
}

__device__ __forceinline__ void expand_row(const GatherJob::Part& part, const RowGroups& groups,
                                           i64 source_row, i64 row) {
  const float* from = static_cast<const float*>(part.source) + source_row * part.row_stride;
  groups.for_columns<1>(
      part.width, [&](i64 at) { return from[part.expansion.features[at].column * part.column_stride]; },
      [&](float cell, i64 at) {
        const float value = part.expansion.features[at].of(cell, part.expansion.table);
        const i64 to = row * part.width + at;
        if (part.to == DType::F32)
          return store_gathered(static_cast<float*>(part.batch)[to], value, part.scale);
        store_gathered(static_cast<math::Bf16*>(part.batch)[to], value, part.scale);
      });
}

template <bool kExpands>
__device__ __forceinline__ void gather_row(const GatherJob& job, const GatherPlan& plans) {
  int which = 0;
  i64 block = blockIdx.x;
  while (block >= plans.parts[which].groups.blocks()) block -= plans.parts[which++].groups.blocks();
  const GatherJob::Part& part = job.parts[which];
  const PartPlan& plan = plans.parts[which];
  const i64 row = plan.groups.row(block);

  const math::Position at = job.state == nullptr ? math::Position{} : job.state->position;
  if (row >= job.batching.rows_in_batch(at) || row >= job.rows) return;
  const i64 source_row = job.batching.source_row(at, row);
  if (kExpands && which == 0) return expand_row(part, plan.groups, source_row, row);
  if (part.from == DType::F32) return copy_row_from<float>(part, plan, source_row, row);
  if (part.from == DType::BF16) return copy_row_from<math::Bf16>(part, plan, source_row, row);
  if (part.from == DType::U8) return copy_row_from<math::u8>(part, plan, source_row, row);
  copy_row_from<math::i32>(part, plan, source_row, row);
}

template <bool kExpands>
__global__ void __launch_bounds__(kThreads)
    gather_kernel(const __grid_constant__ GatherJob job, const __grid_constant__ GatherPlan plans) {
  let_next_kernel_start();
  if (!job.beside_update) wait_for_previous_kernels();
  gather_row<kExpands>(job, plans);
  wait_for_previous_kernels();  // The next kernel takes this one's end to mean the update's too.
}

PartPlan plan_part(const GatherJob::Part& part, i64 rows) {
  const i64 pack = 16 / std::max(size_of(part.from), size_of(part.to));
  const bool packed = part.expansion.features == nullptr && part.column_stride == 1 &&
                      part.width % pack == 0 && part.row_stride % pack == 0 && is_aligned(part.source, 16) &&
                      is_aligned(part.batch, 16);
  return {RowGroups::plan(rows, packed ? part.width / pack : part.width), packed};
}

}  // namespace

void run(const GatherJob& job, const Stream& stream) {
  GatherPlan plans{};
  i64 blocks = 0;
  for (int i = 0; i < job.part_count; ++i) {
    plans.parts[i] = plan_part(job.parts[i], job.rows);
    blocks += plans.parts[i].groups.blocks();
  }
  const bool expands = job.parts[0].expansion.features != nullptr;
  launch(expands ? gather_kernel<true> : gather_kernel<false>, blocks, stream, job, plans);
}

}  // namespace hl::cuda
