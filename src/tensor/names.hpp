// Names of enumerators, for a list that is in the order of the enumeration.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl {

template <class Enum, std::size_t kCount>
std::string name_of(Enum value, const std::array<std::string_view, kCount>& names) {
  const auto index = static_cast<std::size_t>(value);
  return std::string(index < kCount ? names[index] : "invalid");
}

template <class Enum, std::size_t kCount>
Enum parse_name(std::string_view what, std::string_view name,
                const std::array<std::string_view, kCount>& names) {
  std::string choices;
  for (std::size_t i = 0; i < kCount; ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
    choices += text(i == 0 ? "" : i + 1 < kCount ? ", " : " or ", names[i]);
  }
  throw ValueError(text("unknown ", what, " '", name, "': choose ", choices));
}

}  // namespace hl
