// Tries each separator. The right one gives rows of equal width, and leaves numbers and dates whole.
#include <algorithm>
#include <map>

#include "tabular/read/layout.hpp"
#include "tabular/read/limits.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr std::size_t kSampleRows = 200;
constexpr std::size_t kSampleBytes = std::size_t{1} << 18;

struct Trial {
  char separator = kNoSeparator;
  std::size_t width = 1;
  /// Every row has that width.
  bool uniform = false;
  /// The share of rows that have it, from the first that does.
  double regular = 0.0;
  /// The share of those rows' characters that are in numbers, dates and missing values.
  double parsed = 0.0;
  /// Cells end in another separator, so this one only pads.
  bool pads = false;
  /// Most rows have a cell that is several values with blanks between them.
  bool packs = false;

  [[nodiscard]] double score() const { return regular * (1 + parsed); }
};

/// Two whole numbers with one blank between them are rather a code, such as 114 55.
bool is_packed(const Source& source, std::string_view cell) {
  const auto blanks = std::ranges::count(cell, ' ');
  if (blanks == 0 || (blanks == 1 && cell.find('.') == std::string_view::npos)) return false;
  if (source.missing.look(cell) != Look::Word) return false;
  for (; !cell.empty(); cell = trim(cell)) {
    const std::string_view part = cell.substr(0, cell.find(' '));
    if (source.missing.look(part) == Look::Word) return false;
    cell.remove_prefix(part.size());
  }
  return true;
}

/// Whether a model's file has this many columns, with its target or without.
bool suits_model(const Schema& schema, std::size_t width) {
  return width == schema.entries.size() || width + 1 == schema.entries.size();
}

Trial try_separator(const Source& source, char separator, std::int64_t skip_lines) {
  const Sample sample = take_sample(source, separator, skip_lines);
  Trial trial{.separator = separator, .width = usual_width(sample, 2)};
  std::size_t titles = 0;
  std::size_t matches = 0;
  std::size_t padded = 0;
  std::size_t packed = 0;
  double letters = 0;
  for (const SampleRow& row : sample) {
    if (row.cells.size() != trial.width) {
      titles += matches == 0 ? 1 : 0;
      continue;
    }
    ++matches;
    padded += row.cells[0].ends_with(',') || row.cells[0].ends_with(';') ? 1 : 0;
    packed += std::ranges::any_of(row.cells, [&](const std::string& cell) { return is_packed(source, cell); })
                  ? 1
                  : 0;
    for (const std::string& cell : row.cells) {
      letters += static_cast<double>(cell.size());
      if (source.missing.look(cell) != Look::Word) trial.parsed += static_cast<double>(cell.size());
    }
  }
  trial.uniform = matches == sample.size();
  trial.parsed /= std::max(letters, 1.0);
  trial.pads = 2 * padded > matches;
  trial.packs = packed > 0 && 2 * packed >= matches;
  if (matches > 1 || sample.size() <= 3) {
    trial.regular =
        static_cast<double>(matches) / static_cast<double>(std::max<std::size_t>(1, sample.size() - titles));
  }
  return trial;
}

/// Whether every line but a header is one number with a decimal comma, as the user or the header implies.
bool is_one_column_of_decimals(const Source& source, std::int64_t skip_lines) {
  const Sample lines = take_sample(source, kNoSeparator, skip_lines);
  const auto fits = [&](const SampleRow& row) {
    return source.missing.among_numbers(row.cells[0]) || parse_number(row.cells[0], ',');
  };
  if (lines.size() < 2 || !std::all_of(lines.begin() + 1, lines.end(), fits)) return false;
  if (lines[0].cells[0].find(',') != std::string::npos)
    return source.options.decimal == ',' && fits(lines[0]);
  if (source.options.decimal) return source.options.decimal == ',';
  throw file_error(source.path, text("line ", lines[1].line,
                                     " and those after it may be one column with decimal "
                                     "commas or two columns; pass --decimal , or --separator ,"));
}

}  // namespace

Sample take_sample(const Source& source, char separator, std::int64_t skip_lines) {
  Sample sample;
  try {
    Records records(source, separator, skip_lines);
    while (sample.size() < kSampleRows && (records.bytes() < kSampleBytes || sample.size() < 4) &&
           records.next()) {
      const Cells& cells = records.cells();
      if (std::ranges::all_of(cells, &std::string_view::empty)) continue;
      sample.push_back({records.line(), {cells.begin(), cells.end()}});
    }
  } catch (const LimitError&) {
    throw;
  } catch (const DataError&) {
    return sample;  // The fault may be the wrong separator's.
  }
  return sample;
}

std::size_t usual_width(const Sample& sample, std::size_t least) {
  std::map<std::size_t, std::size_t> counts;
  for (const SampleRow& row : sample) ++counts[row.cells.size()];
  std::size_t usual = 1;
  std::size_t most = 0;
  for (const auto& [width, count] : counts) {
    if (width < least || count < most) continue;
    usual = width;
    most = count;
  }
  return usual;
}

char detect_separator(const Source& source, std::int64_t skip_lines, std::vector<std::string>& notes) {
  std::vector<Trial> trials;
  for (const char separator : {'\t', ';', ',', '|'}) {
    const Trial trial = try_separator(source, separator, skip_lines);
    if (trial.width > 1 && trial.regular >= 0.5 && !trial.pads) trials.push_back(trial);
  }
  const bool has_tabs = !trials.empty() && trials[0].separator == '\t';
  // Text seldom holds a tab on every line by chance, however many commas it has.
  if (has_tabs && trials[0].uniform && !trials[0].packs) return '\t';

  const Trial blanks = try_separator(source, kBlanks, skip_lines);
  if (has_tabs && trials[0].packs) {
    const bool suits = source.schema == nullptr || (suits_model(*source.schema, blanks.width) &&
                                                    !suits_model(*source.schema, trials[0].width));
    if (blanks.regular == 1 && blanks.uniform >= trials[0].uniform && suits) {
      notes.emplace_back(
          "Cells were split at blanks as well as at tabs; if that is wrong, pass --separator tab.");
      return kBlanks;
    }
    if (trials[0].uniform) return '\t';
  }
  const bool blanks_fit = blanks.width > 1 && blanks.regular >= 0.5 && !blanks.pads;
  if (trials.empty()) {
    const Trial whole = try_separator(source, kNoSeparator, skip_lines);
    if (blanks_fit && (blanks.parsed > whole.parsed || (blanks.uniform && blanks.parsed == whole.parsed)))
      return kBlanks;
    // Rows so uneven that no separator fits are reported, unless the first shows there is only one column.
    for (const char separator : {'\t', ';', ','}) {
      const Sample sample = take_sample(source, separator, skip_lines);
      if (sample.empty() || sample[0].cells.size() > 1) return separator;
    }
    return kNoSeparator;
  }

  const auto rank = [](const Trial& trial) {
    return std::pair(trial.score() + (trial.uniform ? 0.5 : 0), trial.width);
  };
  const Trial best = *std::ranges::max_element(trials, {}, rank);
  if (blanks_fit && blanks.parsed > 0.9 && blanks.score() > best.score() && blanks.uniform >= best.uniform)
    return kBlanks;
  for (const Trial& other : trials) {
    if (other.separator == best.separator || rank(other) != rank(best)) continue;
    throw file_error(source.path, text("its lines split as well at '", best.separator, "' as at '",
                                       other.separator, "'; pass --separator"));
  }
  if (best.separator == ',' && best.width == 2 && is_one_column_of_decimals(source, skip_lines))
    return kNoSeparator;
  return best.separator;
}

}  // namespace hl::io
