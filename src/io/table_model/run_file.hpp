// The section of a table model's file that tells how it was trained, and lets that training go on.
#pragma once

#include "hotloop/table_training.hpp"
#include "io/model/archive.hpp"

namespace hl::io {

/// Those that are set, by flag.
[[nodiscard]] Json json_of(const TableSettings& settings);

/// A checksum of the encoded rows, which tells whether a run is resumed on the same ones.
[[nodiscard]] std::uint32_t fingerprint_of(const Dataset& training, const Dataset& validation);

/// With a trainer, the file is a checkpoint.
void save_run(const TableTraining& training, std::uint32_t fingerprint, Trainer* trainer,
              const std::filesystem::path& path);

class SavedRun {
 public:
  explicit SavedRun(const std::filesystem::path& path);

  [[nodiscard]] Encoder encoder() const;
  /// The saved settings. Throws ValueError if `given` contradicts them, but takes its `epochs`.
  [[nodiscard]] TableSettings settings_for(const TableSettings& given, const Table& table) const;
  /// Brings a training that has not begun, and its trainer, to where the saved one was. Returns whether there
  /// is more to do.
  bool restore(TableTraining& training, std::uint32_t fingerprint, Trainer& trainer) const;

 private:
  Archive archive_;
  TableSettings settings_;
  std::vector<Epoch> epochs_;
  std::int64_t best_epoch_ = 0;
  std::int64_t fingerprint_ = 0;
};

}  // namespace hl::io
