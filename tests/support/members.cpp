#include "support/members.hpp"

#include <cmath>
#include <numeric>

#include "support/expect.hpp"

namespace hl::test {
namespace {

Dataset picked(Problem problem, const Tensor& list, Device device) {
  if (!list.defined()) return problem.dataset(device);
  for (Array* whole : {&problem.inputs, &problem.targets, &problem.weights}) {
    if (whole->values.empty()) continue;
    const std::int64_t width = whole->numel() / whole->shape[0];
    std::vector<double> values;
    for (const std::int32_t row : list.to_vector<std::int32_t>()) {
      const auto first = whole->values.begin() + row * width;
      values.insert(values.end(), first, first + width);
    }
    whole->shape[0] = list.numel();
    whole->values = values;
  }
  return problem.dataset(device);
}

void set_dropout(Architecture& layers, double rate) {
  for (LayerSpec& layer : layers) {
    if (layer.kind == Kind::Dropout) layer.setting = rate;
    set_dropout(layer.layers, rate);
  }
}

void expect_near(const Epoch& actual, const Epoch& expected, double limit) {
  EXPECT_EQ(actual.number, expected.number);
  EXPECT_NEAR(actual.loss, expected.loss, limit * expected.loss) << "epoch " << expected.number;
  const Metrics own = actual.validation.value_or(Metrics());
  const Metrics other = expected.validation.value_or(Metrics());
  EXPECT_EQ(own.rows, other.rows);
  EXPECT_NEAR(own.loss, other.loss, limit * other.loss) << "epoch " << expected.number;
  EXPECT_EQ(std::isnan(own.accuracy), std::isnan(other.accuracy));
  // Rounding may tip a row that lies on a border.
  if (other.rows > 0 && !std::isnan(other.accuracy)) {
    EXPECT_NEAR(own.accuracy, other.accuracy, limit + 2.0 / static_cast<double>(other.rows));
  }
}

}  // namespace

Tensor row_range(std::int32_t begin, std::int32_t end) {
  std::vector<std::int32_t> rows(static_cast<std::size_t>(end - begin));
  std::iota(rows.begin(), rows.end(), begin);
  return Tensor::from(rows, {end - begin}, Device::cpu());
}

Problem seeded(Problem problem, std::uint64_t seed) {
  const Sequential model = make_model(problem.start.layers);
  model.initialize(seed, Device::cpu());
  problem.start.parameters = parameters_of(model);
  return problem;
}

void expect_members_match_trainers(const Problem& problem, const Optimizer& optimizer,
                                   const std::vector<Member>& members, const TrainerOptions& options,
                                   std::int64_t epochs) {
  SCOPED_TRACE(problem.description());
  Population population(make_model(problem.start.layers), problem.loss, optimizer, members, options);
  population.fit(problem.dataset(options.device), {.epochs = epochs});
  const double limit = problem.run_tolerance(population.precision());

  for (std::int64_t i = 0; i < population.size(); ++i) {
    SCOPED_TRACE(i);
    const Member& member = members[i];
    TrainerOptions own_options = options;
    own_options.seed = member.seed.value_or(0);
    Problem own = seeded(problem, own_options.seed);
    if (member.dropout) set_dropout(own.start.layers, *member.dropout);
    Optimizer own_optimizer = optimizer;
    std::visit(
        [&](auto& rule) {
          rule.lr = member.lr.value_or(rule.lr);
          rule.weight_decay = member.weight_decay.value_or(rule.weight_decay);
        },
        own_optimizer);
    const Sequential model = make_model(own.start.layers);
    Trainer trainer(model, own.loss, own_optimizer, own_options);
    FitOptions fitting{.epochs = epochs};
    if (member.validation_rows.defined())
      fitting.validation = picked(own, member.validation_rows, options.device);
    const FitResult alone = trainer.fit(picked(own, member.rows, options.device), fitting);

    const MemberResult& result = population.result(i);
    EXPECT_EQ(result.outcome, Outcome::Finished);
    EXPECT_EQ(result.steps, alone.steps);
    ASSERT_EQ(result.epochs.size(), alone.epochs.size());
    for (std::size_t epoch = 0; epoch < alone.epochs.size(); ++epoch)
      expect_near(result.epochs[epoch], alone.epochs[epoch], limit);
    EXPECT_TRUE(near(own.change(population.model(i)),
                     own.change(options.average_decay > 0.0 ? trainer.average() : model), limit));
  }
}

void expect_same_member(const Population& first, std::int64_t in_first, const Population& second,
                        std::int64_t in_second) {
  const auto numbers = [](const MemberResult& result) {
    std::vector<double> all{static_cast<double>(result.outcome), static_cast<double>(result.steps),
                            static_cast<double>(result.best.value_or(Epoch()).number)};
    for (const Epoch& epoch : result.epochs)
      all.insert(all.end(), {epoch.loss, epoch.validation.value_or(Metrics()).loss});
    return all;
  };
  EXPECT_EQ(numbers(first.result(in_first)), numbers(second.result(in_second)));
  EXPECT_TRUE(equal(parameters_of(first.model(in_first)), parameters_of(second.model(in_second))));
}

}  // namespace hl::test
