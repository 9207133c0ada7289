// The members that share a GPU at one time: their memory, and what the kernels know of them.
#pragma once

#include "fused/population_program.hpp"
#include "train/population/members.hpp"

namespace hl::population {

/// How the fused kernels serve each member of a job.
struct Blueprint {
  explicit Blueprint(const Job& job);

  fused::Hardware hardware;
  fused::Model model;
  fused::Layout training;
  std::optional<fused::Layout> validation;  ///< None if no member has validation rows.
};

class Wave {
 public:
  /// The GPU memory that a member takes.
  [[nodiscard]] static std::int64_t bytes_for(const Job& job, const Blueprint& blueprint, std::size_t member);

  /// Sets up members [begin, end) with their first parameters. Throws OutOfMemory if they do not fit.
  Wave(const Job& job, const Blueprint& blueprint, std::size_t begin, std::size_t end);

  /// Those that have not ended, as far as `look` has seen.
  [[nodiscard]] const fused::PopulationProgram::ActiveMembers& active() const { return active_; }
  /// In an epoch of any of them.
  [[nodiscard]] std::int64_t most_batches() const { return most_batches_; }

  /// Waits for the queued work, and hands over the results of those that have ended since the last look.
  std::vector<std::int64_t> look();

 private:
  struct Running {
    std::size_t member;
    fused::MemberArguments arguments;
    MemberResult result{};
  };

  [[nodiscard]] fused::MemberArguments set_up(std::size_t index, char* memory);
  void list_active();

  const Job& job_;
  const Blueprint& blueprint_;
  std::size_t begin_;
  Tensor memory_;
  Tensor arguments_;
  Tensor statuses_;
  Tensor mirror_;  ///< The statuses, on the host.
  std::vector<Running> running_;
  fused::PopulationProgram::ActiveMembers active_{};
  std::int64_t most_batches_ = 0;
};

}  // namespace hl::population
