#include "output.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "hotloop/atomic_file.hpp"
#include "hotloop/error.hpp"
#include "hotloop/gpu.hpp"

namespace hl::cli {
namespace {

namespace fs = std::filesystem;

/// Judged by its name, unless it is a model that was saved under such a name.
bool holds_table(const fs::path& path) {
  constexpr std::array kEndings{".csv", ".tsv", ".data", ".npy", ".npz", ".parquet", ".xlsx"};
  std::error_code absent;
  const fs::path name = path.extension() == ".gz" ? path.stem() : path;
  if (std::ranges::count(kEndings, name.extension()) == 0 || !fs::is_regular_file(path, absent) ||
      fs::is_empty(path, absent))
    return false;
  try {
    static_cast<void>(TableModel::load(path));
    return false;
  } catch (const DataError&) {
    return true;
  }
}

bool same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::equivalent(a, b, error)) return true;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(a), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(b), error);
}

/// Without the last line's end.
std::string aligned(const std::vector<std::vector<std::string>>& rows, const std::string& indent) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], characters_in(row[i]));
  }
  std::string lines;
  for (const auto& row : rows) {
    lines += indent;
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      lines += row[i] + std::string(widths[i] + 2 - characters_in(row[i]), ' ');
    lines += row.back() + '\n';
  }
  lines.pop_back();
  return lines;
}

Json metrics_json(const std::vector<MetricScore>& metrics) {
  Json result;
  for (const MetricScore& own : metrics) result[key_of(own.metric)] = own.value;
  for (const MetricScore& own : metrics) result["baseline"][key_of(own.metric)] = own.baseline;
  return result;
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
  std::cout << aligned(rows, "") << '\n';
}

std::string key_of(Metric metric) {
  std::string key = to_string(metric);
  std::ranges::replace(key, '-', '_');
  return key;
}

Json json_of(const Score& score) {
  Json result{{"rows", score.rows}};
  result.update(metrics_json(score.metrics));
  if (score.metrics[0].metric == Metric::Accuracy) result["unseen"] = score.unseen;
  if (score.weighted) result["weighted"] = true;
  for (const TargetScore& own : score.targets) result["targets"][own.name] = metrics_json(own.metrics);
  return result;
}

std::string words_for(const Score& score) {
  const std::string measure = score.metrics[0].metric == Metric::Rmse
                                  ? text("rmse ", score.rmse, ", mae ", score.mae)
                                  : text("accuracy ", std::fixed, std::setprecision(4), score.accuracy);
  std::vector<std::vector<std::string>> lines{{"", "model", "constant"}};
  const auto add = [&](const std::vector<MetricScore>& metrics, const std::string& ending) {
    for (const MetricScore& own : metrics) {
      const auto spell = [&](double value) {
        if (std::isnan(value)) return std::string("-");
        const bool has_unit = own.metric == Metric::Rmse || own.metric == Metric::Mae;
        return has_unit ? text(value) : text(std::fixed, std::setprecision(4), value);
      };
      lines.push_back({to_string(own.metric) + ending, spell(own.value), spell(own.baseline)});
    }
  };
  add(score.metrics, "");
  for (const TargetScore& own : score.targets) add(own.metrics, " of " + printable(own.name));
  return text(measure, " on ", counted(score.rows, score.weighted ? "weighted row" : "row"),
              score.unseen > 0 ? text(" (", score.unseen, " with a label that training never saw)") : "",
              "\n", aligned(lines, "  "));
}

void check_outputs(const std::vector<NamedPath>& outputs, std::vector<NamedPath> inputs) {
  for (const NamedPath& output : outputs) {
    if (output.path.empty()) continue;
    for (const NamedPath& other : inputs) {
      if (!other.path.empty() && same_file(output.path, other.path))
        throw ValueError(text(output.argument, " ", output.path, " would overwrite ", other.argument));
    }
    if (!output.takes_table && holds_table(output.path))
      throw ValueError(
          text(output.argument, " ", output.path, " would overwrite a table; choose another name"));
    require_writable(output.path);
    inputs.push_back(output);
  }
}

}  // namespace hl::cli
