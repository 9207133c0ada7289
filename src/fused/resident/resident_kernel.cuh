// The resident schedule, for a population of small networks on Hopper.
//
// A block owns one member for a whole run of steps, and waits for no other block. Its weights and every
// level of a whole batch stay in shared memory. On the way up, each group of warps takes its own bands of
// rows. On the way down the groups alternate: they divide a layer's gradient, which sums over all the rows,
// and apply the optimizer to it in their registers; then each takes its bands back through that layer.
#pragma once

#include "fused/resident/band.cuh"

namespace hl::fused {

/// What a block needs throughout, and has no registers for.
struct alignas(128) Constants {
  Rule rule;
  math::Position origin;  ///< A run never leaves its epoch.
};

class ResidentMember {
 public:
  HL_DEVICE ResidentMember(const Arguments& arguments, const Constants& constants)
      : arguments_(arguments), constants_(constants) {}

  HL_DEVICE void run(const Schedule& schedule, int steps) {
    if (threadIdx.x < steps) {
      const math::StepState& state = *arguments_.state;
      const i64 step = position(static_cast<int>(threadIdx.x)).step;
      rates()[threadIdx.x] =
          math::rates_at(step, state.timetable, math::rate_factor(step, state.timetable, schedule),
                         state.groups[0], constants_.rule);
    }
    find_rows(position(0));
    static_for<0, kLayers>([&]<int kLayer>(Index<kLayer>) { layer<kLayer>().move_in(); });
    publish();
#pragma unroll 1
    for (; step_ < steps && forward(); ++step_)
      backward<kLayers - 1>({constants_.rule, rates()[step_], correction()});
    static_for<0, kLayers>([&]<int kLayer>(Index<kLayer>) { layer<kLayer>().move_out(); });
  }

 private:
  static constexpr int kWarps = ResidentPlan::kWarps;
  static constexpr int kBands = kResident.bands;
  static_assert(ResidentPlan::kMostSteps <= kWarps * kWarp, "a thread works out one step's rates");

  struct Report {
    float terms;
    float weight;
  };
  HL_DEVICE static Report* reports() { return shared_array<Report, kResident.reports_at()>(); }
  HL_DEVICE static math::Rates* rates() { return shared_array<math::Rates, kResident.rates_at()>(); }

  [[nodiscard]] HL_DEVICE math::Position position(int step) const {
    const math::Position& origin = constants_.origin;
    return {origin.step + step, origin.epoch, origin.batch + step};
  }

  HL_DEVICE static void publish() {
    publish_stores();
    __syncthreads();
  }

  template <int kLayer>
  [[nodiscard]] HL_DEVICE ResidentLayer<kLayer> layer() const {
    return ResidentLayer<kLayer>(arguments_);
  }

  template <class Body>
  HL_DEVICE void for_own_bands(Body body) const {
    const int own = uniform_warp();
#pragma unroll 1
    for (int band = own / kGroupWarps; band < kBands; band += ResidentPlan::kGroups) {
      body(Band(arguments_, band, own, position(step_).step));
      if (kBands <= ResidentPlan::kGroups) break;
    }
  }

  /// False if the loss is not finite.
  HL_DEVICE bool forward() const {
    TileLoss<1> loss(arguments_, Batch(arguments_.batching, position(step_)));
    for_own_bands([&](const Band& band) { band.forward(loss); });
    const Report report{
        sum_across_lanes<1, kWarp>(loss.terms()) * (Loss::kTakesLabels ? 1.0F : 1.0F / kOutputs),
        kWeighsRows ? sum_across_lanes<1, kWarp>(loss.total_weight()) : 0.0F};
    if (lane() == 0) reports()[warp()] = report;
    publish_stores();
    if (__syncthreads_and(math::is_finite(report.terms)) != 0) return true;
    if (threadIdx.x == 0) arguments_.state->halted = 1;
    return false;
  }

  /// Goes down through this layer and those below it.
  template <int kLayer>
  HL_DEVICE void backward(const StepUpdate& update) const {
    typename ResidentLayer<kLayer>::NewWeights held;
    layer<kLayer>().learn(update, held);
    if constexpr (kLayer + 1 == kLayers) {  // A narrow last layer leaves most warps with time to spare.
      if (warp() == kWarps - 1) record(update.correction);
      if (position(step_ + 1).batch < arguments_.batching.batches_per_epoch) find_rows(position(step_ + 1));
    }
    if constexpr (kLayer > 0) {
      __syncthreads();  // The gradient has read the values that their delta replaces.
      for_own_bands([](const Band& band) { band.backward<kLayer>(); });
      __syncthreads();
      layer<kLayer>().renew(held);
      backward<kLayer - 1>(update);
    } else {
      publish();
    }
  }

  /// The first warp of each group is left out.
  HL_DEVICE void find_rows(math::Position at) const {
    constexpr int kRowCount = kResident.rows();
    if (warp() % kGroupWarps == 0) return;
    const Batch batch(arguments_.batching, at);
#pragma unroll 1
    for (int row = (warp() - warp() / kGroupWarps - 1) * kWarp + lane(); row < kRowCount;
         row += (kWarps - ResidentPlan::kGroups) * kWarp)
      source_rows()[row] = batch.source_row(row);
  }

  HL_DEVICE static float total(float Report::* part) {
    return sum_across_lanes<1, kWarps>(reports()[lane() % kWarps].*part);
  }
  [[nodiscard]] HL_DEVICE float correction() const {
    if constexpr (!kWeighsRows) return 1.0F;
    return math::weight_correction(arguments_.batching.rows_in_batch(position(step_)),
                                   total(&Report::weight));
  }
  HL_DEVICE void record(float correction) const {
    const float sum = total(&Report::terms) * correction;
    math::StepState& state = *arguments_.state;
    if (lane() != 0) return;
    const math::Position at = position(step_);
    const double epoch_loss_sum = state.epoch_loss_sum;
    state.count_pass(arguments_.batching, at, sum, at.step);  // A member makes one pass a step.
    state.count_update(arguments_.batching, at, sum, epoch_loss_sum);
  }

  const Arguments& arguments_;
  const Constants& constants_;
  int step_ = 0;
};

extern "C" __global__ void __launch_bounds__(ResidentPlan::kWarps* kWarp, 1)
    fused_resident(const __grid_constant__ PopulationArguments population, Rule rule, Schedule schedule) {
  __builtin_assume(threadIdx.x < ResidentPlan::kWarps * kWarp);
  __shared__ Constants constants;
  if (threadIdx.x == 0) constants = {rule, population.members[blockIdx.y].status->state.position};
  const auto [arguments, sits_out] = assignment_of(population);
  if (sits_out || arguments.state->halted != 0) return;
  const i64 batches_left = arguments.batching.batches_per_epoch - population.first_batch;
  ResidentMember(arguments, constants)
      .run(schedule, static_cast<int>(math::smaller<i64>(population.steps, batches_left)));
}

}  // namespace hl::fused
