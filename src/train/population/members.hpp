// What a population keeps for each member, and the two ways of training them.
#pragma once

#include <string>
#include <vector>

#include "hotloop/population.hpp"
#include "train/training_state.hpp"

namespace hl::population {

struct MemberState {
  /// Throws ValueError for a senseless setting.
  MemberState(const Sequential& shared, const Loss& loss, const AnyOptimizer& optimizer, const Member& member,
              const TrainerOptions& options);

  Sequential architecture;  ///< With its own dropout rate. It never gets parameters.
  Settings settings;
  Tensor rows;
  Tensor validation_rows;
  detail::Expansion expansion;  ///< On the training device.

  MemberResult result;
  Tensor weights;  ///< Flat, on the CPU, once it has ended.
};

/// A member's rows, checked and on the training device. Either is undefined if the member's is.
struct RowLists {
  Tensor training;
  Tensor validation;
};

/// One call of `fit`.
struct Job {
  std::vector<MemberState>& members;
  std::vector<RowLists> lists;
  Dataset data;  ///< Checked, and on the training device.
  const PopulationFitOptions& options;

  [[nodiscard]] Dataset data_for(const MemberState& member) const {
    Dataset own = data;
    if (member.expansion.defined()) own.expansion = member.expansion;
    return own;
  }
  [[nodiscard]] bool must_stop() const { return options.stop != nullptr && options.stop->load(); }
};

/// Throws, naming the member, for a list that cannot serve. Members that share a list share its copy.
[[nodiscard]] std::vector<RowLists> checked_lists(const std::vector<MemberState>& members,
                                                  const Dataset& data, std::int64_t patience);

/// Gives each member an executor of its own: one a thread on the CPU, and one after another on a GPU.
[[nodiscard]] PopulationFitResult train_separately(const Job& job, Executor executor);

/// Why the fused kernels cannot train such members side by side; empty if they can.
[[nodiscard]] std::string obstacle_to_training_together(const MemberState& member);
[[nodiscard]] PopulationFitResult train_together(const Job& job);

}  // namespace hl::population
