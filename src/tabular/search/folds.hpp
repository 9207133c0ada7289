// The folds of a cross-validation, and their rows as one data set.
#pragma once

#include "hotloop/encoder.hpp"

namespace hl::io {

struct Folds {
  /// The table's rows that have a target, in ascending order.
  std::vector<std::int64_t> rows;
  /// For each of those, the fold that holds it out.
  std::vector<std::int64_t> fold_of;
  std::int64_t count = 0;

  /// Of the fold that trains on the most.
  [[nodiscard]] std::int64_t training_rows() const { return std::ssize(rows) - std::ssize(rows) / count; }
};

/// Gives each fold the same share of every class, or of every range of values. Throws ValueError if there are
/// more folds than rows, or than a class has.
[[nodiscard]] Folds make_folds(const Table& table, const Encoder& encoder, std::int64_t count,
                               std::uint64_t seed);

/// An encoder for each fold, fitted on its training rows alone, and a last one that is fitted on all rows.
/// That one decides which columns they all read.
struct FoldEncoders {
  FoldEncoders(const Table& table, const Folds& folds, const EncoderOptions& options);

  [[nodiscard]] const Encoder& whole() const { return all.back(); }

  std::vector<Encoder> all;
  /// Has room for the features of each. With one width, the models of all folds can be one population, and
  /// the final model needs no kernels of its own.
  std::int64_t width = 0;
};

/// The rows of `folds` once for each encoder, padded with zeros to `width`.
[[nodiscard]] Dataset stack_encodings(const Table& table, const Folds& folds,
                                      const std::vector<Encoder>& encoders, std::int64_t width);

/// All rows once for each fold, as encoded by what that fold's training rows teach.
struct FoldData {
  FoldData(const Table& table, const Folds& folds, const EncoderOptions& options);

  struct Fold {
    // Rows of `data`.
    Tensor training;
    Tensor held_out;
    /// What the target was divided by.
    double deviation = 1.0;
  };

  Dataset data;
  std::vector<Fold> each;
};

}  // namespace hl::io
