// What an Encoder is a handle to, and the steps of fitting one.
#pragma once

#include <cmath>
#include <functional>

#include "hotloop/encoder.hpp"
#include "tabular/read/schema.hpp"

namespace hl::io {

/// What an input held in training, by which a later file is judged. The range leaves out far-out values.
struct Profile {
  /// The share of the rows.
  double missing = 0.0;
  double low = 0.0;
  double high = 0.0;
  double interquartile_range = 0.0;
};

struct Guide;

struct EncoderData {
  Schema schema;
  /// The schema's inputs.
  std::vector<InputColumn> columns;
  /// One for each of those. A model may have been stored without them.
  std::vector<std::optional<Profile>> profiles;
  std::vector<Feature> features;
  TargetColumn target;
  std::vector<TargetColumn> more_targets;
  /// For labels that are numbers, their label_key in ascending order, so that 1.0 matches 1.
  std::vector<double> class_keys;
  std::vector<std::string> notes;

  [[nodiscard]] static const EncoderData& of(const Encoder& encoder) { return *encoder.data_; }
  /// The features of one of `columns`.
  [[nodiscard]] std::span<const Feature> features_of(std::size_t input) const;

  /// Where a table has `columns`.
  [[nodiscard]] std::vector<const ColumnData*> inputs_in(const Table& table) const;
  /// In the order of the table that was fitted on.
  [[nodiscard]] std::vector<const ColumnData*> targets_in(const Table& table) const;
  /// As Encoder::encode, for rows that are all usable, and without the inputs.
  [[nodiscard]] static Dataset encode_targets(const Encoder& encoder, const Table& table, Encoder::Rows rows);
  /// Where a table has one of `columns`.
  [[nodiscard]] const ColumnData& input_in(const Table& table, std::size_t input) const;
  /// As Encoder::encode_inputs, but one of `columns` takes its cells from `donors`, which are as many rows.
  [[nodiscard]] Tensor encode_inputs(const Table& table, Encoder::Rows rows, std::size_t input,
                                     Encoder::Rows donors) const;

  /// As Encoder::read, but holds only a part of the rows at a time. If it throws, `notes` has those on the
  /// rows so far.
  static void read_in_parts(const Encoder& encoder, const std::filesystem::path& path,
                            const ReadOptions& options, const std::function<void(const Table&)>& each_part,
                            std::vector<std::string>& notes);

  /// As Encoder::fit, but reads the columns that `whole` reads, whatever these rows make of them, and has its
  /// targets.
  [[nodiscard]] static Encoder fit_like(const Encoder& whole, const Table& table, Encoder::Rows rows,
                                        const EncoderOptions& options);
};

/// The most columns that one model predicts.
inline constexpr std::size_t kMaxTargets = 1000;

/// Whether a number can take part in statistics. Past fp32's range, its square might overflow.
[[nodiscard]] inline bool is_tame(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max();
}

/// The same for a fraction whether or not it has been through fp32.
[[nodiscard]] inline double label_key(double value) {
  return value == std::floor(value) || !is_tame(value) ? value : static_cast<float>(value);
}

[[nodiscard]] inline bool is_missing(const ColumnData& column, std::int64_t row) {
  return column.is_categorical() ? column.codes[row] == Dictionary::kAbsent : std::isnan(column.numbers[row]);
}

void softmax_in_place(std::span<double> logits);

void check_encoder_options(const EncoderOptions& options);
void check_rows(const TableData& table, Encoder::Rows rows);
/// Throws the column's problem, if it has one.
void require_sound(const ColumnData& column);
/// Throws for an infinite target.
[[nodiscard]] double target_value(const TableData& table, const ColumnData& column, std::int64_t row);

/// The mean and the deviation of a numeric target.
[[nodiscard]] TargetColumn fit_amounts(const TableData& table, const ColumnData& column, Encoder::Rows rows);
/// With as many digits as an fp32 output has to say.
[[nodiscard]] std::string format_amount(double value, const TargetColumn& target);
/// Sets the target and its class keys, and notes the task. Every row has a target.
void fit_target(const TableData& table, const ColumnData& column, Encoder::Rows rows, Task task,
                EncoderData& encoder);

/// The features of one column. Their `column` is left unset.
struct ColumnFit {
  std::vector<Feature> features;
  /// The end of a sentence that starts with the column's name: why there are no features, or what to know.
  std::string note;
  Profile profile{};
  /// The number of cells.
  std::int64_t clamped = 0;
};

/// In standard deviations.
inline constexpr double kClamp = 10.0;
/// A network follows a trend however far out a row lies, and can be far wrong there. Ramps end with the
/// training range, so beside them the standardized value can end early.
inline constexpr double kClampBesideRamps = 3.0;

/// Starts the note on those.
constexpr std::string_view kClampNote =
    "Values more than 10 standard deviations from the mean were clamped: ";

// In these two, `guide` is that of `rows`. It may be null unless the options need it.

[[nodiscard]] ColumnFit fit_numbers(const ColumnData& column, Encoder::Rows rows,
                                    const EncoderOptions& options, const Guide* guide);
/// Unless it is `wanted`, a column of identifiers or free text gets no features.
[[nodiscard]] ColumnFit fit_categories(const ColumnData& column, Encoder::Rows rows,
                                       const EncoderOptions& options, const Guide* guide, bool wanted);
/// The one of `dates` that a numeric column repeats in another unit, such as years with a fraction, or null.
[[nodiscard]] const ColumnData* date_repeated_by(const ColumnData& column,
                                                 std::span<const ColumnData* const> dates,
                                                 Encoder::Rows rows);
/// A network's trend beyond the times that it has seen is arbitrary, so a later one counts as the last of
/// those, and an earlier one as the first. A date's cycles go on.
void hold_trend(ColumnFit& fit);
/// The year's cycle for dates that cover only some months, whose season a network would take for a trend.
/// If the model `forecasts`, and no season has come twice, that cycle takes the trend's place.
void add_seasons(ColumnFit& dates, bool forecasts);
/// Whether a numeric column only tells rows apart. `first` says that it is the table's first.
[[nodiscard]] bool numbers_identify_rows(const ColumnData& column, Encoder::Rows rows, bool first);

/// For each of a column's words, the index of its feature among the column's own, or Dictionary::kAbsent.
[[nodiscard]] std::vector<std::int32_t> match_features(const Dictionary& words,
                                                       std::span<const Feature> features);

/// Likewise, its place among the categories of a feature of means.
[[nodiscard]] std::vector<std::int32_t> match_means(const Dictionary& words, const Feature& feature);

/// The words of a name such as "PassengerId" or "row_no", in lower case.
[[nodiscard]] std::vector<std::string> name_words(std::string_view name);

}  // namespace hl::io
