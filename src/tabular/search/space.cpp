#include "tabular/search/space.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "math/shuffle.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/search/defaults.hpp"
#include "tabular/search/seeds.hpp"
#include "tensor/text.hpp"
#include "train/settings.hpp"

namespace hl::io {
namespace {

constexpr std::int64_t kMaxCombinations = 1'000'000'000'000;

bool lacks_layers_for(const Axis& axis, const TableSettings& fixed) {
  const std::string& name = axis.name();
  return fixed.hidden == Shape() &&
         (name == "dropout" || name == "activation" || name == "norm" || name == "residual");
}

}  // namespace

Space::Space(TableSettings fixed, const std::vector<std::string>& search, const Table& table, Encoder encoder,
             std::int64_t rows, bool preset)
    : fixed_(std::move(fixed)),
      encoder_(std::move(encoder)),
      rows_(rows),
      table_rows_(table.rows()),
      table_columns_(std::ssize(table.columns())),
      start_(fixed_) {
  if (fixed_.validation) throw ValueError("a sweep takes no --validation: it validates on its --folds");
  if (fixed_.patience)
    throw ValueError("a sweep takes no --patience: it does not stop early; search --epochs");
  const TableSettings usual = completed(fixed_);
  check(usual);
  start_.hidden = usual.hidden;
  for (const std::string& words : search.empty() ? default_search(usual, encoder_) : search) {
    try {
      const Axis axis(words);
      if ((!search.empty() && !preset) || !(axis.is_set_in(fixed_) || lacks_layers_for(axis, fixed_)))
        add(axis);
    } catch (const ValueError& error) {
      throw ValueError(text("--search '", words, "': ", error.what()));
    }
  }
  if (axes_.empty()) {
    throw ValueError(
        "the search space is empty: the flags fix all that is searched by default. Leave one out, or say "
        "what to vary with --search");
  }
}

void Space::add(const Axis& axis) {
  if (lacks_layers_for(axis, fixed_)) throw ValueError("it changes nothing, as there are no hidden layers");
  if (axis.is_set_in(fixed_)) throw ValueError(text("--", axis.flag(), " fixes that setting; leave one out"));
  for (const Axis& other : axes_) {
    if (other.name() == axis.name() || other.name() == axis.flag() || other.flag() == axis.name())
      throw ValueError(text("'", other.words(), "' searches that setting too"));
  }
  if (axis.name() == "label-smoothing" && chosen(fixed_.balance))
    throw ValueError("--balance ranks trials by their loss, which smoothing changes");
  for (const std::string& value : axis.values()) {
    TableSettings settings = start_;
    axis.apply(value, settings);
    check(completed(settings));
  }
  const std::int64_t count = axis.is_continuous() ? 1 : std::ssize(axis.values());
  if (combinations_ > kMaxCombinations / count)
    throw ValueError(text("the grids have more than the limit of ", kMaxCombinations, " combinations"));
  combinations_ *= count;
  axes_.push_back(axis);
}

TableSettings Space::completed(TableSettings settings) const {
  choose_sweep_defaults(settings, rows_);
  choose_data_defaults(settings, table_rows_, table_columns_);
  choose_training_defaults(settings, encoder_, rows_);
  return settings;
}

void Space::check(const TableSettings& settings) const {
  if (!(chosen(settings.lr) > 0.0)) throw ValueError("--lr must be above 0, or nothing is learned");
  check_encoder_options(encoder_options_for(settings));
  const Recipe recipe = recipe_for(settings, {.device = Device::cpu()}, encoder_, {}, rows_);
  static_cast<void>(Settings(network_for(settings, encoder_), recipe.loss, recipe.optimizer, recipe.options));
}

std::optional<std::int64_t> Space::size() const {
  if (std::ranges::any_of(axes_, &Axis::is_continuous)) return std::nullopt;
  return combinations_;
}

Trial Space::trial(std::int64_t number) const {
  const std::uint64_t seed = chosen(fixed_.seed);
  std::int64_t combination =
      math::Shuffle(combinations_).at((number - 1) % combinations_, seed_for(seed, Purpose::Grid));
  Trial trial{.number = number, .settings = start_};
  for (const Axis& axis : axes_) {
    if (axis.is_continuous()) {
      const std::uint64_t bits = seed_for(seed, Purpose::Range, number, std::ssize(trial.values));
      trial.values.push_back(axis.at(math::unit_interval(static_cast<std::uint32_t>(bits))));
    } else {
      trial.values.push_back(axis.values()[combination % std::ssize(axis.values())]);
      combination /= std::ssize(axis.values());
    }
    axis.apply(trial.values.back(), trial.settings);
  }
  trial.settings = completed(trial.settings);
  check(trial.settings);
  return trial;
}

}  // namespace hl::io
