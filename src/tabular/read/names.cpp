// Column names: finding, completing and quoting them.
#include <algorithm>
#include <charconv>
#include <map>

#include "hotloop/error.hpp"
#include "tabular/read/data.hpp"
#include "tabular/read/unicode.hpp"
#include "tensor/text.hpp"

namespace hl::io {

std::size_t find_column(std::span<const std::string> names, std::string_view name_or_index,
                        std::string_view flag) {
  const auto named = std::ranges::find(names, name_or_index);
  if (named != names.end()) return named - names.begin();
  const auto alike = std::ranges::find(names, composed(name_or_index), composed);
  if (alike != names.end()) return alike - names.begin();
  std::size_t index = 0;
  const char* const first = std::to_address(name_or_index.begin());
  const char* const last = first + name_or_index.size();
  const auto [end, error] = std::from_chars(first, last, index);
  if (error == std::errc{} && end == last && index < names.size()) return index;
  throw ValueError(text(flag, ": there is no column ", quote(name_or_index), "; the ", names.size(),
                        " columns, counted from 0, are ", quote_list(names)));
}

void make_names_unique(std::vector<std::string>& names, std::vector<std::string>& notes) {
  Dictionary taken;
  std::vector<std::size_t> unsettled;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::int32_t before = taken.size();
    if (names[i].empty() || taken.add(names[i]) < before) unsettled.push_back(i);
  }
  std::map<std::string, int> repeats;
  std::vector<std::string> renamed;
  for (const std::size_t i : unsettled) {
    const bool blank = names[i].empty();
    const std::string stem = blank ? std::to_string(i) : names[i];
    names[i] = stem;
    while (taken.find(names[i]) != Dictionary::kAbsent)
      names[i] = stem + "." + std::to_string(++repeats[stem]);
    taken.add(names[i]);
    if (!blank) renamed.push_back(names[i]);
  }
  if (!renamed.empty()) notes.push_back("Repeated column names were numbered: " + quote_list(renamed) + ".");
}

void ColumnNotes::add(const std::string& column, const std::string& remark) {
  constexpr std::size_t kMostNotes = 20;
  if (remark.empty()) return;
  if (notes_.size() < kMostNotes) {
    notes_.push_back("Column " + quote(column) + " " + remark + ".");
  } else if (further_columns_.empty() || further_columns_.back() != column) {
    further_columns_.push_back(column);
  }
}

void ColumnNotes::append_to(std::vector<std::string>& notes) const {
  notes.insert(notes.end(), notes_.begin(), notes_.end());
  if (!further_columns_.empty())
    notes.push_back("There is more of this kind to say on the columns " + quote_list(further_columns_) + ".");
}

std::string quote(std::string_view cell) {
  constexpr std::size_t kLongest = 60;
  std::string shown = to_utf8(cell);
  if (shown.size() > kLongest) {
    std::size_t end = kLongest;
    while ((shown[end] & 0xC0) == 0x80) --end;
    shown.resize(end);
    shown += "...";
  }
  std::ranges::replace_if(shown, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, ' ');
  return "'" + shown + "'";
}

std::string quote_list(std::span<const std::string> names) {
  constexpr std::size_t kShown = 20;
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), kShown))) {
    if (!list.empty()) list += ", ";
    list += quote(name);
  }
  return names.size() > kShown ? text(list, " and ", names.size() - kShown, " more") : list;
}

}  // namespace hl::io
