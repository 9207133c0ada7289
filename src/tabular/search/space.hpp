// The search space, and the trials that are drawn from it.
#pragma once

#include "hotloop/sweep.hpp"
#include "tabular/search/axis.hpp"

namespace hl::io {

class Space {
 public:
  /// `encoder` is fitted on the table, and each trial trains on about `rows` rows. Throws ValueError for a
  /// space that is empty, or has a value that makes no sense.
  /// What `fixed` sets is left out of a `preset` search, and of the default one that an empty `search` stands
  /// for.
  Space(TableSettings fixed, const std::vector<std::string>& search, const Table& table, Encoder encoder,
        std::int64_t rows, bool preset = false);

  [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }
  /// The number of different trials; none if a range makes it endless.
  [[nodiscard]] std::optional<std::int64_t> size() const;
  /// It follows from the seed and its number alone, and its settings are checked. The combinations of the
  /// grids take turns, in a random order.
  [[nodiscard]] Trial trial(std::int64_t number) const;

 private:
  void add(const Axis& axis);
  [[nodiscard]] TableSettings completed(TableSettings settings) const;
  void check(const TableSettings& settings) const;

  TableSettings fixed_;
  Encoder encoder_;
  std::int64_t rows_;
  std::int64_t table_rows_;
  std::int64_t table_columns_;
  /// What the axes change.
  TableSettings start_;
  std::vector<Axis> axes_;
  std::int64_t combinations_ = 1;
};

}  // namespace hl::io
