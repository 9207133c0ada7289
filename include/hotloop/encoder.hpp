// The preprocessing that lives in a model: from a table's cells to tensors, and from outputs back again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotloop/dataset.hpp"
#include "hotloop/table.hpp"

namespace hl {

namespace io {
struct EncoderData;
}

enum class Task : std::uint8_t { Auto, Classify, Regress };

/// "auto", "classify" or "regress".
[[nodiscard]] std::string to_string(Task task);
[[nodiscard]] Task parse_task(std::string_view name);

/// Where a numeric column's ramps lie.
enum class Binning : std::uint8_t {
  Quantile,
  Tree,   ///< Where a decision tree on the column splits, so a column that says little gets few.
  Mixed,  ///< There, and between some quantiles of each column that the tree splits at all.
};

struct EncoderOptions {
  /// The column to predict, by name or index.
  std::string target{};
  /// Columns to leave out, by name or index.
  std::vector<std::string> drop{};
  Task task = Task::Auto;
  /// If 2 or more, each numeric column also gets up to this many ramps between its training quantiles.
  int numeric_bins = 0;
  /// A column's most frequent categories get a feature each, up to this many.
  int max_categories = 100;
  /// Further numeric columns to predict. With any, the task is to regress.
  std::vector<std::string> more_targets{};
  /// The column that says how much each row counts, if any. It is no input.
  std::string weight{};
  /// The column that orders the rows, if the model is for later ones.
  std::string time{};
  /// Whether to apply the rules of docs/tables.md that keep answers sound on later dates.
  bool for_later_dates = true;
  Binning binning = Binning::Quantile;
  /// If set, each ramp has this height and a mean of 0. Otherwise it runs from 0 to 1.
  /// The standardized value then ends at 3 deviations, and leaves the tails to the ramps.
  std::optional<double> ramp_scale{};
  /// A column with more than `max_categories` also gets each category's mean target.
  bool category_means = false;
};

/// A column that the model reads.
struct InputColumn {
  std::string name{};
  ColumnType type = ColumnType::Numeric;
};

/// How one of the model's inputs follows from a cell x: computed in double, then rounded to fp32.
struct Feature {
  enum class Kind : std::uint8_t {
    Scaled,   ///< clamp((x - shift) * scale, low, high), or `fill` if x is missing.
    Sine,     ///< sin((x - shift) * scale), or `fill` if x is missing. Only dates have these.
    Missing,  ///< 1 if x is missing, otherwise 0.
    Equals,   ///< 1 if x is `category`, otherwise 0.
    Mean,     ///< The one of `means` whose place x has among `categories`, or 0 if it has none.
  };

  Kind kind = Kind::Scaled;
  /// An index into Encoder::columns().
  int column = 0;
  double shift = 0.0;
  double scale = 1.0;
  double low = 0.0;
  double high = 0.0;
  double fill = 0.0;
  std::string category{};
  std::vector<std::string> categories{};
  std::vector<double> means{};

  bool operator==(const Feature&) const = default;
};

/// What the model predicts.
struct TargetColumn {
  std::string name{};
  /// Never Auto.
  Task task = Task::Classify;
  /// For Classify, the label of each output, as the training file spelled it.
  std::vector<std::string> classes{};
  /// For Regress, the value in the user's units is output * deviation + mean.
  double mean = 0.0;
  double deviation = 1.0;
};

/// Rows, sorted by what their target cell holds.
struct TargetRows {
  /// The rows that Encoder::encode keeps, in its order.
  std::vector<std::int64_t> usable{};
  /// Rows with a label that training never saw. No model gets these right, so a score counts them as wrong.
  std::vector<std::int64_t> unseen{};
  /// Rows that lack any of the targets.
  std::vector<std::int64_t> missing{};
};

/// A handle to what was learned from training rows. It never changes, so threads may share it.
///
/// A table's columns are matched by name or, if it or the training file has no header, by position. A column
/// that is needed but absent, or that has a problem, raises DataError.
class Encoder {
 public:
  using Rows = std::span<const std::int64_t>;

  /// Learns from those of `rows` that have a target, and from no others.
  [[nodiscard]] static Encoder fit(const Table& table, Rows rows, const EncoderOptions& options);
  [[nodiscard]] static Encoder fit(const Table& table, const EncoderOptions& options);

  /// Throws DataError unless `json` describes a whole and consistent encoder.
  [[nodiscard]] static Encoder from_json(std::string_view json);
  [[nodiscard]] std::string to_json() const;

  /// Reads a file as read_table does, but under the column types and spellings of the training file. Rows of
  /// empty cells are kept, so that predictions line up with the file.
  [[nodiscard]] Table read(const std::filesystem::path& path, const ReadOptions& options = {}) const;
  /// What the training file was read with, wherever `given` leaves an option unset. For reading it again.
  [[nodiscard]] ReadOptions training_options(ReadOptions given = {}) const;

  /// [rows, features] in fp32 on the CPU, a row for every row. The target column is not needed.
  [[nodiscard]] Tensor encode_inputs(const Table& table, Rows rows) const;
  [[nodiscard]] Tensor encode_inputs(const Table& table) const;
  /// The usable rows, on the CPU, with int32 labels [rows] or standardized fp32 targets [rows, targets],
  /// and with their weights.
  [[nodiscard]] Dataset encode(const Table& table, Rows rows) const;
  [[nodiscard]] Dataset encode(const Table& table) const;
  /// fp32 [rows] on the CPU. Undefined unless training had a column of weights, and the table has it too.
  /// Throws DataError for a weight that is missing, negative or infinite.
  [[nodiscard]] Tensor encode_weights(const Table& table, Rows rows) const;
  [[nodiscard]] TargetRows target_rows(const Table& table, Rows rows) const;
  [[nodiscard]] TargetRows target_rows(const Table& table) const;

  /// A model's outputs, [rows, outputs()], as the user's labels or as numbers in the user's units. Several
  /// targets follow each other within a row.
  [[nodiscard]] std::vector<std::string> decode(const Tensor& outputs) const;
  /// The same outputs as [rows, outputs()] of probabilities, or of amounts in the user's units.
  [[nodiscard]] std::vector<double> values(const Tensor& outputs) const;

  [[nodiscard]] const std::vector<InputColumn>& columns() const noexcept;
  /// One for each input of the model, in order. Those of one column are adjacent.
  [[nodiscard]] const std::vector<Feature>& features() const noexcept;
  /// The first of `targets`.
  [[nodiscard]] const TargetColumn& target() const noexcept;
  [[nodiscard]] std::vector<TargetColumn> targets() const;
  /// The name of the column of weights, or an empty string.
  [[nodiscard]] std::string weight() const;
  /// The number of classes, or of numeric targets.
  [[nodiscard]] std::int64_t outputs() const noexcept;
  /// The task and the reason for it, then what was left out or limited, in sentences for the user.
  [[nodiscard]] const std::vector<std::string>& notes() const noexcept;

 private:
  friend struct io::EncoderData;

  explicit Encoder(std::shared_ptr<const io::EncoderData> data) : data_(std::move(data)) {}

  std::shared_ptr<const io::EncoderData> data_;
};

}  // namespace hl
