// The section of a table model's file that tells how it was trained, and lets that training go on.
#pragma once

#include "hotloop/table_training.hpp"
#include "io/model/archive.hpp"
#include "io/table_model/kept_copy.hpp"

namespace hl::io {

/// Those that are set, by flag.
[[nodiscard]] Json json_of(const TableSettings& settings);

/// A checksum of the encoded rows, which tells whether a run is resumed on the same ones.
[[nodiscard]] std::uint32_t fingerprint_of(const Dataset& training, const Dataset& validation);

/// Early stopping's best from before a change of --epochs, which later epochs have to beat.
struct EarlierBest {
  std::int64_t epoch = 0;
  double loss = 0.0;
  Tensor weights{};
};

/// What a checkpoint holds beyond a finished run.
struct Unfinished {
  Trainer trainer;
  std::optional<EarlierBest> earlier_best{};
  std::optional<KeptCopy> kept{};
};

/// Infinite if there is no such epoch, or it was not validated.
[[nodiscard]] double validation_loss_at(std::span<const Epoch> epochs, std::int64_t number);

/// With `unfinished`, the file is a checkpoint.
void save_run(const TableTraining& training, std::uint32_t fingerprint, Unfinished* unfinished,
              const std::filesystem::path& path);

class SavedRun {
 public:
  explicit SavedRun(const std::filesystem::path& path);

  [[nodiscard]] Encoder encoder() const;
  /// The saved settings. Throws ValueError if `given` contradicts them, but takes its `epochs`.
  [[nodiscard]] TableSettings settings_for(const TableSettings& given, const Table& table) const;
  [[nodiscard]] bool is_finished() const;
  /// Brings a training that has not begun to where the saved one was. Returns whether there is more to do.
  bool restore(TableTraining& training, std::uint32_t fingerprint, Unfinished& unfinished) const;

 private:
  Archive archive_;
  TableSettings settings_;
  std::vector<Epoch> epochs_;
  std::int64_t best_epoch_ = 0;
  std::int64_t fingerprint_ = 0;
  std::optional<KeptCopy> kept_;
  /// Without its weights, which need the network.
  std::optional<EarlierBest> earlier_best_;
};

}  // namespace hl::io
