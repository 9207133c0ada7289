#include "output.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "hotloop/atomic_file.hpp"
#include "hotloop/error.hpp"
#include "hotloop/gpu.hpp"

namespace hl::cli {
namespace {

namespace fs = std::filesystem;

bool same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::equivalent(a, b, error)) return true;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(a), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(b), error);
}

}  // namespace

std::string printable(std::string words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const auto byte = static_cast<unsigned char>(words[i]);
    if (byte < ' ' || byte == 0x7F) words[i] = ' ';
    if (i > 0 && words[i - 1] == '\xC2' && byte >= 0x80 && byte < 0xA0) words[i] = '\xA0';
  }
  return words;
}

Device device_named(const std::string& name, bool quiet) {
  if (name == "auto" && !quiet && gpu::census().passes_over)
    print_notes({text("Using the CPU, since ", gpu::census().why_none, ".")});
  return Device::parse(name);
}

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) std::cerr << printable(note) + '\n';
}

void print_json(const Json& result) {
  std::cout << result.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

std::size_t characters_in(const std::string& words) {
  return std::ranges::count_if(words, [](char byte) { return (byte & 0xC0) != 0x80; });
}

void print_aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], characters_in(row[i]));
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      std::cout << row[i] << std::string(widths[i] + 2 - characters_in(row[i]), ' ');
    std::cout << row.back() << '\n';
  }
}

Json json_of(const Score& score) {
  if (std::isnan(score.accuracy)) return {{"rows", score.rows}, {"rmse", score.rmse}, {"mae", score.mae}};
  return {{"rows", score.rows}, {"accuracy", score.accuracy}, {"unseen", score.unseen}};
}

std::string words_for(const Score& score) {
  const std::string measure = std::isnan(score.accuracy)
                                  ? text("rmse ", score.rmse, ", mae ", score.mae)
                                  : text("accuracy ", std::fixed, std::setprecision(4), score.accuracy);
  return text(measure, " on ", score.rows, score.rows == 1 ? " row" : " rows",
              score.unseen > 0 ? text(" (", score.unseen, " with a label that training never saw)") : "");
}

void check_outputs(const std::vector<NamedPath>& outputs, std::vector<NamedPath> inputs) {
  for (const NamedPath& output : outputs) {
    if (output.path.empty()) continue;
    for (const NamedPath& other : inputs) {
      if (!other.path.empty() && same_file(output.path, other.path))
        throw ValueError(text(output.argument, " ", output.path, " would overwrite ", other.argument));
    }
    require_writable(output.path);
    inputs.push_back(output);
  }
}

}  // namespace hl::cli
