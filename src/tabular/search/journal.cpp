#include "tabular/search/journal.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <utility>

#include "tabular/model/saved_run.hpp"
#include "tabular/model/table_file.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSuffix = ".trials";
constexpr std::int64_t kJournalVersion = 1;
/// In every heading since a table's numbers are exact.
constexpr const char* kExactKey = "exact";

constexpr std::int64_t kMostKeptValues = std::int64_t{1} << 25U;

/// Four digits each.
std::string hexadecimal_of(const std::vector<std::int16_t>& values) {
  std::string digits;
  digits.reserve(4 * values.size());
  for (const std::int16_t value : values) {
    std::array<char, 5> own{};  // A leading 1 keeps the zeros.
    std::to_chars(own.data(), own.data() + own.size(), 0x10000U | static_cast<std::uint16_t>(value), 16);
    digits.append(&own[1], 4);
  }
  return digits;
}

/// The entry's checksum tells of anything but digits.
std::vector<std::int16_t> values_spelled(const std::string& digits) {
  std::vector<std::int16_t> values;
  for (std::size_t i = 0; i + 4 <= digits.size(); i += 4) {
    std::uint16_t bits = 0;
    std::from_chars(&digits[i], &digits[i + 4], bits, 16);
    values.push_back(static_cast<std::int16_t>(bits));
  }
  return values;
}

bool is_heading(const Json& entry) { return entry.contains(kSweepSection); }

Json lines_in(const fs::path& path, bool with_trials) {
  std::ifstream file(path);
  // Another rank may have just removed it.
  if (!file && fs::exists(path)) throw file_error(path, "cannot be read");
  Json entries = Json::array();
  for (std::string line; std::getline(file, line);) {
    try {
      entries.push_back(parse_json(line));
      if (!with_trials && is_heading(entries.back())) break;
    } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): a torn line costs its trial, and no more.
    }
  }
  return entries;
}

/// The entries of the journals of all ranks. A file that only has a journal's name is passed over.
std::map<fs::path, Json> journals_beside(const fs::path& out, bool with_trials) {
  const std::string stem = out.filename().string() + kSuffix;
  std::map<fs::path, Json> journals;
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(out).parent_path())) {
    const std::string name = entry.path().filename().string();
    const bool of_a_rank = name.starts_with(stem + ".") && name.size() > stem.size() + 1 &&
                           name.find_first_not_of("0123456789", stem.size() + 1) == std::string::npos;
    const fs::path path = out.parent_path() / name;
    std::error_code gone;
    if ((name != stem && !of_a_rank) || !fs::is_regular_file(path, gone)) continue;
    Json entries = lines_in(path, with_trials);
    if (fs::is_empty(path, gone) || std::ranges::any_of(list_in(entries), is_heading))
      journals.emplace(path, std::move(entries));
  }
  return journals;
}

std::string difference(const Json& theirs, const Json& ours) {
  if (theirs.contains("auto") != ours.contains("auto"))
    return theirs.contains("auto") ? "the command auto" : "the command sweep";
  for (const Json* side : {&ours, &theirs}) {
    for (const auto& [flag, value] : side->items()) {
      const Json before = theirs.value(flag, Json());
      if (flag == "rows_crc32" || before == ours.value(flag, Json())) continue;
      return before.is_null() ? text("no --", flag) : text("--", flag, " ", line_of(before));
    }
  }
  return "other data, or other reading flags";
}

}  // namespace

Journal::Journal(const SweepPlan& plan, const SweepRun& run)
    : plan_(&plan),
      run_(&run),
      description_(parse_json(line_of(plan.description))),
      described_(line_of(description_)) {
  if (run.out.empty()) return;
  path_ = run.out.string() + kSuffix + (run.rank == 0 ? "" : text(".", run.rank));
  require_writable(path_);
  const std::map<fs::path, Json> journals = journals_beside(run.out, /*with_trials=*/true);
  if (fs::exists(path_) && !journals.contains(path_))
    throw file_error(path_, "is in the way of the sweep's journal; move it, or choose another --out");

  std::string refusal;
  if (run.resume && fs::exists(run.out)) {
    const Archive archive(run.out);
    if (!archive.has(kSweepSection))
      throw ValueError(run.out.string() + ": cannot be resumed: no sweep made it");
    const std::string differs =
        blaming(run.out, [&] { return take(archive.get(kSweepSection).at("journal")); });
    if (!differs.empty()) refusal = text(run.out.string(), ": cannot be resumed: that sweep had ", differs);
  }
  for (const auto& [path, entries] : journals) {
    for (const Json& entry : entries) {
      if (entry.contains("version") && entry["version"].is_number() && entry["version"] > kJournalVersion)
        throw file_error(path, "is from a newer version of hotloop; move it, or choose another --out");
    }
    const std::string differs = take(entries);
    if (differs.empty()) continue;
    refusal = text(path.string(), ": cannot be resumed: that sweep had ", differs);
    notes_ = {text(path.string(), " holds the trials of a sweep with ", differs,
                   ". They are removed when this one ends.")};
  }
  std::erase_if(rejected_, [&](std::int64_t trial) { return results_.contains(trial); });
  if (!rejected_.empty())
    notes_.push_back(
        text("Stored trials that are damaged, or were trained under other defaults, are passed over: ",
             rejected_.size(), "."));
  if (!rounded_.empty()) {
    notes_.push_back(text("An earlier version scored ", rounded_.size(),
                          " of the stored trials on numbers that it had rounded. That said little of "
                          "the rows' order, so their scores stand."));
  }
  std::erase_if(doubted_, [&](std::int64_t trial) { return results_.contains(trial); });
  if (!doubted_.empty()) {
    notes_.push_back(
        text("An earlier version scored ", doubted_.size(),
             " of the stored trials on numbers whose rounding may have told where a row stands, or on cells "
             "that it misread. Those scores may be too good, so the trials run again."));
  }
  if (run.resume && results_.empty() && !refusal.empty()) throw ValueError(refusal);
}

Json Journal::heading() const {
  return {{kSweepSection, description_}, {"version", kJournalVersion}, {kExactKey, true}};
}

bool Journal::is_of_rounded_rows(const Json& heading) {
  Json theirs = heading[kSweepSection];
  if (heading.contains(kExactKey) || !theirs.contains("rows_crc32") || theirs == description_) return false;
  const Json fingerprint = std::exchange(theirs["rows_crc32"], description_["rows_crc32"]);
  if (theirs != description_) return false;
  if (!rounded_rows_) rounded_rows_.emplace(*plan_);
  return rounded_rows_->may_have(fingerprint);
}

Trial Journal::trial_for(std::int64_t number) const {
  return number <= std::ssize(plan_->sweep.trials) ? plan_->sweep.trials[number - 1]
                                                   : plan_->rounds.back().trial(number);
}

Json Journal::entry_for(std::int64_t trial, const TrialResult& result, const std::string& described,
                        bool with_outputs) const {
  const Trial drawn = trial_for(trial);
  Json entry{{"trial", trial}, {"values", drawn.values}};
  for (const double score : result.scores) entry["scores"].push_back(json_of(score));
  for (const double loss : result.losses) entry["losses"].push_back(json_of(loss));
  if (with_outputs && result.outputs) {
    entry["step"] = result.outputs->step;
    entry["outputs"] = hexadecimal_of(result.outputs->values);
  }
  const std::string covered = described + line_of(json_of(drawn.settings)) + line_of(entry);
  entry["crc32"] = crc32_of(covered);
  return entry;
}

Json Journal::entries(bool with_outputs) const {
  Json all = Json::array();
  all.push_back(heading());
  for (const auto& [trial, result] : results_)
    all.push_back(entry_for(trial, result, described_, with_outputs));
  return all;
}

std::string Journal::take(const Json& entries) {
  std::string differs;
  bool is_anothers = false;
  Json rounded;  // The description, while it is one of rounded rows.
  for (const Json& entry : entries) {
    try {
      if (entry.contains(kSweepSection)) {
        rounded = is_of_rounded_rows(entry) ? entry[kSweepSection] : Json();
        is_anothers = rounded.is_null() && entry[kSweepSection] != description_;
        if (is_anothers) differs = difference(entry[kSweepSection], description_);
        continue;
      }
      TrialResult result;
      for (const Json& score : entry.at("scores")) result.scores.push_back(number_in(score));
      for (const Json& loss : entry.at("losses")) result.losses.push_back(number_in(loss));
      const auto trial = entry.at("trial").get<std::int64_t>();
      // Another sweep's number need not stand for any trial of this one.
      if (is_anothers || trial < 1 || trial > kMaxModels) continue;
      if (plan_->weighs) {
        // A model's file has no outputs, without which a trial cannot be weighed.
        if (!entry.contains("outputs")) continue;
        result.outputs = {entry.at("step").get<double>(),
                          values_spelled(entry["outputs"].get<std::string>())};
      }
      const std::int64_t folds = plan_->folds.count();
      const std::int64_t values = result.outputs ? std::ssize(result.outputs->values) : 0;
      const bool is_whole = std::ssize(result.scores) == folds && std::ssize(result.losses) == folds &&
                            (values == 0 || values == plan_->held_out.sampled_values());
      if (!is_whole || entry != entry_for(trial, result, rounded.is_null() ? described_ : line_of(rounded),
                                          plan_->weighs)) {
        rejected_.insert(trial);
      } else if (rounded.is_null()) {
        results_.emplace(trial, std::move(result));
      } else if (rounded_rows_ &&
                 rounded_rows_->vouch_for(rounded["rows_crc32"], trial_for(trial).settings)) {
        if (results_.emplace(trial, std::move(result)).second) rounded_.insert(trial);
      } else {
        doubted_.insert(trial);
      }
    } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): as for a torn line.
    } catch (const ValueError&) {       // NOLINT(bugprone-empty-catch)
    }
  }
  return differs;
}

const KeptOutputs& Journal::outputs_of(std::int64_t trial) const {
  static const KeptOutputs none;
  const std::optional<KeptOutputs>& outputs = results_.at(trial).outputs;
  return outputs ? *outputs : none;
}

void Journal::add(std::int64_t trial, TrialResult result) {
  kept_values_ += plan_->held_out.sampled_values();
  if (!plan_->weighs && kept_values_ > kMostKeptValues) result.outputs.reset();
  const TrialResult& kept = results_.emplace(trial, std::move(result)).first->second;
  if (path_.empty()) return;
  if (!file_.is_open()) {
    file_.open(path_, std::ios::app);
    // The first line break ends a line that was torn.
    file_ << '\n' << line_of(heading()) << '\n';
  }
  if (!(file_ << line_of(entry_for(trial, kept, described_, plan_->weighs)) << '\n' << std::flush))
    throw file_error(path_, "cannot be written: " + std::generic_category().message(errno));
}

int Journal::share() {
  if (!run_->all_gather) return 1;
  const std::vector<std::string> messages = run_->all_gather(line_of(entries(plan_->weighs)));
  for (std::size_t rank = 0; rank < messages.size(); ++rank) {
    const std::string differs = take(parse_json(messages[rank]));
    if (!differs.empty())
      throw ValueError(text("the ranks run different sweeps: rank ", rank, " has ", differs));
  }
  return static_cast<int>(messages.size());
}

void Journal::put(const Sweep& sweep, Archive& archive) const {
  Json members = Json::array();
  for (const std::int64_t trial : sweep.chosen)
    members.push_back({{"trial", trial}, {"settings", json_of(plan_->sweep.trials[trial - 1].settings)}});
  archive.put(kSweepSection, {{"measure", sweep.measure},
                              {"searched", sweep.searched},
                              {"members", members},
                              {"journal", entries(/*with_outputs=*/false)}});
}

void Journal::remove() {
  if (path_.empty()) return;
  file_.close();
  std::error_code ignored;  // Another rank may have been quicker.
  for (const auto& [path, entries] : journals_beside(run_->out, /*with_trials=*/false))
    fs::remove(path, ignored);
}

}  // namespace hl::io
