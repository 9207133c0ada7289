// What the commands share in printing and in writing files.
#pragma once

#include <concepts>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "hotloop/table_model.hpp"

namespace hl::cli {

using Json = nlohmann::ordered_json;

/// The parts, joined as a stream prints them.
template <class... Parts>
[[nodiscard]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// With the control characters, which a terminal would obey, as blanks.
[[nodiscard]] std::string printable(std::string words);
/// To stderr.
void print_notes(const std::vector<std::string>& notes);
void print_json(const Json& result);
/// In UTF-8.
[[nodiscard]] std::size_t characters_in(const std::string& words);
/// To stdout, in columns.
void print_aligned(const std::vector<std::vector<std::string>>& rows);
/// Device::parse, with a note if `auto` passes over a GPU.
[[nodiscard]] Device device_named(const std::string& name, bool quiet);

/// Such as "log_loss".
[[nodiscard]] std::string key_of(Metric metric);
[[nodiscard]] Json json_of(const Score& score);
/// "accuracy 0.9712 on 68 rows", and below that every metric beside the constant's.
[[nodiscard]] std::string words_for(const Score& score);

/// As "1 row" or "2 rows".
[[nodiscard]] std::string counted(std::integral auto count, std::string_view noun) {
  return text(count, ' ', noun, count == 1 ? "" : "s");
}

/// A path from the command line, and the argument that gave it. Empty paths are ignored.
struct NamedPath {
  const char* argument;
  std::string path;
  bool takes_table = false;
};

/// Throws unless each output can be written, and is neither an input nor another output under any name. Only
/// a table may replace a table.
void check_outputs(const std::vector<NamedPath>& outputs, std::vector<NamedPath> inputs);

}  // namespace hl::cli
