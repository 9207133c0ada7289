// Turns run-time choices into compile-time ones: the back end, the element type, the scalar struct.
#pragma once

#include <type_traits>

#include "kernels/jobs.hpp"
#include "math/reductions.hpp"
#include "tensor/gpu.hpp"

namespace hl {

template <class Job>
void run_on(Device device, const Job& job) {
  if constexpr (gpu::kCompiled) {
    if (device.is_cuda()) return cuda::run(job, Stream::current(device));
  }
  cpu::run(job);
}

/// Calls `body` with a value of the C++ type that `dtype`, fp32 or bf16, stands for.
template <class Body>
void with_float_type(DType dtype, Body body) {
  dtype == DType::BF16 ? body(math::Bf16{}) : body(float{});
}

template <class Body>
void with_type(DType dtype, Body body) {
  if (dtype == DType::I32) return body(math::i32{});
  if (dtype == DType::U8) return body(math::u8{});
  with_float_type(dtype, body);
}

// The elementwise jobs all come down to `Map::run<Out, In, inputs>(walk, function)`.

template <class Map>
void run_map(const CopyJob& job, const Map& map) {
  with_type(job.from, [&]<class In>(In) {
    with_type(job.to, [&]<class Out>(Out) { map.template run<Out, In, 1>(job.walk, math::Identity{}); });
  });
}

template <class Map>
void run_map(const ArithmeticJob& job, const Map& map) {
  with_type(job.dtype, [&]<class T>(T) {
    std::visit(
        [&]<class Operation>(Operation) {
          if constexpr (!std::is_integral_v<T> || !std::is_same_v<Operation, math::Divide>) {
            map.template run<T, T, 2>(job.walk, math::Binary<Operation, T>{});
          }
        },
        job.operation);
  });
}

template <class Map>
void run_map(const ActivateJob& job, const Map& map) {
  with_float_type(job.dtype, [&]<class T>(T) {
    visit_built_in(job.activation, [&]<class Activation>(Activation activation) {
      map.template run<T, T, 1>(job.walk, math::Activate<Activation>{activation});
    });
  });
}

/// Calls `body` with a value of the job's element type and an empty state of its reduction.
template <class FloatTotal, class Body>
void with_reduction(const ReduceJob& job, Body body) {
  with_type(job.from, [&]<class T>(T element) {
    if (job.reduction == Reduction::Max || job.reduction == Reduction::ArgMax) {
      return body(element, math::Maximum<math::Wide<T>>::none());
    }
    if constexpr (std::is_integral_v<T>) {
      if (job.reduction == Reduction::Sum) return body(element, math::Sum<math::u32>::none());
    }
    body(element, math::Sum<FloatTotal>::none());
  });
}

// Write a finished reduction to element `at` of the job's output.

template <class Total>
HL_FUNCTION void store_result(const ReduceJob& job, i64 at, math::Sum<Total> sum) {
  if constexpr (std::is_integral_v<Total>) {
    static_cast<math::i32*>(job.output)[at] = static_cast<math::i32>(sum.total);
  } else {
    if (job.reduction == Reduction::Mean) sum.total /= static_cast<Total>(job.length);
    static_cast<float*>(job.output)[at] = static_cast<float>(sum.total);
  }
}

template <class T>
HL_FUNCTION void store_result(const ReduceJob& job, i64 at, math::Maximum<T> maximum) {
  if (job.reduction == Reduction::ArgMax) {
    static_cast<math::i32*>(job.output)[at] = maximum.index;
  } else if (job.to == DType::BF16) {
    math::assign(static_cast<math::Bf16*>(job.output)[at], maximum.value);
  } else if (job.to == DType::U8) {
    math::assign(static_cast<math::u8*>(job.output)[at], maximum.value);
  } else {
    static_cast<T*>(job.output)[at] = maximum.value;
  }
}

/// One element of a GatherJob. Labels stay exact; everything else is scaled.
template <class Out, class In>
HL_FUNCTION void store_gathered(Out& to, In from, float scale) {
  if constexpr (std::is_integral_v<Out>) {
    math::assign(to, math::widen(from));
  } else {
    math::assign(to, math::scaled_input(static_cast<float>(math::widen(from)), scale));
  }
}

/// The end of a RecordJob, on either back end.
template <class Rule, class Schedule>
struct Recorder {
  Rule rule;
  Schedule schedule;
  Record record;

  /// A negative `total_weight` stands for weights of 1.
  HL_FUNCTION void finish(double sum, double total_weight) const {
    math::StepState& state = *record.state;
    if (state.fault != math::Fault::None) return;
    const math::Position at = state.position;
    const bool is_finite = record.kind == Record::Update ? clip(sum) : count_pass(at, sum, total_weight);
    if (!is_finite || record.kind == Record::Pass) return;

    const math::Timetable timetable = state.timetable;
    const float factor = math::rate_factor(at.step, timetable, schedule);
    state.rate_factor = factor;
    for (int group = 0; group < record.groups; ++group)
      state.rates[group] = math::rates_at(at.step, timetable, factor, state.groups[group], rule);
    state.count_update(record.batching, at, state.loss_sum, state.epoch_loss_sum);
  }

  [[nodiscard]] HL_FUNCTION bool count_pass(math::Position at, double loss_sum, double total_weight) const {
    math::StepState& state = *record.state;
    const i64 rows = record.batching.rows_in_batch(at);
    const float correction = total_weight < 0.0 ? 1.0F : math::weight_correction(rows, total_weight);
    loss_sum *= correction;
    if (!math::is_finite(static_cast<float>(loss_sum / static_cast<double>(rows)))) {
      state.record_fault(record.labels == nullptr ? 0 : rows, record.classes,
                         [this](i64 row) { return record.labels[row]; });
      return false;
    }
    state.gradient_scale = correction;
    state.count_pass(record.batching, at, loss_sum, state.passes);
    return true;
  }

  [[nodiscard]] HL_FUNCTION bool clip(double squared_length) const {
    math::StepState& state = *record.state;
    if (squared_length != squared_length) {
      state.raise(math::Fault::NonFiniteGradient);
      return false;
    }
    const float scale = record.collected ? record.scale : state.gradient_scale;
    const float length = fabsf(scale) * sqrtf(static_cast<float>(squared_length));
    state.gradient_scale = scale == 0.0F ? 0.0F : scale * math::clip_factor(record.clip_norm, length);
    return true;
  }
};

template <class Body>
void with_recorder(const RecordJob& job, Body body) {
  std::visit(
      [&]<class Rule, class Schedule>(const Rule& rule, const Schedule& schedule) {
        if constexpr (std::is_same_v<Rule, Custom>) {
          body(Recorder<math::PlainRates, Schedule>{{}, schedule, job.record});
        } else {
          body(Recorder<Rule, Schedule>{rule, schedule, job.record});
        }
      },
      job.rule, job.schedule);
}

}  // namespace hl
