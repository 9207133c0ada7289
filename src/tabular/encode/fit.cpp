// Chooses the columns that a model reads.
#include <algorithm>

#include "formats/file.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/encode/guide.hpp"
#include "tabular/read/date.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {
namespace {

using Role = Schema::Role;

constexpr int kMaxBins = 1024;
/// A table of pixels has hundreds of columns with the same thing to say.
constexpr int kMaxRemarks = 10;

Schema make_schema(const TableData& table, const EncoderOptions& options) {
  Schema schema{.entries = {}, .naming = table.naming, .padded = table.padded, .options = table.options};
  for (const ColumnData& column : table.columns)
    schema.entries.push_back({column.name, Role::Input, column.format});
  const std::vector<std::string> names = table.names();
  for (const std::string& name : options.drop)
    schema.entries[find_column(names, name, "--drop")].role = Role::Unused;
  const auto assign = [&](const std::string& name, Role role, const char* flag) {
    Schema::Entry& entry = schema.entries[find_column(names, name, flag)];
    if (entry.role == Role::Unused && role == Role::Target)
      throw ValueError("--drop names the target, " + quote(entry.name));
    if (entry.role == Role::Target)
      throw ValueError(text(flag, " names ", quote(entry.name), ", which is a target already"));
    if ((role == Role::Weight || !options.more_targets.empty()) && entry.format.type != ColumnType::Numeric) {
      throw ValueError(text(role == Role::Weight ? "--weight" : "each of several targets",
                            " must hold numbers, but ", quote(entry.name), " was read as ",
                            to_string(entry.format.type)));
    }
    entry.role = role;
  };
  assign(options.target, Role::Target, "--target");
  for (const std::string& name : options.more_targets) assign(name, Role::Target, "--target");
  if (!options.weight.empty()) assign(options.weight, Role::Weight, "--weight");
  return schema;
}

/// Gathers what there is to say about columns, one note for each different thing.
class Remarks {
 public:
  void add(const std::string& column, const ColumnFit& fit) {
    if (fit.clamped > 0) clamped_columns_.push_back(column);
    clamped_ += fit.clamped;
    if (fit.note.empty()) return;
    if (!fit.features.empty()) {
      if (++remarks_ <= kMaxRemarks) notes_.push_back("Column " + quote(column) + " " + fit.note + ".");
      return;
    }
    const auto reason = static_cast<std::size_t>(reasons_.add(fit.note));
    if (reason == left_out_.size()) left_out_.emplace_back();
    left_out_[reason].push_back(column);
  }

  void append_to(std::vector<std::string>& notes) const {
    for (std::int32_t i = 0; i < reasons_.size(); ++i) {
      const bool many = left_out_[i].size() > 1;
      notes.push_back(text(many ? "Each of the columns " : "Column ", quote_list(left_out_[i]),
                           " was left out: ", reasons_[i], "."));
    }
    notes.insert(notes.end(), notes_.begin(), notes_.end());
    if (remarks_ > kMaxRemarks)
      notes.push_back(text(remarks_ - kMaxRemarks, " more columns have far-out values or rare categories."));
    if (clamped_ > 0)
      notes.push_back(text(kClampNote, clamped_, " in all, in ", quote_list(clamped_columns_), "."));
  }

 private:
  Dictionary reasons_;
  std::vector<std::vector<std::string>> left_out_;
  std::vector<std::string> notes_;
  int remarks_ = 0;
  std::vector<std::string> clamped_columns_;
  std::int64_t clamped_ = 0;
};

/// For a later file that gives these dates with short years.
int first_year_around(const Profile& dates) {
  Years years;
  years.add({.year = year_of(dates.low)});
  years.add({.year = year_of(dates.high)});
  return years.first_year();
}

/// If the inputs are `settled`, none is left out.
void fit_inputs(const TableData& table, Encoder::Rows rows, const EncoderOptions& options, bool settled,
                EncoderData& encoder) {
  std::vector<Schema::Entry>& entries = encoder.schema.entries;
  // In y = f(x) for x = 1, 2, 3, ..., the counter is the point.
  const bool lone = std::ranges::count(entries, Role::Input, &Schema::Entry::role) == 1;
  const std::size_t time =
      options.time.empty() ? kNoColumn : find_column(table.names(), options.time, "--time");
  std::vector<const ColumnData*> dates;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (options.for_later_dates && entries[i].role == Role::Input &&
        entries[i].format.type == ColumnType::Date)
      dates.push_back(&table.columns[i]);
  }
  Remarks remarks;
  std::optional<Guide> targets;
  const Guide* guide = options.binning != Binning::Quantile || options.category_means
                           ? &targets.emplace(table, encoder, rows)
                           : nullptr;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].role != Role::Input) continue;
    const ColumnData& column = table.columns[i];
    if (!column.problem.empty()) throw DataError(column.problem + "; or leave it out with --drop");
    ColumnFit fit;
    if (column.is_categorical()) {
      fit = fit_categories(column, rows, options, guide, settled || column.format.declared);
    } else if (!settled && !lone && numbers_identify_rows(column, rows, i == 0)) {
      fit.note = "it looks like an identifier or a row number; to keep it, pass --numeric";
    } else if (const ColumnData* date = settled ? nullptr : date_repeated_by(column, dates, rows)) {
      fit.note = "it repeats the dates in " + quote(date->name) + "; to keep it, pass --numeric";
    } else {
      fit = fit_numbers(column, rows, options, guide);
      const bool is_date = std::ranges::count(dates, &column) > 0;
      if (is_date || i == time) hold_trend(fit);
      if (is_date) add_seasons(fit, time != kNoColumn);
    }
    if (settled && fit.features.empty()) fit = {{{.kind = Feature::Kind::Missing}}, ""};
    remarks.add(column.name, fit);
    if (fit.features.empty()) {
      entries[i].role = Role::Unused;
      continue;
    }
    for (Feature& feature : fit.features) {
      feature.column = static_cast<int>(encoder.columns.size());
      encoder.features.push_back(std::move(feature));
    }
    encoder.columns.push_back({column.name, column.format.type});
    encoder.profiles.emplace_back(fit.profile);
    if (Format& format = entries[i].format; format.type == ColumnType::Date && format.first_year == 0)
      format.first_year = first_year_around(fit.profile);
  }
  remarks.append_to(encoder.notes);
}

/// With only constant inputs a model can still learn the target's mean, and that is better than a refusal.
bool keep_a_constant(const TableData& table, const Schema& asked, Encoder::Rows rows, EncoderData& encoder) {
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const ColumnData& column = table.columns[i];
    if (asked.entries[i].role != Role::Input || column.is_categorical()) continue;
    const double value = column.numbers[rows[0]];
    const auto same = [&](std::int64_t row) { return column.numbers[row] == value; };
    if (!is_tame(value) || !std::ranges::all_of(rows, same)) continue;
    encoder.schema.entries[i].role = Role::Input;
    encoder.columns.push_back({column.name, column.format.type});
    encoder.profiles.emplace_back();
    encoder.features.push_back({.shift = value});
    encoder.notes.emplace_back("No column varies, so the model gives every row the same answer.");
    return true;
  }
  return false;
}

EncoderData fit_encoder(const TableData& table, Encoder::Rows rows, const EncoderOptions& options,
                        const EncoderData* settled = nullptr) {
  check_encoder_options(options);
  check_rows(table, rows);
  const Schema asked = settled != nullptr ? settled->schema : make_schema(table, options);
  const std::vector<std::string> names = table.names();
  std::vector<const ColumnData*> targets{&table.columns[find_column(names, options.target, "--target")]};
  for (const std::string& name : options.more_targets)
    targets.push_back(&table.columns[find_column(names, name, "--target")]);
  const ColumnData& target = *targets[0];

  std::vector<std::int64_t> labelled(rows.begin(), rows.end());
  for (const ColumnData* own : targets) {
    require_sound(*own);
    std::erase_if(labelled, [&](std::int64_t row) { return is_missing(*own, row); });
  }
  const std::size_t unlabelled = rows.size() - labelled.size();
  if (labelled.empty() && targets.size() > 1)
    throw file_error(table.path, "no training row has a value for every target");
  if (labelled.empty())
    throw file_error(table.path, "no training row has a value for the target " + quote(target.name));

  EncoderData encoder;
  encoder.schema = asked;
  if (settled != nullptr) {
    encoder.target = settled->target;
    encoder.more_targets = settled->more_targets;
    encoder.class_keys = settled->class_keys;
  } else {
    fit_target(table, target, labelled, targets.size() > 1 ? Task::Regress : options.task, encoder);
    for (const ColumnData* own : std::span(targets).subspan(1))
      encoder.more_targets.push_back(fit_amounts(table, *own, labelled));
  }
  if (unlabelled > 0)
    encoder.notes.push_back(
        text("Rows without a target were left out: ", unlabelled, " of ", rows.size(), "."));
  fit_inputs(table, labelled, options, settled != nullptr, encoder);
  if (encoder.features.empty() && !keep_a_constant(table, asked, labelled, encoder)) {
    std::string problem = "has no column to learn from besides the target.";
    for (const std::string& note : std::span(encoder.notes).subspan(1)) problem += " " + note;
    throw file_error(table.path, problem);
  }
  return encoder;
}

}  // namespace

void check_encoder_options(const EncoderOptions& options) {
  if (options.target.empty()) throw ValueError("--target must name the column to predict");
  if (!options.more_targets.empty() && options.task == Task::Classify)
    throw ValueError("--task classify takes one --target; several must be amounts");
  if (options.more_targets.size() >= kMaxTargets)
    throw ValueError(text("--target names more than the limit of ", kMaxTargets, " columns"));
  if (options.numeric_bins < 0 || options.numeric_bins > kMaxBins) {
    throw ValueError(text("numeric_bins must be from 0 to ", kMaxBins, ", not ", options.numeric_bins));
  }
  if (const double scale = options.ramp_scale.value_or(1.0); !(scale >= 1e-6 && scale <= 1e6))
    throw ValueError(text("--ramp-scale must be from 1e-6 to 1e6, but is ", scale));
  if (options.max_categories < 1)
    throw ValueError(text("max_categories must be positive, not ", options.max_categories));
}

Encoder EncoderData::fit_like(const Encoder& whole, const Table& table, Encoder::Rows rows,
                              const EncoderOptions& options) {
  return Encoder(std::make_shared<const EncoderData>(
      fit_encoder(TableData::of(table), rows, options, whole.data_.get())));
}

}  // namespace io

Encoder Encoder::fit(const Table& table, Rows rows, const EncoderOptions& options) {
  return Encoder(std::make_shared<const io::EncoderData>(io::fit_encoder(*table.data_, rows, options)));
}

Encoder Encoder::fit(const Table& table, const EncoderOptions& options) {
  return fit(table, io::all_rows(table), options);
}

}  // namespace hl
