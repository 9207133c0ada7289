// Trains many models of one architecture at once, on one copy of the data.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hotloop/trainer.hpp"

namespace hl {

/// What sets one model of a population apart. What is left unset is the population's.
struct Member {
  /// Of its parameters, shuffle and dropout. If unset, TrainerOptions::seed plus its index.
  std::optional<std::uint64_t> seed{};
  std::optional<double> lr{};
  std::optional<double> weight_decay{};
  /// The rate of every Dropout layer. The architecture must have one.
  std::optional<double> dropout{};
  /// The rows that it trains on, as int32 [count]; they may repeat. If undefined, all. Members that are given
  /// the same tensor share its memory.
  Tensor rows{};
  /// The rows that it is judged on after each epoch, likewise. If undefined, none.
  Tensor validation_rows{};
  /// For the library's own use: it takes the place of the data set's.
  detail::Expansion expansion{};
};

enum class Outcome : std::uint8_t {
  Unfinished,    ///< `fit` has not run, or `stop` ended it first.
  Finished,      ///< It trained every epoch.
  StoppedEarly,  ///< Its patience ran out.
  Diverged,      ///< Its loss turned non-finite.
};

/// "unfinished", "finished", "stopped early" or "diverged".
[[nodiscard]] std::string to_string(Outcome outcome);

struct MemberResult {
  Outcome outcome = Outcome::Unfinished;
  std::vector<Epoch> epochs{};  ///< Those that were completed.
  std::int64_t steps = 0;       ///< The updates made.
  /// With `patience`, the epoch whose weights its model has.
  std::optional<Epoch> best{};
  /// With `keep_outputs`, those of its last epoch on its validation rows, in fp32 on the CPU.
  Tensor outputs{};
};

struct PopulationFitOptions {
  // As in FitOptions, for each member. With `patience`, every member needs validation rows.
  std::int64_t epochs = 1;
  bool shuffle = true;
  std::int64_t patience = 0;
  /// Members that have ended by then keep their results.
  const std::atomic<bool>* stop = nullptr;
  // Callbacks run on the calling thread, and may call `result` and `model` for members that have ended.
  std::function<void(std::int64_t member)> on_member{};
  /// Called about every 20 ms with the part of the work that is done, from 0 to 1.
  std::function<void(double done)> on_progress{};
  /// The bytes of GPU memory that the members may take at a time; those that do not fit wait for a later
  /// wave. 0 stands for what the GPU can spare.
  std::int64_t memory_budget = 0;
  /// Fills MemberResult::outputs. It cannot be combined with `patience`.
  bool keep_outputs = false;
};

struct PopulationFitResult {
  double seconds = 0.0;        ///< Spent in steps and validation.
  double setup_seconds = 0.0;  ///< Spent in all else: upload, checks, compiling, fetching the results.
  std::int64_t waves = 0;
  bool stopped = false;  ///< Whether `stop` ended the call early.
};

/// A member's result does not depend on the others, bit for bit. Up to rounding, it is what a Trainer with
/// its settings reaches on a Dataset of its rows. Use a population from one thread at a time.
class Population {
 public:
  /// Takes the layers of `architecture`, and leaves its parameters alone. Throws ValueError, naming the
  /// member, for a senseless setting.
  Population(const Sequential& architecture, const Loss& loss, const AnyOptimizer& optimizer,
             const std::vector<Member>& members, const TrainerOptions& options = {});
  ~Population();
  Population(Population&&) noexcept;
  Population& operator=(Population&&) noexcept;

  /// Trains every member from the parameters that its seed gives. A later call starts anew.
  PopulationFitResult fit(const Dataset& data, const PopulationFitOptions& options = {});

  [[nodiscard]] std::int64_t size() const noexcept;
  [[nodiscard]] const MemberResult& result(std::int64_t member) const;
  /// A copy of a member as an ordinary model, on the CPU: with the weights of its best epoch if it has one,
  /// or else its last, and those of the moving average if there is one. Throws ValueError if it is
  /// unfinished.
  [[nodiscard]] Sequential model(std::int64_t member) const;

  // What is in use; never Auto. Only Fused trains the members on a GPU side by side.
  [[nodiscard]] Device device() const noexcept;
  [[nodiscard]] Executor executor() const noexcept;
  [[nodiscard]] Precision precision() const noexcept;
  /// One sentence on why that executor runs, and how the members take turns.
  [[nodiscard]] const std::string& executor_reason() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hl
