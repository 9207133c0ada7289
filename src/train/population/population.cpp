// The public Population: checks its settings and data, and picks the way of training.
#include "hotloop/population.hpp"

#include <chrono>
#include <limits>

#include "hotloop/error.hpp"
#include "tensor/gpu.hpp"
#include "tensor/names.hpp"
#include "train/data_checks.hpp"
#include "train/executor.hpp"
#include "train/population/members.hpp"

namespace hl {

using population::MemberState;

std::string to_string(Outcome outcome) {
  constexpr std::array<std::string_view, 4> kNames{"unfinished", "finished", "stopped early", "diverged"};
  return name_of(outcome, kNames);
}

class Population::Impl {
 public:
  Impl(const Sequential& architecture, const Loss& loss, const AnyOptimizer& optimizer,
       const std::vector<Member>& chosen, TrainerOptions options)
      : sample(Sequential(architecture.layers()), Settings(architecture, loss, optimizer, options)) {
    if (chosen.empty()) throw ValueError("Population: there are no members");
    const std::uint64_t first_seed = options.seed;
    for (const Member& member : chosen) {
      options.seed = member.seed.value_or(first_seed + members.size());
      try {
        members.emplace_back(architecture, loss, optimizer, member, options);
      } catch (const ValueError& error) {
        throw ValueError(text("Population: member ", members.size(), ": ", error.what()));
      }
    }
    choose_way(options.executor);
  }

  [[nodiscard]] const MemberState& at(std::string_view operation, std::int64_t member) const {
    if (member >= 0 && member < std::ssize(members)) return members[member];
    throw ShapeError(text(operation, ": there is no member ", member, " among ", members.size()));
  }

  TrainingState sample;  ///< A model that is never trained. The data is checked against it.
  std::vector<MemberState> members;
  Executor executor = Executor::Fused;
  std::string reason = "fused trains the members side by side";
  bool fitting = false;
  float input_scale = 1.0F;

 private:
  void choose_way(Executor wanted) {
    const bool on_gpu = sample.settings().device.is_cuda();
    std::string obstacle;
    if (on_gpu && (wanted == Executor::Auto || wanted == Executor::Fused)) {
      if constexpr (gpu::kCompiled) obstacle = population::obstacle_to_training_together(members.front());
      if (obstacle.empty()) return;
      if (wanted == Executor::Fused) throw ValueError(text("the fused executor cannot serve: ", obstacle));
      const auto& rule = sample.settings().tensor_rule;
      wanted = !rule || rule->can_be_replayed() ? Executor::Graph : Executor::Eager;
    }
    const ChosenExecutor chosen = choose_executor(wanted, sample);
    executor = chosen.kind;
    reason = (obstacle.empty() ? chosen.reason : "fused cannot serve: " + obstacle) +
             (on_gpu ? "; the members train one after another, which is much slower"
                     : "; the members are spread over threads");
  }
};

Population::Population(const Sequential& architecture, const Loss& loss, const AnyOptimizer& optimizer,
                       const std::vector<Member>& members, const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(architecture, loss, optimizer, members, options)) {}

Population::~Population() = default;
Population::Population(Population&&) noexcept = default;
Population& Population::operator=(Population&&) noexcept = default;

PopulationFitResult Population::fit(const Dataset& data, const PopulationFitOptions& options) {
  const auto called = std::chrono::steady_clock::now();
  if (impl_->fitting) throw ValueError("fit: cannot be called from a callback of fit");
  const auto require = [](std::string_view name, std::int64_t value, std::int64_t least) {
    if (value < least) throw ValueError(text("fit: ", name, " must be at least ", least, ", but is ", value));
  };
  require("epochs", options.epochs, 1);
  require("patience", options.patience, 0);
  require("memory_budget", options.memory_budget, 0);
  if (options.keep_outputs && options.patience > 0)
    throw ValueError("fit: keep_outputs cannot be combined with patience");
  const Dataset rows = verified_rows("fit", data, impl_->sample);
  if (rows.rows() == 0) throw DataError("fit: the data set has no rows");
  if (options.epochs > std::numeric_limits<std::int32_t>::max())
    throw ValueError(text("fit: epochs must be below 2^31, but is ", options.epochs));
  const population::Job job{impl_->members, population::checked_lists(impl_->members, rows, options.patience),
                            rows.to(device()), options};
  for (MemberState& member : impl_->members) {
    member.result = {};
    member.weights = {};
  }

  impl_->input_scale = rows.input_scale;
  impl_->fitting = true;
  const std::unique_ptr<bool, void (*)(bool*)> finish(&impl_->fitting,
                                                      [](bool* fitting) { *fitting = false; });
  PopulationFitResult result;
  if constexpr (gpu::kCompiled) {
    if (impl_->executor == Executor::Fused) result = population::train_together(job);
  }
  if (impl_->executor != Executor::Fused) result = population::train_separately(job, impl_->executor);
  result.setup_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - called).count() - result.seconds;
  return result;
}

std::int64_t Population::size() const noexcept { return std::ssize(impl_->members); }

const MemberResult& Population::result(std::int64_t member) const {
  return impl_->at("result", member).result;
}

Sequential Population::model(std::int64_t member) const {
  const MemberState& own = impl_->at("model", member);
  if (!own.weights.defined()) throw ValueError(text("model: member ", member, " is unfinished"));
  Sequential copy(own.architecture.layers());
  ModelStorage::of(copy).values = own.weights.clone();
  ModelStorage::of(copy).input_scale() = impl_->input_scale;
  return copy;
}

Device Population::device() const noexcept { return impl_->sample.settings().device; }
Executor Population::executor() const noexcept { return impl_->executor; }
Precision Population::precision() const noexcept { return impl_->sample.settings().precision; }
const std::string& Population::executor_reason() const noexcept { return impl_->reason; }

}  // namespace hl
