// Builds messages.
#pragma once

#include <locale>
#include <sstream>
#include <string>

namespace hl {

/// The parts, joined. Numbers ignore the application's locale.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

}  // namespace hl
