// Keeps the results of the trials that have ended, so that none is repeated.
//
// A journal has a line of JSON for each result, and a line that describes the sweep wherever a run began. It
// only grows, so a kill can tear no more than its last line. Each result has a checksum that also covers the
// description and all the trial's settings: one that is damaged, is another sweep's, or was trained under
// other defaults is passed over.
#pragma once

#include <fstream>
#include <map>
#include <set>

#include "formats/model/archive.hpp"
#include "tabular/search/plan.hpp"
#include "tabular/search/rounded_rows.hpp"

namespace hl::io {

class Journal {
 public:
  /// Reads what earlier runs left, and writes nothing.
  Journal(const SweepPlan& plan, const SweepRun& run);

  /// By the trials' numbers.
  [[nodiscard]] const std::map<std::int64_t, TrialResult>& results() const { return results_; }
  /// Tells of another sweep's journal, which this one will replace, and of results that are passed over.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  /// On return it outlasts a kill. Unless the plan weighs its trials, their outputs are kept only in memory,
  /// and only while those take little of it.
  void add(std::int64_t trial, TrialResult result);
  /// Of a trial that has ended. They have no values if it diverged, or if they were not kept.
  [[nodiscard]] const KeptOutputs& outputs_of(std::int64_t trial) const;
  void keep_outputs(std::int64_t trial, const TrialResult& again) {
    results_.at(trial).outputs = again.outputs;
  }

  /// Gives each rank what all have, and returns their number. Throws ValueError if they run different sweeps.
  int share();
  /// Records how the model was found, which also lets a later sweep resume from its file.
  void put(const Sweep& sweep, Archive& archive) const;
  /// Deletes the journals of all ranks.
  void remove();

 private:
  /// The line that describes the sweep.
  [[nodiscard]] Json heading() const;
  [[nodiscard]] Trial trial_for(std::int64_t number) const;
  /// `described` is the line of the description that it stands under.
  [[nodiscard]] Json entry_for(std::int64_t trial, const TrialResult& result, const std::string& described,
                               bool with_outputs) const;
  /// Whether a heading is this sweep's, from before a table's numbers were exact.
  [[nodiscard]] bool is_of_rounded_rows(const Json& heading);
  /// The description and all results.
  [[nodiscard]] Json entries(bool with_outputs) const;
  /// Returns how the last other sweep that it came across differs from this one; empty if there was none.
  std::string take(const Json& entries);

  const SweepPlan* plan_;
  const SweepRun* run_;
  Json description_;
  std::string described_;
  std::map<std::int64_t, TrialResult> results_;
  std::int64_t kept_values_ = 0;
  /// Trials of this sweep whose checksum failed.
  std::set<std::int64_t> rejected_;
  /// Made when a heading asks for it.
  std::optional<RoundedRows> rounded_rows_;
  // Trials that were scored on rounded rows: those that are taken, and those whose scores may be too good.
  std::set<std::int64_t> rounded_;
  std::set<std::int64_t> doubted_;
  std::vector<std::string> notes_;
  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace hl::io
