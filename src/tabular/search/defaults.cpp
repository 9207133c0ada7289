#include "tabular/search/defaults.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "tabular/model/settings.hpp"
#include "tabular/search/populations.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// A noisy table is best served by short training that is held back, and a clean one by long training that is
/// not.
struct RoundRule {
  std::int64_t steps;
  std::int64_t gpu_trials;
  std::int64_t cpu_trials;
  std::int64_t layers;
  const char* activation;
  double most_lr;
  const char* weight_decay;
  const char* dropout;
};

constexpr std::array kRoundRules{RoundRule{400, 32, 8, 2, "relu", 8e-3, "0.1..10", "0.1..0.5"},
                                 RoundRule{1600, 48, 8, 3, "relu,mish", 1e-2, "0.03..5", "0.02..0.5"},
                                 RoundRule{6400, 20, 2, 3, "relu,mish", 8e-3, "0.02..1", "0.01..0.3"},
                                 RoundRule{25600, 8, 0, 3, "relu,mish", 5e-3, "0.01..0.3", "0.01..0.2"}};

std::int64_t numeric_columns(const Encoder& encoder) {
  return std::ranges::count(encoder.columns(), ColumnType::Numeric, &InputColumn::type);
}

std::vector<std::string> search_for(const RoundRule& rule, const TableSettings& own, const Encoder& encoder,
                                    Device device) {
  std::string hidden = text("hidden=", chosen(own.hidden)[0]);
  for (std::int64_t layer = 1; layer < rule.layers; ++layer) hidden += text("-", chosen(own.hidden)[0]);
  // Mish would double a CPU's time.
  std::vector<std::string> search{text("epochs=", chosen(own.epochs)), hidden,
                                  text("activation=", device.is_cuda() ? rule.activation : "relu")};
  if (numeric_columns(encoder) > 0 && chosen(own.numeric_bins) > 1)
    search.insert(search.end(), {"binning=quantile,tree", "ramp-scale=0.05..3"});
  const std::string optimizer = own.optimizer.value_or("adamw");
  const double most_lr = rule.most_lr * (optimizer == "sgd" ? 10.0 : optimizer == "rmsprop" ? 0.3 : 1.0);
  search.insert(search.end(), {"input-scale=0.15..1.25", text("lr=", most_lr / 10, "..", most_lr),
                               text("weight-decay=", optimizer == "adamw" ? rule.weight_decay : "1e-6..1e-2"),
                               text("dropout=", rule.dropout)});
  return search;
}

}  // namespace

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
  const int bins = chosen(usual.numeric_bins);
  // Finer ramps follow sharper turns. A table without the rows for the most ramps may do better with none.
  if (numeric_columns(encoder) > 0 && bins > 0)
    search.push_back(text("numeric-bins=", bins < 16 ? "0," : "", bins, ",", 4 * bins));
  search.push_back(text("lr=", chosen(usual.lr) / 6, "..", chosen(usual.lr) * 5));
  search.emplace_back(usual.optimizer == "adamw" ? "weight-decay=0.01..1" : "weight-decay=1e-6..1e-2");
  search.emplace_back("dropout=0..0.5");
  return search;
}

void choose_auto_encoding(TableSettings& settings, const Table& table, Device device) {
  choose_category_defaults(settings, table, device.is_cuda() ? 768 : 256);
}

void choose_auto_defaults(TableSettings& settings, const Encoder& encoder, std::int64_t training_rows,
                          Device device) {
  const std::int64_t bins =
      (device.is_cuda() ? 640 : 256) / std::max<std::int64_t>(numeric_columns(encoder), 1);
  if (!settings.numeric_bins)
    settings.numeric_bins = bins == 0 ? 0 : static_cast<int>(std::clamp<std::int64_t>(bins, 4, 48));
  if (!settings.beta2 && settings.optimizer.value_or("adamw").starts_with("adam")) settings.beta2 = 0.95;
  if (settings.batch) return;
  const auto usual =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(training_rows / 16)));
  const bool is_large = device.is_cuda() && training_rows >= 40'000;
  settings.batch =
      is_large ? (training_rows < 200'000 ? 512 : 1024)
               : std::clamp<std::int64_t>(usual, 32, device.is_cuda() || training_rows >= 40'000 ? 256 : 128);
}

std::vector<AutoRound> auto_rounds(const TableSettings& fixed, const Encoder& encoder,
                                   std::int64_t training_rows, std::optional<std::int64_t> trials,
                                   Device device) {
  const bool on_gpu = device.is_cuda();
  const std::int64_t steps_an_epoch =
      (training_rows - 1) / std::max<std::int64_t>(chosen(fixed.batch), 1) + 1;
  std::vector<AutoRound> rounds;
  std::int64_t epochs = 0;
  std::int64_t total = 0;
  for (const RoundRule& rule : kRoundRules) {
    if (fixed.epochs && &rule != &kRoundRules[1]) continue;
    TableSettings own = fixed;
    epochs = std::max(3 * epochs, (rule.steps + steps_an_epoch / 2) / steps_an_epoch);
    own.epochs = epochs = fixed.epochs.value_or(std::max<std::int64_t>(epochs, 1));
    own.hidden = Shape(rule.layers, on_gpu ? 256 : 128);
    const std::vector<std::string> search = search_for(rule, own, encoder, device);
    // Where a trial costs more than this, as parameters times rows for each of its steps, there are fewer.
    const double affordable = static_cast<double>(rule.steps) * (on_gpu ? 4e5 * 512 : 8e4 * 128);
    if (fixed.hidden) own.hidden = fixed.hidden;
    const double share = trials ? 1.0 : std::min(1.0, affordable / cost_of(own, encoder, training_rows));
    std::int64_t count =
        std::llround(share * static_cast<double>(on_gpu ? rule.gpu_trials : rule.cpu_trials));
    if (rounds.empty()) count = std::max<std::int64_t>(count, 2);
    constexpr std::int64_t kMostEpochs = 700;
    if (count == 0 || (rounds.size() >= 2 && epochs > kMostEpochs)) break;
    rounds.push_back({search, count});
    total += count;
  }
  if (!trials) return rounds;
  std::int64_t so_far = 0;
  std::int64_t dealt = 0;
  for (AutoRound& round : rounds) {
    so_far += round.trials;
    round.trials = math::ceil_div(*trials * so_far, total) - dealt;
    dealt += round.trials;
  }
  std::erase_if(rounds, [](const AutoRound& round) { return round.trials == 0; });
  return rounds;
}

}  // namespace hl::io
