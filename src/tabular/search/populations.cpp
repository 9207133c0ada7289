#include "tabular/search/populations.hpp"

#include "tabular/model/saved_run.hpp"
#include "tabular/model/settings.hpp"

namespace hl::io {

Encoding encoding_of(const TableSettings& settings) {
  return {chosen(settings.numeric_bins), chosen(settings.max_categories)};
}

PopulationKey population_of(const TableSettings& settings) {
  Json shared = json_of(settings);
  for (const char* own : {"seed", "lr", "weight-decay"}) shared.erase(own);
  shared["dropout"] = chosen(settings.dropout) > 0.0;
  return {encoding_of(settings), line_of(shared)};
}

Member member_for(const TableSettings& settings, std::uint64_t seed) {
  Member member{.seed = seed, .lr = settings.lr, .weight_decay = settings.weight_decay};
  if (chosen(settings.dropout) > 0.0 && !chosen(settings.hidden).empty()) member.dropout = settings.dropout;
  return member;
}

Population population_for(const TableSettings& settings, const std::vector<Member>& members,
                          const Dataset& data, const SweepPlan& plan, const SweepRun& run) {
  // Without named rows, the members train on all of them.
  const std::int64_t rows = members[0].rows.defined() ? plan.folds.training_rows() : data.rows();
  const Recipe recipe =
      recipe_for(settings, {.device = run.device, .executor = run.executor, .precision = run.precision},
                 plan.encoder, data.targets, rows);
  return {network_for(settings, data.inputs.size(1), plan.encoder.outputs()), recipe.loss, recipe.optimizer,
          members, recipe.options};
}

std::future<void> compile_ahead(const TableSettings& settings, const Dataset& data, const SweepPlan& plan,
                                const SweepRun& run) {
  if (run.device.is_cpu()) return {};
  // A fit that is stopped from the start only gets ready. Whatever fails here fails again in the real one.
  return std::async(std::launch::async, [settings, data, &plan, &run] {
    const std::atomic<bool> stop = true;
    Member member = member_for(settings, 0);
    member.rows = member.validation_rows = Tensor::zeros({2}, DType::I32, Device::cpu());
    Population population = population_for(settings, {member}, data, plan, run);
    if (population.executor() == Executor::Fused) population.fit(data, {.stop = &stop});
  });
}

}  // namespace hl::io
