#include "tabular/encode/version1.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "tabular/encode/encoder_data.hpp"

namespace hl::io {
namespace {

/// Whether fp32 keeps the integers, and most of the differences between neighbours.
bool was_narrowed(const std::vector<double>& block) {
  constexpr double kLastExactInteger = 0x1p24;
  constexpr double kTolerance = 1e-5;
  std::size_t steps = 0;
  std::size_t blurred = 0;
  double previous = kMissing;
  for (const double value : block) {
    if (!std::isfinite(value) || value == previous) continue;
    const double size = std::abs(value);
    if (size > std::numeric_limits<float>::max()) return false;
    const double error = std::abs(static_cast<float>(value) - value);
    if (size > kLastExactInteger && error > 0 && value == std::floor(value)) return false;
    ++steps;
    blurred += error > kTolerance * std::abs(value - previous) ? 1 : 0;
    previous = value;
  }
  return steps != 1 && blurred * 8 <= steps;
}

}  // namespace

Table narrowed_as_version1(const Table& table) {
  constexpr std::size_t kFullBlock = 512;
  TableData copy = TableData::of(table);
  for (ColumnData& column : copy.columns) {
    if (column.is_categorical()) continue;
    Numbers narrowed;
    std::vector<double> block;
    for (std::int64_t row = 0; row < column.rows; ++row) {
      block.push_back(column.numbers[row]);
      if (block.size() < kFullBlock) continue;
      if (was_narrowed(block)) {
        for (double& value : block) value = static_cast<float>(value);
      }
      narrowed.append(block);
      block.clear();
    }
    narrowed.append(block);
    column.numbers = std::move(narrowed);
  }
  return std::move(copy).handle();
}

Encoder fit_as_version1(const Table& table, EncoderOptions options) {
  options.for_later_dates = false;
  return Encoder::fit(table, options);
}

std::string json_as_version1(const Encoder& encoder) {
  nlohmann::json json = nlohmann::json::parse(encoder.to_json());
  for (nlohmann::json& column : json["columns"]) {
    column.erase("profile");
    column.erase("first_year");
  }
  std::vector<std::string> notes = encoder.notes();
  std::erase_if(notes, [](const std::string& note) { return note.starts_with(kClampNote); });
  json["notes"] = notes;
  return json.dump();
}

}  // namespace hl::io
