#include "tabular/search/populations.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "tabular/model/saved_run.hpp"
#include "tabular/model/settings.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// A small population leaves much of a GPU idle, and none can run while its kernels compile.
constexpr std::size_t kLanes = 4;
/// Members that take this much keep a GPU's memory busy, so more at a time would gain nothing.
constexpr std::int64_t kBytesAtATime = std::int64_t{512} << 20U;
constexpr std::int64_t kMostMembers = 1024;

std::int64_t parameters_of(const TableSettings& settings, std::int64_t inputs, std::int64_t outputs) {
  std::int64_t parameters = 0;
  for (const std::int64_t width : chosen(settings.hidden)) parameters += std::exchange(inputs, width) * width;
  return parameters + inputs * outputs;
}

/// What --input-scale and --ramp-scale multiply each feature by.
std::vector<double> gains_for(const TableSettings& settings, const Encoder& encoder) {
  std::vector<double> gains;
  int column = -1;
  for (const Feature& feature : encoder.features()) {
    const bool is_ramp =
        std::exchange(column, feature.column) == feature.column && feature.kind == Feature::Kind::Scaled;
    gains.push_back(settings.input_scale.value_or(1.0) * (is_ramp ? settings.ramp_scale.value_or(1.0) : 1.0));
  }
  return gains;
}

/// Entrants that are one population.
struct Heat {
  std::size_t begin = 0;
  std::size_t end = 0;
  const FoldEncoders* encoders = nullptr;
  std::int64_t bytes = 0;
  double cost = 0.0;
};

class Race {
 public:
  Race(const std::vector<Entrant>& entrants, FoldData& data, const SweepPlan& plan, const SweepRun& run)
      : entrants_(entrants), data_(data), plan_(plan), run_(run) {}
  ~Race() { stop_ = true; }
  Race(const Race&) = delete;
  Race& operator=(const Race&) = delete;

  Fitted run(std::int64_t unit, const Watch& watch) {
    double total = 0.0;
    for (const Entrant& own : entrants_) total += cost_for(own);
    const std::size_t lanes = run_.device.is_cuda() && run_.memory_budget == 0 ? kLanes : 1;
    double done = 0.0;
    std::size_t begun = 0;
    std::size_t reported = 0;
    while (reported < entrants_.size() && !watch.must_stop()) {
      if (begun < entrants_.size() && lanes_.size() < lanes) {
        const Heat next = heat_from(begun, unit);
        std::int64_t bytes = next.bytes;
        for (const Lane& lane : lanes_) bytes += lane.heat.bytes;
        if (lanes_.empty() || bytes <= kBytesAtATime) {
          start(next);
          begun = next.end;
          continue;
        }
      }
      std::unique_lock lock(mutex_);
      news_.wait_for(lock, std::chrono::milliseconds(20),
                     [&] { return std::ranges::any_of(lanes_, &Lane::is_over); });
      if (error_) std::rethrow_exception(error_);
      std::vector<std::pair<std::size_t, Trained>> ended = std::exchange(ended_, {});
      double under_way = 0.0;
      lanes_.remove_if([&](const Lane& lane) {
        (lane.is_over ? done : under_way) += (lane.is_over ? 1.0 : lane.done.load()) * lane.heat.cost;
        return lane.is_over;
      });
      lock.unlock();
      for (auto& [entrant, trained] : ended) {
        if (watch.must_stop()) break;
        watch.on_end(entrant, std::move(trained));
        ++reported;
      }
      if (watch.on_progress) watch.on_progress((done + under_way) / total);
    }
    stop_ = true;
    lanes_.clear();
    fitted_.stopped = reported < entrants_.size();
    return fitted_;
  }

 private:
  struct Lane {
    Heat heat;
    std::atomic<double> done = 0.0;
    bool is_over = false;  ///< Under the mutex.
    std::jthread thread;
  };

  [[nodiscard]] double cost_for(const Entrant& own) const {
    return cost_of(*own.settings, plan_.encoder, std::ssize(plan_.folds.training(own.fold)));
  }

  [[nodiscard]] Heat heat_from(std::size_t begin, std::int64_t unit) {
    const Entrant& first = entrants_[begin];
    const PopulationKey key = population_of(*first.settings);
    Heat heat{begin, begin, &data_.encoders(*first.settings)};
    const std::int64_t outputs = plan_.encoder.outputs();
    const std::int64_t width = heat.encoders->width;
    const std::int64_t held_out = first.is_scored ? data_.held_out[first.fold].numel() : 0;
    // Rows this wide do not fit in shared memory, so the fused kernels hold all the held-out ones in bf16.
    const bool spills = run_.device.is_cuda() && width > 8192;
    // The weights in two types and the optimizer's state; the inputs; the outputs.
    const std::int64_t each =
        16 * parameters_of(*first.settings, width, outputs) +
        2 * width * (std::min(chosen(first.settings->batch), data_.data.rows()) + (spills ? held_out : 0)) +
        4 * outputs * held_out;
    const std::int64_t room =
        run_.memory_budget > 0 ? run_.memory_budget : kBytesAtATime / std::int64_t{kLanes};
    const std::int64_t units = std::max<std::int64_t>(std::min(room / each, kMostMembers) / unit, 1);
    const std::int64_t most = std::clamp<std::int64_t>(std::max(room, kBytesAtATime) / each, 1, units * unit);
    for (; heat.end < entrants_.size() && heat.bytes < most * each; ++heat.end) {
      const Entrant& own = entrants_[heat.end];
      if (heat.end > begin && own.settings != entrants_[heat.end - 1].settings &&
          population_of(*own.settings) != key)
        break;
      heat.bytes += each;
      heat.cost += cost_for(own);
    }
    return heat;
  }

  void start(const Heat& heat) {
    Stream::current(run_.device).synchronize();  // The lane has a stream of its own.
    Lane& lane = lanes_.emplace_back();
    lane.heat = heat;
    lane.thread = std::jthread([this, &lane] {
      try {
        const StreamScope scope{Stream(run_.device)};
        train(lane);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        error_ = std::current_exception();
      }
      const std::scoped_lock lock(mutex_);
      lane.is_over = true;
      news_.notify_one();
    });
  }

  [[nodiscard]] Member member_for(const Entrant& entrant, const FoldEncoders& encoders) const {
    const TableSettings& own = *entrant.settings;
    Member member{.seed = entrant.seed,
                  .lr = own.lr,
                  .weight_decay = own.weight_decay,
                  .rows = data_.training[entrant.fold]};
    if (chosen(own.dropout) > 0.0 && !chosen(own.hidden).empty()) member.dropout = own.dropout;
    if (entrant.is_scored) member.validation_rows = data_.held_out[entrant.fold];
    member.expansion =
        encoders.features[entrant.fold].expansion(encoders.width, gains_for(own, encoders.all[entrant.fold]));
    return member;
  }

  void train(Lane& lane) {
    const Heat& heat = lane.heat;
    const Entrant& first = entrants_[heat.begin];
    std::vector<Member> members;
    for (std::size_t i = heat.begin; i < heat.end; ++i)
      members.push_back(member_for(entrants_[i], *heat.encoders));
    const std::int64_t rows = std::ssize(plan_.folds.rows);
    const Recipe recipe = recipe_for(
        *first.settings, {.device = run_.device, .executor = run_.executor, .precision = run_.precision},
        plan_.encoder, data_.data.targets.slice(0, 0, rows),
        first.is_scored ? plan_.folds.training_rows() : rows);
    Population population(network_for(*first.settings, heat.encoders->width, plan_.encoder.outputs()),
                          recipe.loss, recipe.optimizer, members, recipe.options);
    Dataset data = data_.data;
    data.expansion = members[0].expansion;
    members.clear();

    PopulationFitOptions options{.epochs = chosen(first.settings->epochs),
                                 .stop = &stop_,
                                 .memory_budget = run_.memory_budget,
                                 .keep_outputs = true};
    options.on_progress = [&](double done) { lane.done = done; };
    options.on_member = [&](std::int64_t member) {
      const Entrant& own = entrants_[heat.begin + member];
      Trained trained{population.result(member)};
      if (!own.is_scored && trained.result.outcome != Outcome::Diverged) {
        const Encoder& encoder = heat.encoders->all[own.fold];
        trained.network = {encoder, population.model(member), gains_for(*own.settings, encoder)};
      }
      const std::scoped_lock lock(mutex_);
      ended_.emplace_back(heat.begin + member, std::move(trained));
    };
    const double seconds = population.fit(data, options).seconds;
    const std::scoped_lock lock(mutex_);
    fitted_.seconds += seconds;
    fitted_.executor = population.executor();
    fitted_.precision = population.precision();
    if (run_.executor == Executor::Auto && run_.device.is_cuda() && population.executor() != Executor::Fused)
      fitted_.note = text("Some trials were not on the fused executor: ", population.executor_reason(), ".");
  }

  const std::vector<Entrant>& entrants_;
  FoldData& data_;
  const SweepPlan& plan_;
  const SweepRun& run_;
  std::atomic<bool> stop_ = false;

  std::mutex mutex_;  ///< Of the next four.
  std::condition_variable news_;
  std::vector<std::pair<std::size_t, Trained>> ended_;
  std::exception_ptr error_;
  Fitted fitted_;

  std::list<Lane> lanes_;  ///< Last, so that their threads end first.
};

}  // namespace

PopulationKey population_of(const TableSettings& settings) {
  Json shared = json_of(settings);
  for (const char* own : {"seed", "lr", "weight-decay", "ramp-scale", "input-scale"}) shared.erase(own);
  shared["dropout"] = chosen(settings.dropout) > 0.0;
  return {encoding_of(settings), line_of(shared)};
}

double cost_of(const TableSettings& settings, const Encoder& encoder, std::int64_t rows) {
  const std::int64_t numeric = std::ranges::count(encoder.columns(), ColumnType::Numeric, &InputColumn::type);
  const std::int64_t inputs = std::ssize(encoder.features()) + numeric * chosen(settings.numeric_bins);
  return static_cast<double>(parameters_of(settings, inputs, encoder.outputs())) * static_cast<double>(rows) *
         static_cast<double>(chosen(settings.epochs));
}

Fitted train_entrants(const std::vector<Entrant>& entrants, std::int64_t unit, FoldData& data,
                      const SweepPlan& plan, const SweepRun& run, const Watch& watch) {
  return Race(entrants, data, plan, run).run(unit, watch);
}

}  // namespace hl::io
