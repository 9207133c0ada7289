// The two ends of a step: gathering the batch, then recording the step and updating the weights.
#include <algorithm>
#include <numeric>

#include "kernels/cpu/flush_denormals.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace hl::cpu {
namespace {

template <class Out, class In>
void gather_part(const GatherJob& job, const GatherJob::Part part) {
  const math::Position at = job.state == nullptr ? math::Position{} : job.state->position;
  parallel_rows(std::min(job.rows, job.batching.rows_in_batch(at)), part.width, [&job, at, part](i64 row) {
    const In* from = static_cast<const In*>(part.source) + job.batching.source_row(at, row) * part.row_stride;
    Out* to = static_cast<Out*>(part.batch) + row * part.width;
    for (i64 i = 0; i < part.width; ++i) store_gathered(to[i], from[i * part.column_stride], part.scale);
  });
}

template <class Rule>
void update(const UpdateJob& job, const Rule& shared_rule) {
  parallel_for(job.count, kGrain, [&](i64 begin, i64 end) {
    const FlushDenormals flush;
    // Local copies tell the compiler that storing a weight cannot change them.
    const Rule rule = shared_rule;
    const math::Rates rates = job.state->rates;
    const float* gradients = job.gradients;
    float* weights = job.weights;
    float* slots = job.slots;
    const i64 stride = job.slot_stride;
#pragma GCC ivdep
    for (i64 i = begin; i < end; ++i) {
      float own[Rule::kSlots];
      for (int s = 0; s < Rule::kSlots; ++s) own[s] = slots[s * stride + i];
      rule.update(rates, rates.gradient_scale * gradients[i], weights[i], own);
      for (int s = 0; s < Rule::kSlots; ++s) slots[s * stride + i] = own[s];
    }
    for (i64 i = begin; job.average != nullptr && i < end; ++i)
      job.average[i] = math::moved_average(rates, job.average[i], weights[i]);
    if (job.rounded == nullptr) return;
    for (i64 i = begin; i < end; ++i) math::assign(job.rounded[i], job.weights[i]);
  });
}

}  // namespace

void run(const GatherJob& job) {
  for (int i = 0; i < job.part_count; ++i) {
    const GatherJob::Part& part = job.parts[i];
    with_type(part.from, [&]<class In>(In) {
      if (part.to == DType::I32) return gather_part<math::i32, In>(job, part);
      with_float_type(part.to, [&]<class Out>(Out) { gather_part<Out, In>(job, part); });
    });
  }
}

void run(const RecordJob& job) {
  const double loss_sum = std::accumulate(job.row_losses, job.row_losses + job.rows, 0.0);
  const double total_weight =
      job.row_weights == nullptr ? -1.0 : std::accumulate(job.row_weights, job.row_weights + job.rows, 0.0);
  with_recorder(job, [&](const auto& recorder) { recorder.record(loss_sum, total_weight); });
}

void run(const UpdateJob& job) {
  if (job.state->fault != math::Fault::None) return;
  std::visit([&](const auto& rule) { update(job, rule); }, job.rule);
}

}  // namespace hl::cpu
