// The rules behind the default settings. They look at the table's size alone, and never at the device.
#include <algorithm>
#include <bit>
#include <set>

#include "tabular/model/settings.hpp"

namespace hl::io {
namespace {

/// Sets what the user has not.
template <class T>
T fall_back(std::optional<T>& setting, const std::type_identity_t<T>& value) {
  return setting.emplace(setting.value_or(value));
}

std::int64_t power_of_two_below(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(count)));
}

}  // namespace

void choose_category_defaults(TableSettings& settings, const Table& table, std::int64_t features) {
  if (settings.max_categories) return;
  std::set<std::string> unread{table.column(settings.target).name(), settings.group};
  unread.insert(settings.drop.begin(), settings.drop.end());
  std::vector<std::int64_t> counts;
  for (const Column& column : table.columns()) {
    if (column.type() == ColumnType::Categorical && !unread.contains(column.name()))
      counts.push_back(column.categories());
  }
  // The columns with few categories leave their share to the others.
  std::ranges::sort(counts, std::greater());
  std::int64_t most = features;
  for (; !counts.empty(); counts.pop_back()) {
    most = features / std::ssize(counts);
    if (counts.back() > most) break;
    features -= counts.back();
  }
  settings.max_categories = static_cast<int>(std::max<std::int64_t>(most, 8));
  fall_back(settings.category_means, true);
}

void choose_lone_defaults(TableSettings& settings, const Table& table) {
  const std::int64_t rows = table.rows();
  choose_category_defaults(settings, table, 1024);
  // A tree needs rows. On few, its steps follow the noise, and low ramps between quantiles do better.
  const bool has_few_rows = rows < 2000;
  if (!settings.numeric_bins) {
    fall_back(settings.binning, has_few_rows ? "quantile" : "mixed");
    settings.numeric_bins = static_cast<int>(
        std::min({1024 / std::ssize(table.columns()), rows / 25, std::int64_t{has_few_rows ? 32 : 48}}));
  }
  fall_back(settings.ramp_scale, has_few_rows ? 0.3 : 0.6);
  const std::string optimizer = settings.optimizer.value_or("adamw");
  if (optimizer.starts_with("adam")) fall_back(settings.beta2, 0.95);
  // With this many rows, validation tells when to stop, and a network needs less holding back until then.
  if (optimizer != "adamw" || rows < 500 || rows >= 100'000) return;
  fall_back(settings.lr, 5e-3);
  fall_back(settings.dropout, 0.15);
  fall_back(settings.weight_decay, std::min(2000.0 / static_cast<double>(rows), 0.15));
}

void choose_smoothing(TableSettings& settings, const Encoder& encoder, std::int64_t validation_rows) {
  // Among many classes, overconfidence raises the validation loss, and so stops training, while the answers
  // still improve. Smoothing holds that off, and calibration takes it out of the probabilities again.
  const bool has_many_classes = encoder.target().task == Task::Classify && encoder.outputs() > 2;
  if (has_many_classes && validation_rows >= 200 && !chosen(settings.balance))
    fall_back(settings.label_smoothing, 0.03);
}

void choose_data_defaults(TableSettings& settings, std::int64_t rows, std::int64_t columns) {
  fall_back(settings.seed, 0);
  // A handful of rows says nothing on when to stop, and many thousands say no more than fewer.
  fall_back(settings.validation, rows < 100 ? 0.0 : std::min(0.1, 20000.0 / static_cast<double>(rows)));
  fall_back(settings.max_categories, EncoderOptions().max_categories);
  // Ramps let a network follow sharp turns in a column as trees do, but they need rows, and multiply the
  // features and their memory.
  const std::int64_t cells = std::max<std::int64_t>(rows * columns, 1);
  const std::int64_t bins = std::min({rows / 100, 512 / columns, 250'000'000 / cells, std::int64_t{16}});
  fall_back(settings.numeric_bins, bins < 4 ? 0 : static_cast<int>(bins));
}

void choose_training_defaults(TableSettings& settings, const Encoder& encoder, std::int64_t training_rows) {
  const std::int64_t rows = training_rows;
  const bool classifies = (settings.task = encoder.target().task) == Task::Classify;
  fall_back(settings.hidden, {256, 256});
  fall_back(settings.activation, "relu");
  fall_back(settings.norm, "none");
  // Few rows are soon learned by heart, and few validation rows are a poor guide to when. So a small table is
  // held back by dropout and weight decay, until stopping a little late costs little.
  const bool small = rows < 5000;
  fall_back(settings.dropout, rows < 100 ? 0.1 : small ? 0.4 : rows < 100'000 ? 0.1 : 0.0);
  fall_back(settings.residual, false);
  fall_back(settings.loss, classifies ? "cross-entropy" : "mse");
  fall_back(settings.label_smoothing, 0.0);
  fall_back(settings.balance, false);

  const std::string optimizer = fall_back(settings.optimizer, "adamw");
  fall_back(settings.lr, optimizer == "sgd" ? 0.03 : optimizer == "rmsprop" ? 1e-3 : 3e-3);
  fall_back(settings.momentum, optimizer == "rmsprop" ? 0.0 : 0.9);
  const double decay = std::clamp(1000.0 / static_cast<double>(rows), 0.01, 1.0);
  fall_back(settings.weight_decay, optimizer == "adamw" ? decay : 0.0);
  fall_back(settings.schedule, "cosine");
  fall_back(settings.clip_norm, 0.0);

  const std::int64_t usual_batch = std::clamp<std::int64_t>(power_of_two_below(rows / 16), 32, 256);
  const std::int64_t batch = fall_back(settings.batch, rows < 500'000 ? usual_batch : 1024);
  const std::int64_t steps_an_epoch = (rows - 1) / std::max<std::int64_t>(batch, 1) + 1;
  const std::int64_t epochs = fall_back(settings.epochs, std::clamp<std::int64_t>(8'000'000 / rows, 10, 100));
  // The rate falls late, so a long wait is needed to see what that brings. A regression on few rows usually
  // keeps its last weights, so it sees the fall out.
  const bool validates = chosen(settings.validation) > 0.0;
  const std::int64_t wait = rows < 2000 && !classifies ? epochs : epochs / (small ? 2 : 4);
  fall_back(settings.patience, validates ? std::max<std::int64_t>(wait, 10) : 0);

  const double steps = static_cast<double>(epochs) * static_cast<double>(steps_an_epoch);
  fall_back(settings.warmup, static_cast<std::int64_t>(std::clamp(steps / 50, 0.0, 200.0)));
  // The average gives an early stop the calm that a falling rate gives to the end. A classifier may turn
  // overconfident within a few epochs, when an average over more than one is still mixed with the first
  // weights.
  const double longest =
      std::min(validates && classifies ? static_cast<double>(steps_an_epoch) : steps, 2000.0);
  const double horizon = std::min(steps / 20, longest);
  fall_back(settings.average_decay, horizon < 2.0 ? 0.0 : 1.0 - 1.0 / horizon);
}

}  // namespace hl::io
