// Rows as one number for each column, from which the features are made as each batch is gathered. They take
// as little memory as the table, however many bins and categories there are, and serve any encoder that reads
// the same columns.
#pragma once

#include "math/expansion.hpp"
#include "tabular/encode/encoder_data.hpp"

namespace hl::io {

/// One encoder's features as functions of the cells.
struct CellFeatures {
  /// With each feature multiplied by its gain, if there are any, and with zeros up to `width`.
  [[nodiscard]] detail::Expansion expansion(std::int64_t width, std::span<const double> gains = {}) const;

  std::vector<math::ExpandedFeature> features;
  Tensor table;
};

class CellCoder {
 public:
  /// `encoder` was fitted on some rows of the table.
  CellCoder(Encoder encoder, Table table);

  /// As Encoder::encode, but with the cells as the inputs. `rows` are usable ones, of any table.
  [[nodiscard]] Dataset encode(const Table& table, Encoder::Rows rows) const;
  /// For an encoder that was fitted on `rows`. Under it, a category's mean leaves out a share of those rows
  /// that includes the row at hand, since a network would learn to trust a mean that holds its own answer.
  [[nodiscard]] CellFeatures features_of(const Encoder& encoder, Encoder::Rows rows) const;

 private:
  /// A number x is stored as (x - centre) * unit.
  struct Scale {
    double centre = 0.0;
    double unit = 1.0;
  };

  Encoder encoder_;
  Table table_;
  std::vector<const ColumnData*> columns_;
  std::vector<Scale> scales_;
};

}  // namespace hl::io
