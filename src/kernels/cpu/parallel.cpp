// The thread pool. Each thread starts on its own share of the pieces, which keeps data in its cache from step
// to step, and then helps with the others'. Nobody waits for a thread that has not started, so training slows
// only in proportion when other programs take some of the cores, which OpenMP's barriers cannot offer.
#include "kernels/cpu/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <thread>
#include <vector>

#include "tensor/system.hpp"

namespace hl::cpu {
namespace {

/// OMP_NUM_THREADS, as in other numerical libraries, or else the cores that the process may use.
int thread_count() {
  constexpr long kMost = 1024;
  const long wanted = std::strtol(environment("OMP_NUM_THREADS").c_str(), nullptr, 10);
  if (wanted > 0) return static_cast<int>(std::min(wanted, kMost));
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

class Pool {
 public:
  Pool() : shares_(static_cast<std::size_t>(thread_count())) {
    try {
      for (std::size_t own = 1; own < shares_.size(); ++own)
        std::thread([this, own] { serve(own); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others take their shares.
    }
  }

  /// False, with nothing done, if the pool is serving another call.
  bool try_run(i64 pieces, const Task& task) {
    if (busy_.exchange(true)) return false;
    const auto threads = static_cast<i64>(shares_.size());
    for (i64 i = 0; Share& share : shares_) {
      share.next = pieces * i / threads;
      share.end = pieces * ++i / threads;
    }
    task_ = &task;
    ++round_;
    round_.notify_all();
    work(0, task);
    task_ = nullptr;
    while (working_ > 0) std::this_thread::yield();
    busy_ = false;
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<i64> next = 0;
    i64 end = 0;
  };

  void work(std::size_t own, const Task& task) {
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(own + i) % shares_.size()];
      while (share.next < share.end) {
        const i64 piece = share.next++;
        if (piece < share.end) task.run(task.body, piece);
      }
    }
  }

  [[noreturn]] void serve(std::size_t own) {
    // The next operation of a step comes sooner than a sleeping thread wakes.
    constexpr std::chrono::microseconds kStayAwake(300);
    for (unsigned seen = 0;;) {
      const auto bedtime = std::chrono::steady_clock::now() + kStayAwake;
      while (round_ == seen && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
      round_.wait(seen);
      seen = round_;
      ++working_;
      if (const Task* task = task_) work(own, *task);
      --working_;
    }
  }

  std::vector<Share> shares_;
  std::atomic<const Task*> task_ = nullptr;
  std::atomic<unsigned> round_ = 0;
  std::atomic<bool> busy_ = false;
  alignas(64) std::atomic<int> working_ = 0;
};

}  // namespace

void run_pieces(i64 pieces, const Task& task) {
  static Pool& pool = *new Pool;  // Never destroyed: its threads run until the process ends.
  if (pool.try_run(pieces, task)) return;
  for (i64 piece = 0; piece < pieces; ++piece) task.run(task.body, piece);
}

}  // namespace hl::cpu
