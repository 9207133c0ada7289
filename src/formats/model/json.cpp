#include "formats/model/json.hpp"

#include <cmath>
#include <limits>

#include "formats/model/filler.hpp"

namespace hl::io {

Json parse_json(std::string_view source) {
  refuse_filler(source);
  // The parser takes a zero byte for the end.
  Json value = Json::parse(source, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded() || source.find('\0') != std::string_view::npos)
    throw ValueError("its header is not valid JSON");
  return value;
}

std::string reason_for(const Json::exception& error) {
  constexpr int kKeyNotFound = 403;
  const std::string_view message = error.what();
  const std::size_t quote = message.find('\'');
  if (error.id != kKeyNotFound) return "its header has a value of the wrong kind";
  return "its header lacks " + std::string(message.substr(quote, message.rfind('\'') + 1 - quote));
}

std::string abridged(std::string_view words) {
  constexpr std::size_t kKeptAtEachEnd = 150;
  if (words.size() <= 3 * kKeptAtEachEnd) return std::string(words);
  return std::string(words.substr(0, kKeptAtEachEnd))
      .append("...")
      .append(words.substr(words.size() - kKeptAtEachEnd));
}

const Json::array_t& list_in(const Json& value) { return value.get_ref<const Json::array_t&>(); }

std::int64_t count_in(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > std::uint64_t{1} << 62U)
    throw ValueError("its header has something else in place of a count");
  return value.get<std::int64_t>();
}

std::string line_of(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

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
