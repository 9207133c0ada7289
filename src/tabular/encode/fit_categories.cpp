// Features of a column of categories, and the signs of a column that only tells rows apart.
#include <algorithm>
#include <array>
#include <numeric>

#include "tabular/encode/encoder_data.hpp"
#include "tabular/encode/guide.hpp"
#include "tabular/read/cell.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Fewer rows than this may all differ by chance.
constexpr std::int64_t kEnoughRows = 20;

bool is_identifier_name(std::string_view name) {
  constexpr auto kLast = std::to_array<std::string_view>({"id", "uid", "uuid", "key"});
  constexpr auto kCounters =
      std::to_array<std::string_view>({"idx", "index", "no", "nr", "num", "number", "row", "rowid",
                                       "rownames", "serial", "unnamed", "instant"});
  const std::vector<std::string> words = name_words(name);
  if (words.empty()) return name == "#";
  return words[0] == "id" || std::ranges::count(kLast, words.back()) > 0 ||
         std::ranges::count(kCounters, words.back()) > 0;
}

/// A feature for each of the guide's numbers.
void add_means(const ColumnData& column, Encoder::Rows rows, const Guide& guide,
               std::vector<Feature>& features) {
  const std::vector<std::int32_t> usual = usual_codes(column);
  std::vector<GuideSums> sums(usual.size());
  std::vector<bool> occurs(usual.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (is_missing(column, rows[i])) continue;
    sums[usual[column.codes[rows[i]]]].add(guide, i);
    occurs[usual[column.codes[rows[i]]]] = true;
  }
  for (std::size_t i = 0; i < guide.width; ++i) {
    Feature& own = features.emplace_back(Feature{.kind = Feature::Kind::Mean});
    for (std::int32_t code = 0; code < column.words.size(); ++code) {
      if (!occurs[code]) continue;
      own.categories.emplace_back(column.words[code]);
      own.means.push_back(std::round(sums[code].shrunk_mean(i) * 1e4) / 1e4);  // Short in a file.
    }
  }
}

}  // namespace

std::vector<std::string> name_words(std::string_view name) {
  std::vector<std::string> words;
  bool in_word = false;
  bool after_lower = false;
  for (const char letter : name) {
    const bool lower = letter >= 'a' && letter <= 'z';
    const bool upper = letter >= 'A' && letter <= 'Z';
    const bool alphabetic = lower || upper || (letter & 0x80) != 0;
    if (alphabetic && (!in_word || (upper && after_lower))) words.emplace_back();
    if (alphabetic) words.back() += letter;
    in_word = alphabetic;
    after_lower = lower;
  }
  for (std::string& word : words) word = lower_case(word);
  return words;
}

bool numbers_identify_rows(const ColumnData& column, Encoder::Rows rows, bool first) {
  const bool named_so = column.named && is_identifier_name(column.name);
  if (column.format.type != ColumnType::Numeric || column.format.declared ||
      !(named_so || (first && !column.named))) {
    return false;
  }
  std::vector<std::int64_t> once(rows.begin(), rows.end());  // A bootstrap repeats rows.
  std::ranges::sort(once);
  once.erase(std::ranges::unique(once).begin(), once.end());
  std::vector<double> values;
  for (const std::int64_t row : once) {
    const double x = column.numbers[row];
    if (std::isnan(x)) continue;
    if (x != std::floor(x)) return false;
    values.push_back(x);
  }
  if (std::ssize(values) < (named_so ? 3 : kEnoughRows)) return false;
  std::ranges::sort(values);
  const double range = values.back() - values[0];
  const auto repeats = std::ranges::unique(values).size();
  if (named_so) return repeats * 10 <= values.size();
  // Without a name to go by, it has to look like the row numbers of this table or of one it was split from.
  return repeats == 0 && range <= 2.0 * static_cast<double>(column.rows);
}

ColumnFit fit_categories(const ColumnData& column, Encoder::Rows rows, const EncoderOptions& options,
                         const Guide* guide, bool wanted) {
  const std::vector<std::int64_t> counts = column.count_categories(rows);
  const std::int64_t present = std::reduce(counts.begin(), counts.end());
  const bool any_missing = present < std::ssize(rows);
  std::vector<std::int32_t> codes;
  std::int64_t blanks = 0;
  for (std::int32_t code = 0; code < column.words.size(); ++code) {
    if (counts[code] == 0) continue;
    codes.push_back(code);
    blanks += std::ranges::count(column.words[code], ' ');
  }
  const std::int64_t distinct = std::ssize(codes);
  if (distinct == 0) return {{}, "it is empty"};
  if (distinct == 1 && !any_missing) return {{}, "it is constant"};
  const bool prose = blanks >= 3 * distinct;
  if (!wanted && present >= kEnoughRows && distinct * (prose ? 5 : 3) > present * (prose ? 1 : 2)) {
    return {{},
            text(prose ? "it looks like free text" : "it looks like an identifier", ", with ", distinct,
                 " different cells in ", present, " rows, such as ", quote(column.words[codes[0]]),
                 "; to keep it, pass --categorical")};
  }

  // A category seen once can only be memorized.
  if (present >= 100 && distinct > 10)
    std::erase_if(codes, [&](std::int32_t code) { return counts[code] == 1; });
  const auto spelling = [&](std::int32_t code) { return column.words[code]; };
  std::ranges::sort(codes, {}, [&](std::int32_t code) { return std::pair(-counts[code], spelling(code)); });
  const bool has_means = options.category_means && std::ssize(codes) > options.max_categories;
  codes.resize(std::min<std::size_t>(codes.size(), options.max_categories));
  std::ranges::sort(codes, {}, spelling);

  ColumnFit fit;
  fit.profile.missing = 1 - static_cast<double>(present) / static_cast<double>(rows.size());
  for (const std::int32_t code : codes) {
    fit.features.push_back({.kind = Feature::Kind::Equals, .category = std::string(spelling(code))});
  }
  if (any_missing) fit.features.push_back({.kind = Feature::Kind::Missing});
  if (has_means) {
    add_means(column, rows, *guide, fit.features);
    fit.note = text("has ", distinct, " categories; each counts by its mean target, and the ", codes.size(),
                    " most frequent also get a feature each");
  } else if (fit.features.empty()) {
    fit.note = "no category comes twice";
  } else if (std::ssize(codes) < distinct) {
    fit.note =
        text("has ", distinct, " categories; all but the ", codes.size(), " most frequent count as unknown");
  }
  return fit;
}

}  // namespace hl::io
