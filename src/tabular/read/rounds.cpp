#include "tabular/read/rounds.hpp"

#include <algorithm>
#include <utility>

#include "kernels/cpu/parallel.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

using Faults = std::vector<std::exception_ptr>;

/// Calls `body` for each index below `count`, on the pool's threads, and returns what each call threw.
template <class Body>
Faults try_in_parallel(std::size_t count, const Body& body) {
  Faults faults(count);
  cpu::parallel_for(static_cast<cpu::i64>(count), 1, [&](cpu::i64 begin, cpu::i64 end) {
    for (cpu::i64 i = begin; i < end; ++i) {
      try {
        body(static_cast<std::size_t>(i));
      } catch (...) {
        faults[i] = std::current_exception();
      }
    }
  });
  return faults;
}

/// The position behind the first line end from `position` on, or the text's end.
std::size_t next_line(std::string_view text, std::size_t position) {
  while (position < text.size() && text[position] != '\n' && text[position] != '\r') ++position;
  if (position >= text.size()) return text.size();
  return position + (text.substr(position).starts_with("\r\n") ? 2 : 1);
}

Records above_data(const Source& source, const Layout& layout) {
  Records records(source, layout.separator, layout.skip_lines);
  if (!layout.header.empty()) records.next();
  return records;
}

}  // namespace

Rounds::Rounds(const Source& source, const Layout& layout, Pacing pacing)
    : Rounds(source, layout, pacing, above_data(source, layout)) {}

Rounds::Rounds(const Source& source, const Layout& layout, Pacing pacing, Records&& top)
    : pacing_(pacing),
      suspect_line_(top.suspect_line()),
      window_(std::move(top).rest()),
      pieces_(pacing.pieces, DataRows(source, layout)) {}

/// The pieces' borders, from 0.
std::vector<std::size_t> Rounds::cut() const {
  // A file that is about to be refused is not worth the threads' memory.
  const std::size_t most = window_.failed() ? 1 : pacing_.pieces;
  const std::string_view text = window_.text();
  std::vector<std::size_t> borders{0};
  while (borders.size() <= most && borders.back() < text.size())
    borders.push_back(next_line(text, borders.back() + pacing_.piece_bytes - 1));
  return borders;
}

void Rounds::accept(DataRows& piece, std::int64_t lines_above) {
  piece.place(lines_above, piece.size() > 0 ? std::exchange(blanks_, 0) : 0);
  blanks_ += piece.blanks_below();
  rows_ += piece.blanks_above() + static_cast<std::int64_t>(piece.size());
  skipped_ += piece.skipped();
  lookalikes_ += piece.lookalikes();
  if (suspect_line_ == 0) suspect_line_ = piece.suspect_line();
}

/// False if the window holds no whole row.
bool Rounds::split(const Prepare& prepare) {
  const std::vector<std::size_t> borders = cut();
  const auto split_piece = [&](std::size_t i, std::size_t begin, std::int64_t lines_above) {
    pieces_[i].split(window_, begin, borders[i + 1], lines_above);
    if (prepare) prepare(i, pieces_[i]);
  };
  const Faults faults =
      try_in_parallel(borders.size() - 1, [&](std::size_t i) { split_piece(i, borders[i], 0); });

  std::size_t position = 0;
  std::int64_t lines = lines_above_ = window_.lines_above();
  // A piece that stops short has met a row that goes on past the window.
  for (count_ = 0; count_ < faults.size() && position >= borders[count_]; ++count_) {
    if (faults[count_] || position != borders[count_]) split_piece(count_, position, lines);
    DataRows& piece = pieces_[count_];
    accept(piece, lines);
    position = piece.stop();
    lines += piece.lines();
  }
  window_.drop(position, lines - window_.lines_above());
  return position > 0;
}

bool Rounds::next(const Prepare& prepare) {
  for (window_.fill(pacing_.pieces * pacing_.piece_bytes); !window_.exhausted(); window_.extend()) {
    if (split(prepare)) return true;
  }
  return false;
}

void Rounds::for_columns(std::size_t columns, const std::function<void(std::size_t)>& body) const {
  const std::size_t groups = count_ > 1 ? std::min(columns, pacing_.pieces) : 1;
  const Faults faults = try_in_parallel(groups, [&](std::size_t group) {
    for (std::size_t i = columns * group / groups; i < columns * (group + 1) / groups; ++i) body(i);
  });
  for (const std::exception_ptr& fault : faults) {
    if (fault) std::rethrow_exception(fault);
  }
}

std::vector<std::string> Rounds::notes() const {
  std::vector<std::string> notes;
  if (skipped_ > 0)
    notes.push_back(text("Comments and repeats of the header were skipped: ", skipped_, " in all."));
  if (lookalikes_ > 0) {
    notes.push_back(text("Rows that equal the header were kept as data: ", lookalikes_,
                         " in all. If files were joined, remove them."));
  }
  if (suspect_line_ > 0) {
    notes.push_back(text("The quoted cell that starts on line ", suspect_line_,
                         " looks like rows; if it is, a quote is astray."));
  }
  return notes;
}

}  // namespace hl::io
