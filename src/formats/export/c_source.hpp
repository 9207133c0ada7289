// Pieces of C. In all of them '@' stands for the prefix of names, which is filled in last.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hl::io::c {

// Literals that read back exactly.
[[nodiscard]] std::string literal(float value);
[[nodiscard]] std::string literal(double value);
/// Whatever `value` holds, it cannot end the literal or form a trigraph.
[[nodiscard]] std::string literal(const std::string& value);

/// "static const DECLARATION[] = {...};" over as many lines as it takes.
[[nodiscard]] std::string array(std::string_view declaration, const std::vector<std::string>& items);

template <class T>
[[nodiscard]] std::string array_of(std::string_view declaration, const std::vector<T>& values) {
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const T& value : values) items.push_back(literal(value));
  return array(declaration, items);
}

}  // namespace hl::io::c
