#include "io/table/dictionary.hpp"

#include <algorithm>
#include <limits>

#include "hotloop/error.hpp"

namespace hl::io {
namespace {

// Most cells of a numeric column with few values are a character or two, which a general hash is slow on.
std::size_t hash(std::string_view word) {
  if (word.size() > 4) return std::hash<std::string_view>{}(word);
  std::uint64_t packed = 0;
  for (const char letter : word) packed = packed << 8 | static_cast<unsigned char>(letter);
  return packed * 0x9E3779B97F4A7C15 >> 32;
}

}  // namespace

std::size_t Dictionary::slot_of(std::string_view word) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = hash(word) & mask;
  while (slots_[slot] != kAbsent && (*this)[slots_[slot]] != word) slot = (slot + 1) & mask;
  return slot;
}

void Dictionary::grow() {
  slots_.assign(std::max<std::size_t>(8, slots_.size() * 2), kAbsent);
  for (std::int32_t code = 0; code < size(); ++code) slots_[slot_of((*this)[code])] = code;
}

std::int32_t Dictionary::add(std::string_view word) {
  if (ends_.size() * 2 >= slots_.size()) grow();
  std::int32_t& code = slots_[slot_of(word)];
  if (code == kAbsent) {
    if (size() == std::numeric_limits<std::int32_t>::max()) throw DataError("a column has 2^31 categories");
    letters_ += word;
    code = size();
    ends_.push_back(letters_.size());
  }
  return code;
}

std::int32_t Dictionary::find(std::string_view word) const {
  return slots_.empty() ? kAbsent : slots_[slot_of(word)];
}

}  // namespace hl::io
