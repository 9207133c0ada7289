#include "tabular/model/run_file.hpp"

#include "layers/model_storage.hpp"
#include "tabular/model/settings.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// The first is what the stopped runs set out to replace. Of their checkpoints, the latest is enough.
constexpr std::size_t kMostCopies = 2;

}  // namespace

RunFile::RunFile(const TableRun& run) : run_(&run), out_(run.out), lock_(out_) {
  if (run.resume && out_.empty()) throw ValueError("--resume needs --out");
  if (!out_.empty()) remove_needless_copies(out_);
  if (run.resume && std::filesystem::exists(out_)) saved_.emplace(out_);
}

bool RunFile::begin(TableTraining& training, Unfinished& unfinished, const Table& table, const Dataset& data,
                    const Dataset& validation) {
  if (out_.empty()) return true;
  rows_ = {fingerprint_of(data, validation), saved_ && saved_->rows().split_as_version1};
  if (saved_) {
    saved_->require_same_rows(training, table, rows_);
    if (!saved_->restore(training, unfinished)) return false;
    if (std::optional<EarlierBest>& best = unfinished.earlier_best; best && saved_->rows() != rows_) {
      // Its loss is that of rounded numbers, which may be out of an honest model's reach.
      const TableModel earlier(training.model.encoder(), training.model.network().clone());
      ModelStorage::of(earlier.network()).values.copy_from(best->weights);
      best->loss = trainer_for(training.settings, *run_, earlier, data).evaluate(validation).loss;
    }
  } else if (run_->resume) {
    training.notes.emplace_back("There is nothing to resume, so training starts anew.");
  }
  if (!saved_ || saved_->is_finished()) plan_to_replace(training, unfinished.kept);
  return true;
}

void RunFile::plan_to_replace(TableTraining& training, std::vector<KeptCopy>& kept) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(out_, absent)) return;
  std::vector<std::string>& notes = training.notes;
  const std::string replaced = out_.string() + " exists, and will be replaced. ";
  if (const std::optional<SavedRun> stopped = SavedRun::checkpoint_at(out_)) {
    kept = stopped->kept_copies();
    note_copies(kept, out_, notes);
    if (stopped->is_run_of(training.settings, rows_)) {
      epochs_to_match_ = stopped->epochs_done();
      notes.push_back(text(replaced, "It holds this same run after ", epochs_to_match_,
                           " epochs, and stays until those are done again; --resume would skip them."));
      return;
    }
  }
  copy_ = KeptCopy::planned_for(out_);
  notes.push_back(text(replaced, "If this run stops early, the old file is kept as ",
                       copy_->path_beside(out_).string(), "."));
  if (kept.size() >= kMostCopies)
    notes.push_back(text("That takes the place of ", kept.back().path_beside(out_).string(), "."));
}

void RunFile::save_checkpoint(const TableTraining& training, Unfinished& unfinished) {
  if (out_.empty() || std::ssize(training.epochs) < epochs_to_match_) return;
  const auto save = [&] { save_run(training, rows_, &unfinished, out_); };
  if (!copy_) return save();
  std::vector<KeptCopy>& kept = unfinished.kept;
  std::vector<KeptCopy> superseded;
  if (kept.size() >= kMostCopies) {
    superseded.push_back(kept.back());
    kept.pop_back();
  }
  kept.push_back(*copy_);
  copy_.reset();
  save_in_place_of(superseded, out_, [&] { kept.back().keep_through(out_, save); });
}

void RunFile::save_model(const TableTraining& training, const Unfinished& unfinished) const {
  if (!out_.empty())
    save_in_place_of(unfinished.kept, out_, [&] { save_run(training, rows_, nullptr, out_); });
}

}  // namespace hl::io
