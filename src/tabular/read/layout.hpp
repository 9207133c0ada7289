// Where the table lies in a text file, judged from the first rows.
#pragma once

#include "tabular/read/records.hpp"
#include "tabular/read/source.hpp"

namespace hl::io {

struct SampleRow {
  std::int64_t line;
  std::vector<std::string> cells;
};

/// The first rows that are not empty. It ends early at a fault, which reading the file then reports.
using Sample = std::vector<SampleRow>;

[[nodiscard]] Sample take_sample(const Source& source, char separator, std::int64_t skip_lines);
/// The most frequent number of cells that is at least `least`, or 1.
[[nodiscard]] std::size_t usual_width(const Sample& sample, std::size_t least);
[[nodiscard]] char detect_separator(const Source& source, std::int64_t skip_lines,
                                    std::vector<std::string>& notes);

enum class HeaderVerdict { Header, LikelyHeader, Unclear, Data };

/// Judges the first row against the others.
[[nodiscard]] HeaderVerdict judge_header(const Source& source, std::span<const SampleRow> rows);
/// Whether no row of data could equal the first row.
[[nodiscard]] bool is_unlike_data(const Source& source, std::span<const SampleRow> rows);

struct Layout {
  char separator = ',';
  /// Lines above the header, or above the data if there is none.
  std::int64_t skip_lines = 0;
  /// A row has `width` cells. It may have more that are empty, or lack a last one that is never used.
  std::size_t width = 0;
  std::size_t least_width = 0;
  /// Empty if there is no header.
  std::vector<std::string> header;
  /// A row that equals the header cannot be data.
  bool distinct_header = false;
  std::vector<std::string> notes;
};

[[nodiscard]] Layout detect_layout(const Source& source);

}  // namespace hl::io
