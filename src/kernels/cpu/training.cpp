// The two ends of a step: gathering the batch, then recording the step and updating the weights.
#include <algorithm>
#include <numeric>

#include "kernels/cpu/flush_denormals.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace hl::cpu {
namespace {

/// Calls `copy(from, to)` for each row of the batch. Shuffled rows come from anywhere in memory, so several
/// are asked for before the first is used.
template <class Out, class In, class Copy>
void for_batch_rows(const GatherJob& job, const GatherJob::Part part, Copy copy) {
  constexpr i64 kAhead = 16;
  constexpr i64 kFindingCost = 64;  // The shuffle and the wait, in elements copied.
  constexpr i64 kLineBytes = 64;
  const math::Position at = job.state == nullptr ? math::Position{} : job.state->position;
  const i64 rows = std::min(job.rows, job.batching.rows_in_batch(at));
  const i64 bytes_ahead = std::min<i64>(part.row_stride * sizeof(In), 8 * kLineBytes);
  vectorized_for(rows, math::ceil_div(kGrain, part.width + kFindingCost), [=, &job](i64 begin, i64 end) {
    for (; begin < end; begin += kAhead) {
      const i64 count = std::min(kAhead, end - begin);
      const In* sources[kAhead];
      for (i64 i = 0; i < count; ++i) {
        sources[i] =
            static_cast<const In*>(part.source) + job.batching.source_row(at, begin + i) * part.row_stride;
        for (i64 byte = 0; byte < bytes_ahead; byte += kLineBytes)
          __builtin_prefetch(reinterpret_cast<const char*>(sources[i]) + byte);
      }
      for (i64 i = 0; i < count; ++i)
        copy(sources[i], static_cast<Out*>(part.batch) + (begin + i) * part.width);
    }
  });
}

template <class Out, class In>
void gather_part(const GatherJob& job, const GatherJob::Part part) {
  for_batch_rows<Out, In>(job, part, [part](const In* from, Out* to) {
    for (i64 i = 0; i < part.width; ++i) store_gathered(to[i], from[i * part.column_stride], part.scale);
  });
}

template <class Out>
void expand_part(const GatherJob& job, const GatherJob::Part part) {
  for_batch_rows<Out, float>(job, part, [part](const float* from, Out* to) {
    for (i64 i = 0; i < part.width; ++i) {
      const math::ExpandedFeature& own = part.expansion.features[i];
      store_gathered(to[i], own.of(from[own.column * part.column_stride], part.expansion.table), part.scale);
    }
  });
}

// Arguments by value tell the compiler that storing a weight cannot change them.
template <class Rule>
void follow(const Rule rule, const math::Rates rates, const float scale, const rows::FlatParameters flat,
            i64 begin, i64 end) {
#pragma GCC ivdep
  for (i64 i = begin; i < end; ++i) {
    float own[Rule::kSlots];
    for (int s = 0; s < Rule::kSlots; ++s) own[s] = flat.slots[s * flat.slot_stride + i];
    rule.update(rates, scale * flat.gradients[i], flat.weights[i], own);
    for (int s = 0; s < Rule::kSlots; ++s) flat.slots[s * flat.slot_stride + i] = own[s];
  }
}

void follow(const Custom& rule, math::Rates rates, float scale, const rows::FlatParameters& flat, i64 begin,
            i64 end) {
  rule.function->update(*rule.function, {rates.step_size, rates.decay, rates.extra}, scale,
                        flat.gradients + begin, flat.weights + begin, flat.slots + begin, flat.slot_stride,
                        end - begin);
}

/// Elements [begin, end) have one treatment.
template <class Rule>
void treat(const Rule& rule, const rows::FlatParameters flat, math::Treatment treatment, i64 begin, i64 end) {
  const bool commits = treatment.kind == math::Treatment::Tracked && !flat.collected;
  if (commits) std::copy(flat.gradients + begin, flat.gradients + end, flat.weights + begin);
  if (treatment.kind == math::Treatment::Elementwise) {
    const math::Rates rates = flat.state->rates[treatment.group];
    const float scale = flat.state->gradient_scale;
    for (i64 first = begin, last = treatment.is_sparse ? begin : end; first < end; first = ++last) {
      while (last < end && flat.gradients[last] != 0.0F) ++last;
      if (last > first) follow(rule, rates, scale, flat, first, last);
    }
    for (i64 i = begin; flat.average != nullptr && i < end; ++i)
      flat.average[i] = math::moved_average(rates, flat.average[i], flat.weights[i]);
  }
  if (flat.collected) std::fill(flat.gradients + begin, flat.gradients + end, 0.0F);
  if (flat.rounded == nullptr || treatment.kind == math::Treatment::None) return;
  for (i64 i = begin; i < end; ++i) math::assign(flat.rounded[i], flat.weights[i]);
}

}  // namespace

void run(const GatherJob& job) {
  for (int i = 0; i < job.part_count; ++i) {
    const GatherJob::Part& part = job.parts[i];
    if (part.expansion.features != nullptr) {
      with_float_type(part.to, [&]<class Out>(Out) { expand_part<Out>(job, part); });
      continue;
    }
    with_type(part.from, [&]<class In>(In) {
      if (part.to == DType::I32) return gather_part<math::i32, In>(job, part);
      with_float_type(part.to, [&]<class Out>(Out) { gather_part<Out, In>(job, part); });
    });
  }
}

void run(const RecordJob& job) {
  const double sum = std::accumulate(job.terms, job.terms + job.count, 0.0);
  const double total_weight =
      job.row_weights == nullptr ? -1.0 : std::accumulate(job.row_weights, job.row_weights + job.count, 0.0);
  with_recorder(job, [&](const auto& recorder) { recorder.finish(sum, total_weight); });
}

void run(const UpdateJob& job) {
  if (job.flat.state->fault != math::Fault::None) return;
  constexpr i64 kBlock = math::Treatment::kBlock;
  parallel_for(job.flat.count, kGrain, [&](i64 begin, i64 end) {
    const FlushDenormals flush;
    for (i64 next = begin; begin < end; begin = next) {
      const math::Treatment own = job.flat.treatment(begin / kBlock);
      while (next < end && job.flat.treatment(next / kBlock) == own)
        next = std::min(end, (next / kBlock + 1) * kBlock);
      std::visit([&](const auto& rule) { vectorized([&] { treat(rule, job.flat, own, begin, next); }); },
                 job.rule);
    }
  });
}

}  // namespace hl::cpu
