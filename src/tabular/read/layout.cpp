#include "tabular/read/layout.hpp"

#include <algorithm>

#include "tabular/read/limits.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

std::size_t filled(const SampleRow& row) { return row.cells.size() - std::ranges::count(row.cells, ""); }

/// The number of cells up to the last that is not empty.
std::size_t extent(const SampleRow& row) {
  std::size_t count = row.cells.size();
  while (count > 0 && row.cells[count - 1].empty()) --count;
  return count;
}

/// Excel's first line `sep=;`.
std::optional<char> announced_separator(const Source& source, std::int64_t skip_lines) {
  Records lines(source, kNoSeparator, skip_lines);
  try {
    if (!lines.next() || lines.cells().empty()) return std::nullopt;
  } catch (const LimitError&) {
    throw;
  } catch (const DataError&) {
    return std::nullopt;  // Reported once the separator is known.
  }
  const std::string line = lower_case(lines.cells()[0]);
  if (line == "sep=") return '\t';  // Trimmed away.
  if (line.size() == 5 && line.starts_with("sep=") && line[4] != '"') return line[4];
  return std::nullopt;
}

/// numpy.savetxt writes its header as a comment.
void uncomment(SampleRow& row, std::size_t width) {
  if (row.cells[0] == "#" && row.cells.size() == width + 1) {
    row.cells.erase(row.cells.begin());
  } else if (row.cells[0].starts_with("# ") && !row.cells[0].starts_with("# of ") &&
             row.cells.size() == width) {
    row.cells[0].erase(0, 2);
  }
}

bool fits(const SampleRow& row, const Layout& layout) {
  return row.cells.size() >= layout.least_width && extent(row) <= layout.width;
}

/// The number of rows above the table. A row that might be data is never taken for a title.
std::size_t count_titles(const Source& source, const Sample& sample, const Layout& layout) {
  const auto is_remark = [&](const SampleRow& row) {
    return row.cells[0].starts_with('#') ||
           (extent(row) == 1 && source.missing.look(row.cells[0]) == Look::Word);
  };
  const auto may_be_title = [&](const SampleRow& row) {
    return !fits(row, layout) || std::ranges::any_of(row.cells, [&](const std::string& cell) {
      return source.missing.look(cell) == Look::Word;
    });
  };
  std::size_t most = 0;
  for (const SampleRow& row : sample) most = std::max(most, fits(row, layout) ? filled(row) : 0);

  // Above a header, spreadsheets pad titles to the table's width.
  for (std::size_t i = 0; i < sample.size(); ++i) {
    if (fits(sample[i], layout) && 2 * filled(sample[i]) > most) {
      if (i == 0) break;
      const std::span above = std::span(sample).first(i);
      const HeaderVerdict verdict = judge_header(source, std::span(sample).subspan(i));
      if (verdict == HeaderVerdict::Header && std::ranges::all_of(above, may_be_title)) return i;
      if (verdict == HeaderVerdict::LikelyHeader && std::ranges::all_of(above, is_remark)) return i;
      break;
    }
  }
  std::size_t titles = 0;
  while (titles + 1 < sample.size() && is_remark(sample[titles]) && !fits(sample[titles], layout)) ++titles;
  return titles;
}

void measure_width(const Sample& sample, Layout& layout) {
  layout.width = usual_width(sample, layout.separator == kNoSeparator ? 1 : 2);
  // A separator may end the rows but not the header.
  const bool last_unused =
      std::ranges::none_of(sample, [&](const SampleRow& row) { return extent(row) == layout.width; });
  layout.least_width = last_unused && layout.width > 1 ? layout.width - 1 : layout.width;
}

void settle_header(const Source& source, std::span<const SampleRow> rows, Layout& layout) {
  const HeaderVerdict verdict = judge_header(source, rows);
  if (!source.options.header && verdict == HeaderVerdict::Unclear) {
    throw file_error(source.path, text("line ", rows[0].line, " may be a header or data (",
                                       quote_list(rows[0].cells), "); pass --header or --no-header"));
  }
  if (!source.options.header.value_or(verdict != HeaderVerdict::Data)) return;
  layout.header = rows[0].cells;
  layout.header.resize(layout.width);
  layout.distinct_header = verdict == HeaderVerdict::Header && is_unlike_data(source, rows);
  const bool numbered = source.missing.look(layout.header.back()) == Look::Number;
  if (!source.options.header && (numbered || verdict != HeaderVerdict::Header)) {
    layout.notes.push_back(
        text("Line ", rows[0].line, " was taken as the header; if it is data, pass --no-header."));
  }
}

/// R's write.table gives no name to its row names, which count up from 1 unless they were set.
bool lacks_row_names_cell(const Sample& sample, const Layout& layout, const ReadOptions& options) {
  const std::vector<std::string>& names = sample[0].cells;
  if (layout.width <= 2 || names.size() + 1 != layout.width || filled(sample[0]) != names.size() ||
      fits(sample[0], layout))
    return false;
  if (options.header) return *options.header;
  const auto is_number = [](const std::string& cell) { return parse_number(cell, '.').has_value(); };
  return sample.size() > 2 && sample[1].cells[0] == "1" && sample[2].cells[0] == "2" &&
         std::ranges::none_of(names, is_number);
}

}  // namespace

Layout detect_layout(const Source& source) {
  const ReadOptions& options = source.options;
  Layout layout;
  layout.skip_lines = options.skip_lines.value_or(0);
  const std::optional<char> announced = announced_separator(source, layout.skip_lines);
  if (announced) ++layout.skip_lines;
  const std::optional<char> given = options.separator ? options.separator : announced;
  layout.separator = given ? *given : detect_separator(source, layout.skip_lines, layout.notes);

  Sample sample = take_sample(source, layout.separator, layout.skip_lines);
  if (sample.size() < 2) {
    // If a fault cut the sample short, that is the thing to report.
    for (Records records(source, layout.separator, layout.skip_lines); records.next();) {
    }
    if (sample.empty()) throw file_error(source.path, "has no rows of data");
  }
  measure_width(sample, layout);
  for (SampleRow& row : sample) {
    if (!row.cells[0].starts_with('#')) break;
    if (layout.width > 1) uncomment(row, layout.width);
  }

  if (lacks_row_names_cell(sample, layout, options)) sample[0].cells.insert(sample[0].cells.begin(), "");
  const std::size_t titles = options.skip_lines ? 0 : count_titles(source, sample, layout);
  const SampleRow& first = sample[titles];
  if (!fits(first, layout)) {
    throw file_error(
        source.path,
        text("line ", first.line, " has ", first.cells.size(), first.cells.size() == 1 ? " cell" : " cells",
             ", but the rows below have ", layout.width, "; if it is a title, pass --skip-lines ", first.line,
             ", and if the cells are split wrongly, pass --separator"));
  }
  if (titles > 0) {
    layout.notes.push_back(text("The table starts on line ", first.line, "; the lines above it, from ",
                                quote(sample[0].cells[0]), ", were skipped."));
  }
  settle_header(source, std::span(sample).subspan(titles), layout);
  if (titles > 0 || !layout.header.empty()) layout.skip_lines = first.line - 1;
  return layout;
}

}  // namespace hl::io
