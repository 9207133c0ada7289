// The report's page, for those who add to it.
#pragma once

#include "hotloop/table_training.hpp"

namespace hl::io {

/// HTML that goes before the page's own tiles, and before its learning curves.
struct Additions {
  std::string tiles;
  std::string sections;
  /// Without test rows, the page judges these out-of-fold answers, and explains this training's validation
  /// rows.
  const Answers* held_out = nullptr;
  const TableTraining* explained = nullptr;
  /// Whether those answers are of trials that were chosen by them.
  bool is_flattered = false;
};

[[nodiscard]] std::string tile(const std::string& value, const std::string& meaning);

/// As write_report.
void write_page(const TableTraining& training, const Table& table, const std::filesystem::path& path,
                const std::optional<Table>& test, const Additions& additions);

}  // namespace hl::io
