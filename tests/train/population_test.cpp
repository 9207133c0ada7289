// What a Population promises, on every device and executor.
#include <algorithm>

#include "support/members.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(PopulationTest, every_executor());

/// With a norm, `fused` takes the rows schedule; without, on Hopper, the resident one.
Problem population_problem(bool with_norm, const Loss& loss = CrossEntropy()) {
  Architecture layers{spec::linear(9, 40),  spec::of(Kind::Tanh), spec::of(Kind::Dropout, 0.2),
                      spec::linear(40, 21), spec::of(Kind::Tanh), spec::linear(21, 3)};
  if (with_norm) layers.insert(layers.begin() + 1, spec::norm(Kind::LayerNorm, 40));
  return make_problem(layers, loss, 200);
}

std::vector<Member> unlike_members() {
  std::vector<std::int32_t> bootstrap;
  for (Random random(3); bootstrap.size() < 230;)
    bootstrap.push_back(static_cast<std::int32_t>(random.integer(0, 199)));
  return {{.seed = 1},
          {.seed = 2, .lr = 3e-3, .rows = row_range(50, 200), .validation_rows = row_range(0, 50)},
          {.seed = 2, .weight_decay = 2.0, .dropout = 0.0, .rows = row_range(7, 12)},
          {.seed = 4,
           .dropout = 0.5,
           .rows = Tensor::from(bootstrap, {230}, Device::cpu()),
           .validation_rows = row_range(3, 200)}};
}

TEST_P(PopulationTest, AMemberMatchesTheSameModelTrainedAlone) {
  for (const bool with_norm : {false, true}) {
    TrainerOptions settings = options(48, Cosine());
    settings.warmup = 3;
    expect_members_match_trainers(population_problem(with_norm), AdamW{.eps = 0.1}, unlike_members(),
                                  settings, 3);
  }
}

TEST_P(PopulationTest, AveragesWeighsRowsAndFreezesAsATrainerDoes) {
  for (const bool with_norm : {false, true}) {
    Problem problem = population_problem(with_norm, CrossEntropy{0.1, {1.0, 3.0, 0.5}});
    problem.weights = random_.reals({200}, 0.5, 2.0);
    TrainerOptions settings = options(48);
    settings.average_decay = 0.8;
    settings.frozen = {"0.weight"};
    expect_members_match_trainers(problem, SGD{.momentum = 0.5}, unlike_members(), settings, 3);
  }
}

TEST_P(PopulationTest, AMemberDoesNotDependOnTheOthers) {
  for (const bool with_norm : {false, true}) {
    const Problem problem = population_problem(with_norm);
    const auto trained = [&](const std::vector<Member>& members, std::int64_t memory_budget = 0) {
      Population population(make_model(problem.start.layers), problem.loss, Adam(), members, options(48));
      const PopulationFitResult result =
          population.fit(problem.dataset(Device::cpu()), {.epochs = 4, .memory_budget = memory_budget});
      EXPECT_TRUE(memory_budget == 0 || device().is_cpu() || result.waves > 1);
      return population;
    };
    const std::vector<Member> members = unlike_members();
    const Population all = trained(members);
    std::vector<Member> crowd(30, members[0]);
    crowd.insert(crowd.end(), members.rbegin(), members.rend());
    const Population in_waves = trained(crowd, 500'000);
    for (std::int64_t i = 0; i < all.size(); ++i) {
      expect_same_member(all, i, trained({members[i]}), 0);
      expect_same_member(all, i, in_waves, in_waves.size() - 1 - i);
    }
  }
}

// On the CPU a lone member has all the threads, and one of several has one.
TEST_P(PopulationTest, AMemberThatIsLargeEnoughToShareOutDoesNotDependOnTheOthers) {
  const Problem problem = make_problem(chain({70, 200, 130, 11}, Kind::Tanh), CrossEntropy(), 600);
  const auto trained = [&](const std::vector<Member>& members) {
    Population population(make_model(problem.start.layers), problem.loss, Adam(), members, options(300));
    population.fit(problem.dataset(device()), {.epochs = 2});
    return population;
  };
  expect_same_member(trained({{.seed = 1}, {.seed = 2}, {.seed = 3}}), 1, trained({{.seed = 2}}), 0);
}

TEST_P(PopulationTest, OneThatDivergesIsMarkedAndDisturbsNoOther) {
  for (const bool with_norm : {false, true}) {
    Problem problem = population_problem(with_norm, MSE());
    problem.inputs.at(199, 2) = kNaN;
    const Sequential architecture = make_model(problem.start.layers);
    const Member sound{.seed = 5, .rows = row_range(0, 199)};
    Population mixed(architecture, MSE(), SGD(), {{.lr = 1e12, .rows = sound.rows}, sound, {}}, options(48));
    Population alone(architecture, MSE(), SGD(), {sound}, options(48));
    for (Population* population : {&mixed, &alone})
      population->fit(problem.dataset(device()), {.epochs = 3, .shuffle = false});

    EXPECT_EQ(mixed.result(0).outcome, Outcome::Diverged);
    EXPECT_EQ(mixed.result(1).outcome, Outcome::Finished);
    EXPECT_EQ(mixed.result(2).outcome, Outcome::Diverged);
    EXPECT_EQ(mixed.result(2).steps, 4);
    EXPECT_TRUE(mixed.result(2).epochs.empty());
    expect_same_member(mixed, 1, alone, 0);
  }
}

TEST_P(PopulationTest, EachStopsEarlyOnItsOwnAndKeepsItsBestWeights) {
  // The last 100 rows repeat the first with opposite targets, so learning the one half loses the other.
  Problem problem = make_problem(chain({5, 30, 1}, Kind::Tanh), MSE(), 200);
  for (std::int64_t row = 0; row < 200; ++row) {
    for (std::int64_t i = 0; i < 5; ++i) problem.inputs.at(row, i) = problem.inputs.at(row % 100, i);
    problem.targets.values[row] = row < 100 ? 3.0 : -3.0;
  }
  const Tensor first = row_range(0, 100);
  Population population(
      make_model(problem.start.layers), MSE(), SGD{.lr = 1e-3},
      {{.rows = first, .validation_rows = row_range(100, 200)}, {.rows = first, .validation_rows = first}},
      options(32));
  population.fit(problem.dataset(device()), {.epochs = 9, .patience = 2});

  const MemberResult& worsening = population.result(0);
  EXPECT_EQ(worsening.outcome, Outcome::StoppedEarly);
  EXPECT_EQ(worsening.epochs.size(), 3U);
  EXPECT_EQ(worsening.steps, 12);
  EXPECT_EQ(worsening.best.value_or(Epoch()).number, 1);
  EXPECT_EQ(population.result(1).outcome, Outcome::Finished);
  EXPECT_EQ(population.result(1).best.value_or(Epoch()).number, 9);

  Population one_epoch(make_model(problem.start.layers), MSE(), SGD{.lr = 1e-3}, {{.rows = first}},
                       options(32));
  one_epoch.fit(problem.dataset(device()));
  EXPECT_TRUE(equal(parameters_of(population.model(0)), parameters_of(one_epoch.model(0))));
}

TEST_P(PopulationTest, AValidationLossThatIsNeverFiniteCountsAsDiverging) {
  Problem problem = population_problem(false, MSE());
  problem.inputs.at(199, 2) = kNaN;
  Population population(make_model(problem.start.layers), MSE(), SGD(),
                        {{.rows = row_range(0, 100), .validation_rows = row_range(100, 200)}}, options(48));
  population.fit(problem.dataset(device()), {.epochs = 3, .patience = 2});
  EXPECT_EQ(population.result(0).outcome, Outcome::Diverged);
  EXPECT_TRUE(population.result(0).epochs.empty());
}

TEST_P(PopulationTest, KeepsEveryEpochOfALongRun) {
  const Problem problem = make_problem(chain({5, 30, 2}, Kind::Tanh), BinaryCrossEntropy(), 20);
  expect_members_match_trainers(problem, SGD{.lr = 1e-3}, {{.seed = 1, .validation_rows = row_range(0, 20)}},
                                options(32), 300);
}

TEST_P(PopulationTest, ReportsEachMemberOnceAndSeedsThemInTurn) {
  const Problem problem = population_problem(false);
  const Sequential architecture = make_model(problem.start.layers);
  Population population(architecture, problem.loss, Adam(), std::vector<Member>(5), options(48, {}, 10));
  std::vector<std::int64_t> reported;
  std::vector<double> progress;
  const auto on_member = [&](std::int64_t member) {
    reported.push_back(member);
    EXPECT_EQ(population.result(member).outcome, Outcome::Finished);
    EXPECT_ERROR(ValueError, population.fit(problem.dataset(device())), "callback");
  };
  population.fit(problem.dataset(device()),
                 {.on_member = on_member, .on_progress = [&](double done) { progress.push_back(done); }});
  std::ranges::sort(reported);
  EXPECT_EQ(reported, (std::vector<std::int64_t>{0, 1, 2, 3, 4}));
  EXPECT_TRUE(std::ranges::is_sorted(progress));
  EXPECT_EQ(progress.back(), 1.0);

  Population fourth(architecture, problem.loss, Adam(), {{.seed = 13}}, options(48));
  for (int call = 0; call < 2; ++call) {
    fourth.fit(problem.dataset(device()));
    expect_same_member(population, 3, fourth, 0);
  }
}

TEST_P(PopulationTest, AStopOrAThrowingCallbackLeavesMembersUnfinished) {
  const Problem problem = population_problem(false);
  Population population(make_model(problem.start.layers), problem.loss, SGD(), std::vector<Member>(3),
                        options(48));
  std::atomic<bool> stop = false;
  PopulationFitOptions endless{.epochs = 1'000'000'000, .stop = &stop};
  endless.on_progress = [&](double /*done*/) { stop = true; };
  EXPECT_TRUE(population.fit(problem.dataset(device()), endless).stopped);
  EXPECT_EQ(population.result(2).outcome, Outcome::Unfinished);
  EXPECT_ERROR(ValueError, population.model(2), "member 2", "unfinished");

  stop = false;
  endless.on_progress = [](double /*done*/) { throw Error("enough"); };
  EXPECT_ERROR(Error, population.fit(problem.dataset(device()), endless), "enough");
  EXPECT_FALSE(population.fit(problem.dataset(device())).stopped);
}

TEST_P(PopulationTest, RefusesWhatMakesNoSenseAndNamesTheMember) {
  Problem problem = make_problem(chain({5, 30, 2}, Kind::Tanh), MSE(), 20);
  problem.weights = filled({20}, 1.0);
  problem.weights.values[19] = 0.0;
  const Sequential architecture = make_model(problem.start.layers);
  const auto with = [&](const Member& second, const PopulationFitOptions& fitting = {}) {
    Population(architecture, MSE(), SGD(), {{.validation_rows = row_range(0, 3)}, second}, options(8))
        .fit(problem.dataset(device()), fitting);
  };
  EXPECT_ERROR(ValueError, Population(architecture, MSE(), SGD(), {}, options(8)), "no members");
  EXPECT_ERROR(ValueError, with({.lr = -1.0}), "member 1", "lr");
  EXPECT_ERROR(ValueError, with({.dropout = 0.5}), "member 1", "no Dropout");
  EXPECT_ERROR(DataError, with({.rows = row_range(10, 21)}), "member 1", "row 20");
  EXPECT_ERROR(DataError, with({.validation_rows = row_range(-1, 2)}), "member 1", "validation_rows");
  EXPECT_ERROR(DataError, with({.validation_rows = row_range(19, 20)}), "member 1", "weight 0");
  EXPECT_ERROR(ShapeError, with({.rows = row_range(0, 0)}), "member 1", "at least one");
  EXPECT_ERROR(TypeError, with({.rows = zeros({3})}), "member 1", "int32");
  EXPECT_ERROR(ValueError, with({}, {.patience = 1}), "member 1", "validation_rows");
  EXPECT_ERROR(ValueError, with({}, {.epochs = 0}), "epochs");
  EXPECT_ERROR(ShapeError, Population(architecture, MSE(), SGD(), {{}}, options(8)).result(1), "member 1");
}

HL_SUITE(PopulationChoiceTest, every_device());

TEST_P(PopulationChoiceTest, TrainsWhatFusedCannotServeAndSaysSo) {
  const Problem problem = make_problem({spec::linear(9, 20, false), spec::norm(Kind::BatchNorm, 20),
                                        spec::of(Kind::Tanh), spec::linear(20, 3)},
                                       MSE(), 200);
  expect_members_match_trainers(problem, SGD(), {{.seed = 1}, {.seed = 2, .rows = row_range(0, 97)}},
                                options(48), 2);
  const Population population(make_model(problem.start.layers), MSE(), SGD(), {{}}, options(48));
  EXPECT_TRUE(device().is_cpu() ? mentions(population.executor_reason(), {"threads"})
                                : mentions(population.executor_reason(), {"BatchNorm", "slower"}));
}

}  // namespace
}  // namespace hl::test
