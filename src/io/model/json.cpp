#include "io/model/json.hpp"

#include <cmath>
#include <limits>

#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Copying and comparing JSON recurse.
constexpr int kMaxDepth = 32;

void require_shallow(std::string_view source) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < source.size(); ++i) {
    const char c = source[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxDepth)
      throw ValueError(text("its header nests deeper than the limit of ", kMaxDepth));
  }
}

}  // namespace

Json parse_json(std::string_view source) {
  require_shallow(source);
  // The parser takes a zero byte for the end.
  Json value = Json::parse(source, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded() || source.find('\0') != std::string_view::npos)
    throw ValueError("its header is not valid JSON");
  return value;
}

const Json::array_t& list_in(const Json& value) { return value.get_ref<const Json::array_t&>(); }

std::int64_t count_in(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > std::uint64_t{1} << 62U)
    throw ValueError("its header has something else in place of a count");
  return value.get<std::int64_t>();
}

Json json_of(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

double number_in(const Json& value) {
  using Limits = std::numeric_limits<double>;
  if (value == "nan") return Limits::quiet_NaN();
  if (value == "inf") return Limits::infinity();
  return value == "-inf" ? -Limits::infinity() : value.get<double>();
}

}  // namespace hl::io
