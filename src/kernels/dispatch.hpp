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
  math::Batching batching;
  math::StepState* state;
  const math::i32* labels;
  i64 classes;

  /// A negative `total_weight` stands for weights of 1.
  HL_FUNCTION void record(double loss_sum, double total_weight) const {
    if (state->fault != math::Fault::None) return;
    const math::Position at = state->position;
    const i64 rows = batching.rows_in_batch(at);
    const float correction = total_weight < 0.0 ? 1.0F : math::weight_correction(rows, total_weight);
    loss_sum *= correction;
    if (math::is_finite(static_cast<float>(loss_sum / static_cast<double>(rows)))) {
      state->rates = math::rates_at(at.step, state->timetable, rule, schedule);
      state->rates.gradient_scale = correction;
      state->record_step(batching, at, loss_sum, state->epoch_loss_sum);
    } else {
      state->record_fault(labels == nullptr ? 0 : rows, classes, [this](i64 row) { return labels[row]; });
    }
  }
};

template <class Body>
void with_recorder(const RecordJob& job, Body body) {
  std::visit(
      [&]<class Rule, class Schedule>(const Rule& rule, const Schedule& schedule) {
        body(Recorder<Rule, Schedule>{rule, schedule, job.batching, job.state, job.labels, job.classes});
      },
      job.rule, job.schedule);
}

}  // namespace hl
