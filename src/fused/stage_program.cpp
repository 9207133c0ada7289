#include "fused/stage_program.hpp"

#include <algorithm>
#include <array>

#include "fused/program.hpp"

namespace hl::fused {

StageProgram::StageProgram(const Model& model, const Sources& sources, const Hardware& hardware,
                           Device device)
    : plan_(model.network.stage),
      copies_(std::ssize(model.stage.copies)),
      multiprocessors_(hardware.multiprocessors),
      launcher_(model, device),
      device_(device) {
  if (plan_.features == 0) return;
  constexpr int kRoomForArguments = 1024;
  const i64 room = std::min(kMostHeldEntries, (hardware.shared_bytes - kRoomForArguments) / 4);
  for (const ColumnPair pair : model.stage.pairs) {
    const i64 entries = entries_.emplace_back(model.stage.tables[pair.table].level.entries);
    if (entries <= room) most_held_ = entries;
  }
  // Those that hold nothing leave the multiprocessor's memory to L1.
  const auto load = [&](const char* name, int threads) {
    return jit::Kernel(sources.stage, name, {threads}, device, jit::Math::Fast);
  };
  const auto load_held = [&](const char* name) {
    return load_kernel(sources.stage, name, {kHoldingThreads, static_cast<int>(4 * most_held_)}, device);
  };
  gather_ = load("stage_gather", kStageThreads);
  if (entries_.empty()) return;
  look_up_ = {load_held("stage_look_up_held"), load("stage_look_up", kStageThreads)};
  if (!sources.trains || plan_.sums == 0) return;
  measure_ = load("stage_measure", kStageThreads);
  scatter_ = {load_held("stage_scatter_held"), load("stage_scatter", kStageThreads)};
  update_ = load("stage_update", kTileWarps * kWarp);
  apply_ = load("stage_apply", kTileWarps * kWarp);
}

void StageProgram::run(const jit::Kernel& kernel, i64 blocks, PairRange range, const Launch& launch) const {
  std::array<void*, 2> parameters{launch.arguments, &range};
  if (blocks > 0)
    kernel.launch(blocks, parameters.data(), launch.early, Stream::current(device_), launch.members);
}

void StageProgram::run(const OnPairs& kernels, const Launch& launch) const {
  // A block should have several rows for each of its threads, and one for each entry that it holds.
  constexpr i64 kFewestHeldRows = 8 * kHoldingThreads;
  const i64 most_entries = launch.rows < kFewestHeldRows ? 0 : std::min(most_held_, launch.rows);
  const i64 held = std::ranges::upper_bound(entries_, most_entries) - entries_.begin();
  if (held > 0) {
    const i64 parts =
        std::clamp<i64>(multiprocessors_ / (2 * held * launch.members), 1, launch.rows / kFewestHeldRows);
    run(kernels.held, 2 * held * parts, {0, static_cast<int>(parts)}, launch);
  }
  const i64 parts = ceil_div<i64>(launch.rows, kDirectRows);
  run(kernels.direct, (std::ssize(entries_) - held) * parts,
      {static_cast<int>(held), static_cast<int>(parts)}, launch);
}

void StageProgram::update_with(const jit::Kernel& kernel, const Launch& launch) const {
  launcher_(kernel, plan_.blocks, launch.arguments, launch.early, launch.members);
}

void StageProgram::forward(const Launch& launch) const {
  if (plan_.features == 0) return;
  const i64 parts = ceil_div<i64>(launch.rows, kStageThreads);
  run(gather_, copies_ * parts, {0, static_cast<int>(parts)}, launch);
  run(look_up_, launch);
}

void StageProgram::backward(const Launch& launch) const {
  if (plan_.sums == 0) return;
  const int chunks = StagePlan::chunks(launch.rows);
  run(measure_, ceil_div(plan_.features * chunks, kStageThreads / kWarp), {0, chunks}, launch);
  run(scatter_, launch);
  update_with(update_, launch);
}

void StageProgram::apply(const Launch& launch) const {
  if (plan_.sums > 0) update_with(apply_, launch);
}

}  // namespace hl::fused
