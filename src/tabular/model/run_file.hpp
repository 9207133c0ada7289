// TableRun::out through one training: the run that it may hold, its checkpoints, and at last the model.
#pragma once

#include "tabular/model/output_lock.hpp"
#include "tabular/model/saved_run.hpp"

namespace hl::io {

/// With an empty `out`, it reads and writes nothing.
class RunFile {
 public:
  /// Locks the file, and reads it if the run resumes.
  explicit RunFile(const TableRun& run);

  [[nodiscard]] const std::optional<SavedRun>& saved() const { return saved_; }
  /// Brings a training that has not begun to where the saved one was, and notes what will become of the file.
  /// Returns whether there is more to do.
  [[nodiscard]] bool begin(TableTraining& training, Unfinished& unfinished, const Table& table,
                           const Dataset& data, const Dataset& validation);
  void save_checkpoint(const TableTraining& training, Unfinished& unfinished);
  void save_model(const TableTraining& training, const Unfinished& unfinished) const;

 private:
  /// For a file that the run does not go on with. Also takes over the copies that a checkpoint in it has
  /// kept.
  void plan_to_replace(TableTraining& training, std::vector<KeptCopy>& kept);

  const TableRun* run_;
  std::filesystem::path out_;
  OutputLock lock_;
  std::optional<SavedRun> saved_;
  RunRows rows_;
  /// What the first checkpoint keeps of the file that it replaces.
  std::optional<KeptCopy> copy_;
  /// Until the run has done as many, the file is the better checkpoint.
  std::int64_t epochs_to_match_ = 0;
};

}  // namespace hl::io
