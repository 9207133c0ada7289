// Numbers strings in the order in which they first appear.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hl::io {

/// The strings lie end to end, since a column of identifiers has millions.
class Dictionary {
 public:
  static constexpr std::int32_t kAbsent = -1;

  /// The string's code, which is new if the string is.
  std::int32_t add(std::string_view word);
  [[nodiscard]] std::int32_t find(std::string_view word) const;

  [[nodiscard]] std::int32_t size() const noexcept { return static_cast<std::int32_t>(ends_.size()); }
  [[nodiscard]] std::string_view operator[](std::int32_t code) const {
    const std::size_t begin = code == 0 ? 0 : ends_[code - 1];
    return {letters_.data() + begin, ends_[code] - begin};
  }

 private:
  /// With the hash at hand, neither a collision nor growing has to fetch the string.
  struct Slot {
    std::int32_t code = kAbsent;
    std::uint32_t hash = 0;
  };

  [[nodiscard]] std::size_t slot_of(std::string_view word, std::uint32_t hash) const;
  void grow();

  std::string letters_;
  std::vector<std::size_t> ends_;
  std::vector<Slot> slots_;
};

}  // namespace hl::io
