#include "tabular/read/spellings.hpp"

#include <algorithm>
#include <array>

#include "tabular/read/cell.hpp"
#include "tabular/read/unicode.hpp"

namespace hl::io {
namespace {

/// 1.000 is not among them, since it may be a thousand.
constexpr auto kZeroFractions = std::to_array<std::string_view>({"", ".0", ".00", ".000000", ",0", ",00"});
constexpr std::array<std::array<std::string_view, 3>, 2> kBooleans{
    {{"true", "True", "TRUE"}, {"false", "False", "FALSE"}}};

/// The length of the sign and digits that the word starts with; 0 unless it is a whole number.
std::size_t whole_part(std::string_view word) {
  const std::size_t sign = word.starts_with('-') ? 1 : 0;
  const std::size_t end = std::find_if_not(word.begin() + sign, word.end(), is_digit) - word.begin();
  return end > sign && std::ranges::count(kZeroFractions, word.substr(end)) > 0 ? end : 0;
}

}  // namespace

std::vector<std::string> other_spellings(std::string_view word) {
  std::vector<std::string> others;
  const auto add = [&](std::string other) {
    if (other != word && std::ranges::count(others, other) == 0) others.push_back(std::move(other));
  };
  if (const std::size_t digits = whole_part(word); digits > 0) {
    for (const std::string_view zeros : kZeroFractions)
      add(std::string(word.substr(0, digits)).append(zeros));
  } else if (std::ranges::any_of(word, [](unsigned char byte) { return byte >= 0x80; })) {
    add(composed(word));
    add(decomposed(word));
  }
  for (const auto& forms : kBooleans) {
    if (std::ranges::count(forms, word) == 0) continue;
    for (const std::string_view form : forms) add(std::string(form));
  }
  return others;
}

std::vector<std::int32_t> match_words(const Dictionary& words, std::span<const std::string_view> categories) {
  std::vector<std::int32_t> matches(words.size(), Dictionary::kAbsent);
  const auto claim = [&](std::string_view word, std::int32_t category) {
    const std::int32_t code = words.find(word);
    if (code != Dictionary::kAbsent && matches[code] == Dictionary::kAbsent) matches[code] = category;
  };
  for (std::int32_t i = 0; i < std::ssize(categories); ++i) claim(categories[i], i);
  for (std::int32_t i = 0; i < std::ssize(categories); ++i) {
    for (const std::string& other : other_spellings(categories[i])) claim(other, i);
  }
  return matches;
}

std::vector<Respelling> find_respellings(const Dictionary& words) {
  const auto rank = [&](std::int32_t code) { return std::pair(words[code].size(), words[code]); };
  std::vector<Respelling> found;
  for (std::int32_t code = 0; code < words.size(); ++code) {
    if (whole_part(words[code]) == words[code].size()) continue;  // Nothing is shorter, and codes are many.
    std::int32_t usual = code;
    for (const std::string& other : other_spellings(words[code])) {
      const std::int32_t twin = words.find(other);
      if (twin != Dictionary::kAbsent && rank(twin) < rank(usual)) usual = twin;
    }
    // A model keeps the usual spelling alone, so that has to lead back to this one.
    if (usual != code && std::ranges::count(other_spellings(words[usual]), words[code]) > 0)
      found.push_back({code, usual});
  }
  return found;
}

}  // namespace hl::io
