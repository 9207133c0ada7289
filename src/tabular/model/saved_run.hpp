// The section of a table model's file that tells how it was trained, and lets that training go on.
#pragma once

#include "formats/model/archive.hpp"
#include "hotloop/table_training.hpp"
#include "tabular/model/kept_copy.hpp"

namespace hl::io {

/// Those that are set, by flag.
[[nodiscard]] Json json_of(const TableSettings& settings);

/// A checksum of the encoded rows, which tells whether a run is resumed on the same ones.
[[nodiscard]] std::uint32_t fingerprint_of(const Dataset& training, const Dataset& validation);

/// Which rows a run trains on, and which it holds out.
struct RunRows {
  std::uint32_t fingerprint = 0;
  /// They were split by split_rows_as_version1, to which a resumed run must stick.
  bool split_as_version1 = false;

  bool operator==(const RunRows&) const = default;
};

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
  std::vector<KeptCopy> kept{};
};

/// Infinite if there is no such epoch, or it was not validated.
[[nodiscard]] double validation_loss_at(std::span<const Epoch> epochs, std::int64_t number);

/// Throws ValueError if the run's checkpoints or its model would pass a limit of the file.
void require_storable_run(const TableTraining& training);

/// With `unfinished`, the file is a checkpoint.
void save_run(const TableTraining& training, RunRows rows, Unfinished* unfinished,
              const std::filesystem::path& path);

class SavedRun {
 public:
  explicit SavedRun(const std::filesystem::path& path);
  /// None if the file is absent, or is anything but the checkpoint of a run.
  [[nodiscard]] static std::optional<SavedRun> checkpoint_at(const std::filesystem::path& path);

  [[nodiscard]] Encoder encoder() const;
  /// The saved settings. Throws ValueError if `given` contradicts them, but takes its `epochs`.
  [[nodiscard]] TableSettings settings_for(const TableSettings& given, const Table& table) const;
  [[nodiscard]] bool is_finished() const;
  [[nodiscard]] RunRows rows() const { return rows_; }
  [[nodiscard]] std::int64_t epochs_done() const { return epochs_.empty() ? 0 : epochs_.back().number; }
  /// Whether a training from the start with these would pass through the saved state.
  [[nodiscard]] bool is_run_of(const TableSettings& settings, RunRows rows) const;
  /// Those that are still there.
  [[nodiscard]] std::vector<KeptCopy> kept_copies() const;
  /// Throws DataError unless `training` has the saved rows, and notes where version 1 saw them otherwise.
  void require_same_rows(TableTraining& training, const Table& table, RunRows rows) const;
  /// Brings a training that has not begun to where the saved one was. Returns whether there is more to do.
  bool restore(TableTraining& training, Unfinished& unfinished) const;

 private:
  Archive archive_;
  TableSettings settings_;
  bool had_validation_table_ = false;
  std::vector<Epoch> epochs_;
  std::int64_t best_epoch_ = 0;
  RunRows rows_;
  std::vector<KeptCopy> kept_;
  /// Without its weights, which need the network.
  std::optional<EarlierBest> earlier_best_;
};

}  // namespace hl::io
