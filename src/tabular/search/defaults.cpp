#include "tabular/search/defaults.hpp"

#include <algorithm>

#include "tabular/model/settings.hpp"
#include "tensor/text.hpp"

namespace hl::io {

void choose_sweep_defaults(TableSettings& settings, std::int64_t training_rows) {
  // An early stop on the held-out fold would flatter the score, and could not be repeated on all rows. The
  // search finds what holds a network back for the whole of a fixed run instead.
  settings.patience = 0;
  settings.validation = 0.0;
  // Such a run ends calmly if its rate falls, and a moving average would cost a quarter of each step.
  if (!settings.average_decay && settings.schedule.value_or("cosine") != "constant")
    settings.average_decay = 0.0;
  if (!settings.epochs) settings.epochs = std::clamp<std::int64_t>(800'000 / training_rows, 10, 100);
}

std::vector<std::string> default_search(const TableSettings& usual, const Encoder& encoder) {
  // Each combination of the grids is a population of its own, and those are fast when they are large.
  std::vector<std::string> search{"hidden=128-128,256-256,256-256-256"};
  const bool has_numbers = std::ranges::count(encoder.columns(), ColumnType::Numeric, &InputColumn::type) > 0;
  const int bins = chosen(usual.numeric_bins);
  // Finer ramps follow sharper turns. A table without the rows for the most ramps may do better with none.
  if (has_numbers && bins > 0)
    search.push_back(text("numeric-bins=", bins < 16 ? "0," : "", bins, ",", 4 * bins));
  search.push_back(text("lr=", chosen(usual.lr) / 6, "..", chosen(usual.lr) * 5));
  search.emplace_back(usual.optimizer == "adamw" ? "weight-decay=0.01..1" : "weight-decay=1e-6..1e-2");
  search.emplace_back("dropout=0..0.5");
  return search;
}

}  // namespace hl::io
