// Takes the data of a text file in rounds, each of several pieces that are split side by side.
#pragma once

#include <functional>

#include "tabular/read/rows.hpp"

namespace hl::io {

/// A piece is cut at a line end, on the guess that a row starts there. If the piece before shows otherwise,
/// because the line end was in quotes, or if the piece has a fault, it is split again from the right place
/// and line. So neither the rows nor the errors depend on the cuts or on the threads.
class Rounds {
 public:
  /// Gets a piece's place in the round, and its rows, whose lines are not yet known.
  using Prepare = std::function<void(std::size_t piece, const DataRows& rows)>;

  Rounds(const Source& source, const Layout& layout, Pacing pacing);

  /// Moves to the next round; false at the end. `prepare` runs on the thread that has just split a piece, and
  /// again if the piece is split again.
  bool next(const Prepare& prepare = {});

  /// The round's pieces, in order.
  [[nodiscard]] std::span<const DataRows> pieces() const { return std::span(pieces_).first(count_); }
  /// Calls `body` for each index below `columns`, on several threads if the round is worth that.
  void for_columns(std::size_t columns, const std::function<void(std::size_t)>& body) const;

  /// Whether this round is known to be the last.
  [[nodiscard]] bool ended() const { return window_.exhausted(); }
  [[nodiscard]] std::int64_t lines_above() const { return lines_above_; }
  // Of all rounds so far; see DataRows.
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  Rounds(const Source& source, const Layout& layout, Pacing pacing, Records&& top);

  [[nodiscard]] std::vector<std::size_t> cut() const;
  bool split(const Prepare& prepare);
  void accept(DataRows& piece, std::int64_t lines_above);

  Pacing pacing_;
  std::int64_t suspect_line_;
  TextWindow window_;
  /// The first `count_` are in use.
  std::vector<DataRows> pieces_;
  std::size_t count_ = 0;
  std::int64_t lines_above_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t skipped_ = 0;
  std::int64_t lookalikes_ = 0;
  /// Blank lines since the last row.
  std::int64_t blanks_ = 0;
};

}  // namespace hl::io
