#include "tabular/read/dictionary.hpp"

#include <algorithm>
#include <limits>

#include "hotloop/error.hpp"

namespace hl::io {
namespace {

// Most cells of a numeric column with few values are a character or two, which a general hash is slow on.
std::uint32_t hash_of(std::string_view word) {
  if (word.size() > 4) return static_cast<std::uint32_t>(std::hash<std::string_view>{}(word));
  std::uint64_t packed = 0;
  for (const char letter : word) packed = packed << 8 | static_cast<unsigned char>(letter);
  return packed * 0x9E3779B97F4A7C15 >> 32;
}

}  // namespace

std::size_t Dictionary::slot_of(std::string_view word, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = hash & mask;
  while (slots_[at].code != kAbsent && (slots_[at].hash != hash || (*this)[slots_[at].code] != word))
    at = (at + 1) & mask;
  return at;
}

void Dictionary::grow() {
  std::vector<Slot> more(std::max<std::size_t>(8, slots_.size() * 2));
  const std::size_t mask = more.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.code == kAbsent) continue;
    std::size_t at = slot.hash & mask;
    while (more[at].code != kAbsent) at = (at + 1) & mask;
    more[at] = slot;
  }
  slots_.swap(more);
}

std::int32_t Dictionary::add(std::string_view word) {
  if (ends_.size() * 3 >= slots_.size() * 2) grow();
  const std::uint32_t hash = hash_of(word);
  Slot& slot = slots_[slot_of(word, hash)];
  if (slot.code == kAbsent) {
    if (size() == std::numeric_limits<std::int32_t>::max()) throw DataError("a column has 2^31 categories");
    letters_ += word;
    slot = {size(), hash};
    ends_.push_back(letters_.size());
  }
  return slot.code;
}

std::int32_t Dictionary::find(std::string_view word) const {
  return slots_.empty() ? kAbsent : slots_[slot_of(word, hash_of(word))].code;
}

}  // namespace hl::io
