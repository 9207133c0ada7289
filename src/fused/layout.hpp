// Chooses how the fused kernels divide their work. The choice follows from the network, the batch and the
// kind of GPU alone, so a seed always gives the same bits.
#pragma once

#include <optional>

#include "fused/common/population_plan.hpp"
#include "fused/model.hpp"
#include "fused/stream/plan.hpp"
#include "hotloop/device.hpp"

namespace hl::fused {

/// What the kernels are built for.
struct Hardware {
  int architecture;
  int multiprocessors;
  int shared_bytes;
  bool hopper;  ///< Clusters, dependent launch and stmatrix may be used.
  int largest_cluster = 1;

  /// See common/warp_group.cuh. Later GPUs have other instructions in their place.
  [[nodiscard]] bool has_warp_groups() const { return hopper && architecture == 90; }

  /// With HOTLOOP_PORTABLE=1, any GPU is treated as the least that the kernels support.
  static Hardware of(Device device);
};

struct Layout {
  std::optional<StreamPlan> stream;  ///< If set, it runs instead of the other two.
  RowsPlan rows{};
  WeightsPlan weights{};
  bool for_population = false;
  std::optional<ResidentPlan> resident{};  ///< If set, it runs instead of all the others.

  /// Of the kernel that takes the rows.
  [[nodiscard]] i64 blocks(i64 batch, const Hardware& hardware) const;
  [[nodiscard]] int warps() const { return stream ? stream->all_warps() : rows.warps; }
  /// Set if a kernel of its own makes the stream's gradient.
  [[nodiscard]] std::optional<GradientPlan> gradient_plan() const;
  /// The rows that one launch of the pass takes. Only a GradientPlan divides a batch.
  [[nodiscard]] i64 slab_rows(i64 batch, const Hardware& hardware) const;
  /// See Arguments::parts.
  [[nodiscard]] i64 parts(i64 batch, const Hardware& hardware) const;
  /// Sets `parts` and `loss_count` for the arguments' batching.
  void count_parts(Arguments& arguments, const Hardware& hardware) const;
  [[nodiscard]] i64 losses_bytes(i64 batch, const Hardware& hardware) const;
  [[nodiscard]] i64 workspace_bytes(i64 batch, const Hardware& hardware) const;
  [[nodiscard]] i64 spill_bytes(i64 batch, const Hardware& hardware) const;
};

/// The last resort: the plan that takes the least shared memory, if even that fits.
[[nodiscard]] std::optional<RowsPlan> smallest_rows(const Network& network, bool trains,
                                                    const Hardware& hardware);

/// None if the batch is too small for the stream schedule, or the network too large.
[[nodiscard]] std::optional<StreamPlan> choose_stream(const Network& network, bool trains, i64 batch,
                                                      const Hardware& hardware);

/// None if what the operations keep does not fit in shared memory.
[[nodiscard]] std::optional<Layout> choose_layout(const Model& model, bool trains, i64 batch,
                                                  const Hardware& hardware);
/// The same for each member of a population, where throughput counts and not latency. It does not depend on
/// the number of members.
[[nodiscard]] std::optional<Layout> choose_population_layout(const Model& model, bool trains, i64 batch,
                                                             Hardware hardware);

}  // namespace hl::fused
