// One category, spelled in several ways by the programs that a table has passed through.
#pragma once

#include <span>

#include "tabular/read/dictionary.hpp"

namespace hl::io {

/// The other spellings of a word: 1 and 1.0, True and TRUE, an accent joined to its letter or apart from it.
/// The list is finite, so that an export can hold it.
[[nodiscard]] std::vector<std::string> other_spellings(std::string_view word);

/// For each of `words`, the index of the category that it spells, or Dictionary::kAbsent. A category's own
/// spelling goes before another's other ones.
[[nodiscard]] std::vector<std::int32_t> match_words(const Dictionary& words,
                                                    std::span<const std::string_view> categories);

/// The codes of two words that spell one category.
struct Respelling {
  std::int32_t word;
  /// The shortest of the category's spellings, whatever their order.
  std::int32_t usual;
};

[[nodiscard]] std::vector<Respelling> find_respellings(const Dictionary& words);

}  // namespace hl::io
