// How the benchmarks time things.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

namespace bench {

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The seconds that one repeat takes: after warming up, the median of five runs of about `seconds` each.
/// `run(repeats)` gives the seconds that it took, and is asked for at least `least`.
template <class Run>
double median_of_reported(double seconds, Run run, std::int64_t least = 1) {
  std::int64_t repeats = least;
  const auto time_each = [&] { return run(repeats) / static_cast<double>(repeats); };
  for (int warm_up = 0; warm_up < 3; ++warm_up)
    repeats = std::max(least, static_cast<std::int64_t>(seconds / time_each()) + 1);
  std::array<double, 5> times{};
  std::ranges::generate(times, time_each);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// The same for a `run(repeats)` that returns when the device has finished.
template <class Run>
double median_seconds(double seconds, Run run) {
  return median_of_reported(seconds, [&](std::int64_t repeats) { return seconds_of([&] { run(repeats); }); });
}

}  // namespace bench
