// JSON from files, read without trust.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

#include "formats/file.hpp"
#include "hotloop/error.hpp"

namespace hl::io {

using Json = nlohmann::json;

// These throw ValueError or Json::exception; `blaming` turns both into errors about a file.

[[nodiscard]] Json parse_json(std::string_view source);
[[nodiscard]] const Json::array_t& list_in(const Json& value);
/// A whole number from 0 to 2^62.
[[nodiscard]] std::int64_t count_in(const Json& value);

/// On one line. Bytes that are not UTF-8 become the replacement character.
[[nodiscard]] std::string line_of(const Json& value);

// JSON has no NaN or infinity, so these spell them as strings.
[[nodiscard]] Json json_of(double value);
[[nodiscard]] double number_in(const Json& value);

/// In place of the library's own message.
[[nodiscard]] std::string reason_for(const Json::exception& error);
/// For a message that quotes a file.
[[nodiscard]] std::string abridged(std::string_view words);

/// Runs `parse`, and reports whatever makes no sense to it as damage to the file.
template <class Parse>
auto blaming(const std::filesystem::path& path, Parse parse) {
  const auto damaged = [&](std::string_view reason) {
    return file_error(path, "is damaged: " + abridged(reason));
  };
  try {
    return parse();
  } catch (const Json::exception& error) {
    throw damaged(reason_for(error));
  } catch (const ValueError& error) {
    throw damaged(error.what());
  } catch (const ShapeError& error) {
    throw damaged(error.what());
  }
}

}  // namespace hl::io
