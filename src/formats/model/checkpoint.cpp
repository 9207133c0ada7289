#include "formats/model/checkpoint.hpp"

#include <algorithm>
#include <set>

#include "formats/model/members.hpp"
#include "hotloop/model_file.hpp"
#include "tensor/text.hpp"
#include "train/snapshot.hpp"

namespace hl {
namespace io {
namespace {

constexpr const char* kSection = "training";

/// What gives the saved numbers their meaning. Every random number follows from the seed and the position.
Json conditions_of(const Snapshot& own) {
  const Settings& settings = own.settings;
  Json conditions{{"optimizer", settings.optimizer_name()},
                  {"schedule", name_of(settings.schedule)},
                  {"schedule_steps", settings.schedule_steps},
                  {"warmup", settings.warmup},
                  {"batch", settings.batch},
                  {"seed", settings.seed},
                  {"average_decay", settings.average_rate > 0.0F ? "on" : "off"},
                  {"frozen", std::set(settings.frozen.begin(), settings.frozen.end())}};
  for (std::size_t i = 0; i < settings.treatments.size(); ++i) {
    if (settings.treatments[i].kind == math::Treatment::Whole)
      conditions["taken_whole"].push_back(ModelStorage::of(own.model).slots[i].spec.name);
  }
  return conditions;
}

std::string slot_prefix(const Settings& settings, std::int64_t slot) {
  return slot < slots_of(settings.rule) ? text(kTrainingPrefix, "slot", slot, ".")
                                        : text(kTrainingPrefix, "average.");
}

std::string best_prefix() { return text(kTrainingPrefix, "best."); }

/// Calls `body(name, tensor)` for each that a TensorOptimizer keeps.
template <class AnySnapshot, class Body>
void for_tensor_states(AnySnapshot& own, Body body) {
  for (std::size_t i = 0; i < own.tensor_states.size(); ++i) {
    for (std::size_t s = 0; s < own.tensor_states[i].size(); ++s)
      body(text(kTrainingPrefix, "state", s, ".", ModelStorage::of(own.model).slots[i].spec.name),
           own.tensor_states[i][s]);
  }
}

/// The optimizer's, then each group's; null where none was set.
Json rates_of(const Settings& settings) {
  Json rates = Json::array();
  for (const std::optional<double>& lr : settings.set_lrs) rates.push_back(lr ? Json(*lr) : Json());
  return rates;
}

void read_rates(const Archive& archive, const Json& rates, Settings& settings) {
  if (list_in(rates).size() != settings.groups.size()) {
    throw file_error(archive.path(),
                     text("does not fit the trainer: it has rates for ", std::ssize(rates) - 1,
                          " groups, and the trainer has ", settings.groups.size() - 1));
  }
  for (std::size_t i = 0; i < rates.size(); ++i) {
    if (rates[i].is_null()) continue;
    checked_setting("set_lr", {"lr", math::Setting::NotNegative}, number_in(rates[i]));
    settings.set_lrs[i] = number_in(rates[i]);
  }
}

Tensor row_of(const Tensor& matrix, std::int64_t row) {
  return matrix.slice(0, row, row + 1).reshape({matrix.size(1)});
}

void require_fit(const Archive& archive, const Json& saved, const Snapshot& own) {
  const auto require_same = [&](const std::string& name, const Json& theirs, const Json& ours) {
    if (theirs == ours) return;
    throw file_error(archive.path(), text("does not fit the trainer: its ", name, " is ",
                                          abridged(theirs.dump()), ", and the trainer's is ", ours.dump()));
  };
  const Json layers = only_member(archive).at("layers");
  const Json own_layers = layers_of(own.model);
  require_same("number of layers", list_in(layers).size(), own_layers.size());
  for (std::size_t i = 0; i < layers.size(); ++i) require_same(text("layer ", i), layers[i], own_layers[i]);
  const Json conditions = conditions_of(own);
  for (const auto& [name, ours] : conditions.items()) require_same(name, saved.at(name), ours);
  if (!conditions.contains("taken_whole"))
    require_same("taken_whole", saved.value("taken_whole", Json()), Json());
}

void read_position(const Json& saved, std::int64_t batch, math::StepState& state) {
  state.position = {count_in(saved.at("step")), count_in(saved.at("epoch")),
                    count_in(saved.at("next_batch"))};
  state.passes = saved.contains("passes") ? count_in(saved["passes"]) : state.position.step;
  state.timetable.start = count_in(saved.at("timetable_start"));
  state.timetable.steps = count_in(saved.at("timetable_steps"));
  state.last_loss = static_cast<float>(number_in(saved.at("last_loss")));
  state.epoch_rows = count_in(saved.at("epoch_rows"));
  state.epoch_loss_sum = number_in(saved.at("epoch_loss_sum"));
  // It is past the last batch if a stop came during validation.
  if (state.position.batch > math::ceil_div<std::int64_t>(state.epoch_rows, batch) ||
      state.timetable.steps < 1 || state.timetable.start > state.position.step) {
    throw ValueError("its position in training is impossible");
  }
}

}  // namespace

Json json_of(const Epoch& epoch) {
  Json entry{{"number", epoch.number}, {"loss", json_of(epoch.loss)}};
  if (const std::optional<Metrics>& seen = epoch.validation) {
    entry["validation"] = {
        {"rows", seen->rows}, {"loss", json_of(seen->loss)}, {"accuracy", json_of(seen->accuracy)}};
  }
  return entry;
}

Epoch epoch_in(const Json& entry) {
  Epoch epoch{count_in(entry.at("number")), number_in(entry.at("loss"))};
  if (const auto seen = entry.find("validation"); seen != entry.end())
    epoch.validation = {count_in(seen->at("rows")), number_in(seen->at("loss")),
                        number_in(seen->at("accuracy"))};
  return epoch;
}

bool is_checkpoint(const Archive& archive) { return archive.has(kSection); }

void put_training(Archive& archive, Trainer& trainer) {
  const Snapshot own = Snapshot::of(trainer, "save_checkpoint");
  const math::StepState& state = own.step_state;
  Json saved = conditions_of(own);
  saved.update({{"step", state.position.step},
                {"epoch", state.position.epoch},
                {"next_batch", state.position.batch},
                {"timetable_start", state.timetable.start},
                {"timetable_steps", state.timetable.steps},
                {"last_loss", json_of(state.last_loss)},
                {"epoch_rows", state.epoch_rows},
                {"epoch_loss_sum", json_of(state.epoch_loss_sum)}});
  if (state.passes != state.position.step) saved["passes"] = state.passes;
  if (std::ranges::any_of(own.settings.set_lrs, &std::optional<double>::has_value))
    saved["lr"] = rates_of(own.settings);
  if (own.progress.goal >= 0) saved["goal"] = own.progress.goal;
  if (own.progress.best) {
    saved["best"] = json_of(*own.progress.best);
    archive.put_flat(best_prefix(), own.model, own.progress.best_weights);
  }
  for (std::int64_t slot = 0; slot < own.slots.size(0); ++slot)
    archive.put_flat(slot_prefix(own.settings, slot), own.model, row_of(own.slots, slot));
  for_tensor_states(own,
                    [&](const std::string& name, const Tensor& kept) { archive.put_tensor(name, kept); });
  archive.put(kSection, saved);
}

void get_training(const Archive& archive, Trainer& trainer) {
  Snapshot own = Snapshot::of(trainer, "load_checkpoint", /*replaced=*/true);
  if (!is_checkpoint(archive))
    throw file_error(archive.path(),
                     "is not a checkpoint: it holds a model without the state of its training");
  const Json saved = archive.get(kSection);
  own.progress = {};
  blaming(archive.path(), [&] {
    require_fit(archive, saved, own);
    read_position(saved, own.settings.batch, own.step_state);
    std::ranges::fill(own.settings.set_lrs, std::nullopt);
    if (saved.contains("lr")) read_rates(archive, saved["lr"], own.settings);
    if (saved.contains("goal")) own.progress.goal = count_in(saved["goal"]);
    if (saved.contains("best")) own.progress.best = epoch_in(saved["best"]);
  });
  own.weights = archive.get_parameters(own.model);
  if (own.progress.best) own.progress.best_weights = archive.get_flat(best_prefix(), own.model);
  own.slots = Tensor::empty(own.slots.shape(), DType::F32, Device::cpu());
  for (std::int64_t slot = 0; slot < own.slots.size(0); ++slot)
    row_of(own.slots, slot).copy_from(archive.get_flat(slot_prefix(own.settings, slot), own.model));
  for_tensor_states(
      own, [&](const std::string& name, Tensor& kept) { kept = archive.get_tensor(name, kept.shape()); });
  const float input_scale = input_scale_in(archive);
  own.restore(trainer);
  ModelStorage::of(own.model).input_scale() = input_scale;
}

}  // namespace io

void save_checkpoint(Trainer& trainer, const std::filesystem::path& path) {
  io::Archive archive;
  io::put_model(archive, Snapshot::of(trainer, "save_checkpoint").model);
  io::put_training(archive, trainer);
  archive.save(path);
}

void load_checkpoint(Trainer& trainer, const std::filesystem::path& path) {
  io::get_training(io::Archive(path), trainer);
}

}  // namespace hl
