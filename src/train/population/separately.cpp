// Members that each run `fit` as a Trainer would. Other threads train them, and the caller's reports.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "hotloop/error.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dataset_parts.hpp"
#include "kernels/ops.hpp"
#include "tensor/checks.hpp"
#include "train/data_checks.hpp"
#include "train/evaluate.hpp"
#include "train/fit.hpp"
#include "train/population/members.hpp"

namespace hl::population {
namespace {

/// Those rows, with their features expanded if that takes little memory. It saves doing so in every epoch.
Dataset gathered(Dataset data, const Tensor& list) {
  constexpr std::int64_t kMostExpanded = std::int64_t{1} << 23U;
  const auto room = [&](const Tensor& matrix, std::int64_t width, bool whole_numbers) {
    return Tensor::empty({list.numel(), width}, whole_numbers ? DType::I32 : DType::F32, matrix.device());
  };
  Dataset rows;
  if (list.numel() * features_in(data) > kMostExpanded) std::swap(rows.expansion, data.expansion);
  rows.inputs = room(data.inputs, features_in(data), false);
  if (data.targets.defined())
    rows.targets = room(data.targets, data.targets.size(1), !is_float(data.targets.dtype()));
  if (data.weights.defined()) rows.weights = room(data.weights, 1, false);
  math::Batching batching = ops::lone_batch(list.numel());
  batching.list = list.data<std::int32_t>();
  ops::gather(data, batching, nullptr, rows);
  return rows;
}

/// Trains one member until it ends or `stop` is set.
void train(MemberState& member, const RowLists& lists, const Job& job, Executor executor,
           const std::atomic<bool>& stop, std::atomic<double>& done) {
  TrainingState state(Sequential(member.architecture.layers()), member.settings);
  const ChosenExecutor chosen = choose_executor(executor, state);
  MemberResult result;
  FitOptions options{.epochs = job.options.epochs,
                     .shuffle = job.options.shuffle,
                     .stop = &stop,
                     .patience = job.options.patience};
  Dataset data = job.data_for(member);
  if (lists.validation.defined()) options.validation = gathered(data, lists.validation);
  Tensor list = lists.training;
  if (data.expansion.defined() && list.defined()) data = gathered(data, std::exchange(list, {}));
  options.on_epoch = [&](const Epoch& epoch) {
    result.epochs.push_back(epoch);
    result.best = state.progress.best;
  };
  options.on_progress = [&](const Progress& progress) {
    done = static_cast<double>(progress.steps_done) / static_cast<double>(progress.steps);
  };

  result.outcome = Outcome::Diverged;
  try {
    Pace pace;
    if (fit(state, *chosen.executor, pace, data, options, list).stopped) return;
    result.outcome = std::ssize(result.epochs) < options.epochs ? Outcome::StoppedEarly : Outcome::Finished;
  } catch (const NonFiniteLoss&) {  // NOLINT(bugprone-empty-catch)
  } catch (const DataError&) {      // NOLINT(bugprone-empty-catch): the first validation loss is not finite.
  }
  result.steps = state.read().position.step;
  if (!result.best && result.steps > 0 && member.settings.average_rate > 0.0F)
    state.copy_average_to(state.weights());
  if (job.options.keep_outputs && options.validation && result.outcome == Outcome::Finished) {
    const Dataset rows = checked_rows("fit", *options.validation, state);
    result.outputs = outputs_for(state, *chosen.executor, rows).to(Device::cpu());
  }
  member.weights = state.weights().to(Device::cpu());
  member.result = std::move(result);
  done = 1.0;
}

/// Carries news from the threads that train to the one that reports.
class Inbox {
 public:
  struct News {
    std::vector<std::int64_t> ended{};
    std::exception_ptr error{};
    bool is_last = false;
  };

  template <class Write>
  void post(Write write) {
    const std::scoped_lock lock(mutex_);
    write(news_);
    arrived_.notify_one();
  }

  News collect() {
    std::unique_lock lock(mutex_);
    arrived_.wait_for(lock, std::chrono::milliseconds(20),
                      [&] { return !news_.ended.empty() || news_.error || news_.is_last; });
    return std::exchange(news_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  News news_;
};

}  // namespace

PopulationFitResult train_separately(const Job& job, Executor executor) {
  const auto start = std::chrono::steady_clock::now();
  const std::int64_t count = std::ssize(job.members);
  const Stream stream = Stream::current(job.data.inputs.device());
  std::vector<std::atomic<double>> done(job.members.size());
  std::atomic<bool> stop = job.must_stop();
  Inbox inbox;

  const auto train_range = [&](std::int64_t begin, std::int64_t end) {
    const StreamScope scope(stream);
    for (std::int64_t i = begin; i < end && !stop; ++i) {
      try {
        train(job.members[i], job.lists[i], job, executor, stop, done[i]);
        if (job.members[i].weights.defined()) inbox.post([&](Inbox::News& news) { news.ended.push_back(i); });
      } catch (...) {
        inbox.post([](Inbox::News& news) { news.error = std::current_exception(); });
      }
    }
  };
  // While the pool runs members, each one's own operations stay on its thread.
  const std::jthread trainers([&](const std::stop_token& leaving) {
    const std::stop_callback on_leaving(leaving, [&] { stop = true; });
    cpu::parallel_for(count, stream.device().is_cpu() ? 1 : count, train_range);
    inbox.post([](Inbox::News& news) { news.is_last = true; });
  });

  std::int64_t ended = 0;
  for (Inbox::News news; !news.is_last;) {
    news = inbox.collect();
    ended += std::ssize(news.ended);
    if (job.options.on_member) std::ranges::for_each(news.ended, std::cref(job.options.on_member));
    if (news.error) std::rethrow_exception(news.error);
    double sum = 0.0;
    for (const std::atomic<double>& part : done) sum += part;
    if (job.options.on_progress) job.options.on_progress(sum / static_cast<double>(count));
    if (job.must_stop()) stop = true;
  }
  return {.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
          .waves = stream.device().is_cpu() ? 1 : count,
          .stopped = ended < count};
}

}  // namespace hl::population
