// Members that the fused kernels train side by side. Validation and early stopping happen on the GPU; the
// host queues runs of steps, and looks at the statuses between them.
#include <algorithm>
#include <chrono>

#include "hotloop/error.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"
#include "train/fused_executor.hpp"
#include "train/population/wave.hpp"

namespace hl::population {
namespace {

constexpr double kSecondsBetweenLooks = 0.02;
constexpr std::size_t kLargestWave = 16384;  ///< It fills any GPU, and is within the limits of a launch.

/// The end of the largest wave from `begin` on that the budget allows.
std::size_t end_of_wave(const Job& job, const Blueprint& blueprint, std::size_t begin) {
  const std::int64_t wanted = job.options.memory_budget;
  const std::int64_t budget =
      wanted > 0 ? wanted : gpu::properties(job.data.inputs.device()).memory_bytes / 2;
  std::int64_t bytes = Wave::bytes_for(job, blueprint, begin);
  if (wanted > 0 && bytes > wanted)
    throw ValueError(text("fit: memory_budget is ", wanted, " bytes, but member ", begin, " takes ", bytes));
  std::size_t end = begin + 1;
  for (; end < std::min(job.members.size(), begin + kLargestWave); ++end) {
    bytes += Wave::bytes_for(job, blueprint, end);
    if (bytes > budget) break;
  }
  return end;
}

/// Shortens the wave until it fits beside what others hold.
Wave fitted_wave(const Job& job, const Blueprint& blueprint, std::size_t begin, std::size_t& end) {
  for (;; end = begin + (end - begin) / 2) {
    try {
      return {job, blueprint, begin, end};
    } catch (const OutOfMemory&) {
      if (end == begin + 1) throw;
    }
  }
}

/// `ended_before` counts the members of earlier waves.
void train_wave(const Job& job, const fused::PopulationProgram& program, Wave& wave,
                std::int64_t ended_before, PopulationFitResult& result) {
  const PopulationFitOptions& options = job.options;
  const Stream stream = Stream::current(job.data.inputs.device());
  const std::int64_t members = wave.active().members;
  const std::int64_t batches = wave.most_batches();
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
  for (std::int64_t pace = 4; wave.active().members > 0;) {
    result.stopped = job.must_stop();
    if (result.stopped) return;

    const auto queued = std::chrono::steady_clock::now();
    const std::int64_t last_epoch =
        std::min<std::int64_t>(options.epochs, epoch + math::StepState::kEpochsKept);
    std::int64_t steps = 0;
    // Where a whole epoch fits, runs end with one, which saves launches. That has no effect on the training.
    while (epoch < last_epoch && (steps == 0 || steps + batches <= pace)) {
      const std::int64_t run = std::min(pace, batches - batch);
      program.train(wave.active(), batch, run);
      steps += run;
      batch += run;
      if (batch < batches) break;
      program.end_epoch(wave.active());
      batch = 0;
      ++epoch;
    }
    stream.synchronize();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - queued).count();
    result.seconds += seconds;
    pace = 1 + static_cast<std::int64_t>(static_cast<double>(steps) * kSecondsBetweenLooks / seconds);

    for (const std::int64_t member : wave.look()) {
      if (options.on_member) options.on_member(member);
    }
    if (!options.on_progress) continue;
    const double part =
        (static_cast<double>(epoch) + static_cast<double>(batch) / static_cast<double>(batches)) /
        static_cast<double>(options.epochs);
    const auto left = static_cast<double>(wave.active().members) * (1.0 - part);
    options.on_progress((static_cast<double>(ended_before + members) - left) /
                        static_cast<double>(job.members.size()));
  }
}

}  // namespace

PopulationFitResult train_together(const Job& job) {
  const Blueprint blueprint(job);
  const fused::PopulationProgram program(blueprint.model, blueprint.training, blueprint.validation,
                                         format_of(job.data), blueprint.hardware, job.data.inputs.device());
  PopulationFitResult result;
  for (std::size_t begin = 0, end = 0; begin < job.members.size() && !result.stopped; begin = end) {
    end = end_of_wave(job, blueprint, begin);
    Wave wave = fitted_wave(job, blueprint, begin, end);
    ++result.waves;
    train_wave(job, program, wave, static_cast<std::int64_t>(begin), result);
  }
  return result;
}

}  // namespace hl::population
