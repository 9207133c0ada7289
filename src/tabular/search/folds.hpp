// The folds of a cross-validation, and their rows as one data set.
#pragma once

#include <map>

#include "hotloop/table_training.hpp"
#include "tabular/encode/cells.hpp"

namespace hl::io {

struct Folds {
  /// The table's rows that have a target, in ascending order.
  std::vector<std::int64_t> rows;
  std::vector<TableSplit> each;
  /// If there is one, the folds hold out parts of this table, and one network is scored on them all.
  std::optional<Table> validation_table;

  [[nodiscard]] std::int64_t count() const { return std::ssize(each); }
  /// Those that a trial trains. The first is fold 0's, and so on.
  [[nodiscard]] std::int64_t networks() const { return validation_table ? 1 : count(); }
  /// Stands for a fold that trains on all rows.
  [[nodiscard]] std::int64_t whole() const { return count(); }
  [[nodiscard]] Encoder::Rows training(std::int64_t fold) const {
    return fold == whole() || validation_table ? rows : each[fold].training;
  }
  /// Of the fold that trains on the most.
  [[nodiscard]] std::int64_t training_rows() const;
};

/// As deal_folds, or by the settings' validation table.
[[nodiscard]] Folds make_folds(const Table& table, const TableSettings& settings, const Encoder& encoder,
                               std::int64_t count);

/// Throws ValueError if a class has fewer rows than there are folds.
void require_rows_of_each_class(const Table& table, const Encoder& encoder, const Folds& folds);

/// An encoder for each fold, fitted on its training rows alone, and a last one that is fitted on all rows.
/// That one decides which columns they all read, and how the targets are scaled.
struct FoldEncoders {
  FoldEncoders(const Table& table, const Folds& folds, const CellCoder& cells, const EncoderOptions& options,
               Device device);

  std::vector<Encoder> all;
  /// Those of each.
  std::vector<CellFeatures> features;
  /// Has room for the features of each. With one width, the models of all folds can be one population, and
  /// the final model needs no kernels of its own.
  std::int64_t width = 0;
};

/// Trials with equal keys have the same encoders.
using Encoding = std::tuple<int, int, std::string, bool, bool>;
[[nodiscard]] Encoding encoding_of(const TableSettings& settings);

/// The cells of all rows, once, and what each fold makes of them.
class FoldData {
 public:
  /// `encoder` is fitted on all rows. The folds must outlive this.
  FoldData(Table table, const Folds& folds, const Encoder& encoder, Device device);

  /// They are fitted at the first call, and their ramps have a height of 1.
  [[nodiscard]] const FoldEncoders& encoders(const TableSettings& settings);

  /// On the device: the rows of the folds, and then those of their validation table.
  Dataset data;
  // For each network, and then for the whole, rows of `data` as a Member takes them.
  std::vector<Tensor> training;
  std::vector<Tensor> held_out;

 private:
  Table table_;
  const Folds* folds_;
  CellCoder cells_;
  std::map<Encoding, FoldEncoders> encoders_;
};

}  // namespace hl::io
