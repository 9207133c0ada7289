// Users' optimizers, Muon, groups of parameters, and rates that change.
#include "support/members.hpp"
#include "support/rules.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

/// It keeps nothing, and is NaN wherever the gradient is 0, as it is in all padding.
HOTLOOP_FUNCTION(SignDescent,
  static constexpr int kSlots = 0;
  void update(hl::UpdateStep step, float gradient, float& weight, float* /*state*/) const { weight -= step.lr * gradient / fabsf(gradient);
  }
);

/// SGD with a momentum of 0.5, for the matrices.
class MatrixMomentum : public TensorOptimizer {
 public:
  explicit MatrixMomentum(const SGD& rest, bool replays = true) : TensorOptimizer(rest), replays_(replays) {}

  [[nodiscard]] std::string name() const override { return "MatrixMomentum"; }
  [[nodiscard]] bool takes(const std::string& /*name*/, const Shape& shape) const override {
    return shape.size() == 2;
  }
  [[nodiscard]] std::vector<Shape> state(const Shape& shape) const override { return {shape}; }
  [[nodiscard]] bool can_be_replayed() const override { return replays_; }
  void update(const ParameterUpdate& own) const override {
    EXPECT_TRUE(replays_ || own.number.item() >= 1.0);
    own.state[0].copy_from(0.5 * own.state[0] + own.gradient + own.weight_decay * own.weight);
    own.weight.copy_from(own.weight - own.lr * own.state[0]);
  }

 private:
  bool replays_;
};

constexpr SGD kHalfMomentum{.lr = 0.02, .momentum = 0.5, .weight_decay = 0.1};

void expect_follows(const AnyOptimizer& own, const Optimizer& like, TrainerOptions options) {
  const Problem problem = make_problem(chain({13, 37, 24, 5}, Kind::Tanh), MSE(), 83);
  options.average_decay = 0.5;
  const Sequential model = problem.model(options.device);
  Trainer trainer(model, problem.loss, own, options);
  const FitResult result = trainer.fit(problem.dataset(options.device), {.epochs = 2, .shuffle = false});
  ASSERT_EQ(result.epochs.size(), 2U);

  reference::Trainer expected(problem.reference_model(trainer), problem.loss, like, options);
  const double limit = problem.run_tolerance(trainer.precision());
  for (const Epoch& epoch : result.epochs) {
    const double loss = expected.epoch(problem.inputs, problem.targets, options.batch);
    EXPECT_NEAR(epoch.loss, loss, limit * loss);
  }
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
  EXPECT_TRUE(near(problem.change(trainer.average()), problem.change(expected.average().parameters), limit));
}

/// From the definition in PyTorch's manual.
Array muon_direction(const Array& momentum) {
  double squares = 0.0;
  for (const double value : momentum.values) squares += value * value;
  Array x = scaled(momentum, 1.0 / std::max(std::sqrt(squares), 1e-7));
  for (int i = 0; i < 5; ++i) {
    const Array gram = reference::matmul(x, transposed(x));
    const Array cubed = reference::matmul(gram, x);
    const Array fifth = reference::matmul(gram, cubed);
    for (std::size_t at = 0; at < x.values.size(); ++at)
      x.values[at] = 3.4445 * x.values[at] - 4.7750 * cubed.values[at] + 2.0315 * fifth.values[at];
  }
  return x;
}

HL_SUITE(OwnOptimizerTest, every_trainer());

TEST_P(OwnOptimizerTest, AnElementwiseRuleMatchesTheReference) {
  expect_follows(own_adamw(), kLikeOwnAdamW, options(16, Cosine{.steps = 12}));
}

TEST_P(OwnOptimizerTest, ARuleThatSpoilsThePaddingDoesNoHarm) {
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::Tanh), MSE(), 32);
  const Sequential model = problem.model(device());
  Trainer trainer(model, MSE(), CustomOptimizer(SignDescent{}, 0x1p-8), options(32));
  const FitResult result = trainer.fit(problem.dataset(device()), {.epochs = 3});
  EXPECT_LT(result.epochs.back().loss, result.epochs.front().loss);
  // The targets are far above the outputs.
  EXPECT_TRUE(near(problem.change(model).back(), filled({5}, 3 * 0x1p-8), 1e-4));
}

TEST_P(OwnOptimizerTest, ARuleOnTensorsMatchesTheReference) {
  TrainerOptions own = options(16, Cosine{.steps = 12});
  own.clip_norm = 2.0;
  own.frozen = {"2.weight"};
  expect_follows(MatrixMomentum(kHalfMomentum), kHalfMomentum, own);
}

TEST_P(OwnOptimizerTest, AFaultyStepLeavesARuleOnTensorsAlone) {
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::Tanh), MSE(), 20);
  const Dataset rows = problem.dataset(device());
  const Sequential sound = problem.model(device());
  const Sequential upset = problem.model(device());
  Trainer first(sound, MSE(), Muon(), options(32));
  Trainer second(upset, MSE(), Muon(), options(32));
  for (Trainer* trainer : {&first, &second}) trainer->step(rows);
  second.step(rows.inputs, rows.targets * kNaN);
  EXPECT_ERROR(NonFiniteLoss, second.last_loss(), "step 2");
  for (Trainer* trainer : {&first, &second}) trainer->step(rows);
  EXPECT_TRUE(equal(parameters_of(upset), parameters_of(sound)));
}

TEST_P(OwnOptimizerTest, ARuleThatThrowsIsNamedAndChangesNothing) {
  struct Picky : MatrixMomentum {
    using MatrixMomentum::MatrixMomentum;
    void update(const ParameterUpdate& own) const override {
      if (own.name == "2.weight") throw ShapeError("too narrow");
      MatrixMomentum::update(own);
    }
  };
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::Tanh), MSE(), 20);
  const Sequential model = problem.model(device());
  const Arrays start = parameters_of(model);
  Trainer trainer(model, MSE(), Picky(kHalfMomentum), options(32));
  EXPECT_ERROR(ShapeError, trainer.step(problem.dataset(device())), "MatrixMomentum", "'2.weight'",
               "too narrow");
  EXPECT_EQ(trainer.steps(), 0);
  EXPECT_TRUE(equal(parameters_of(model), start));
}

TEST_P(OwnOptimizerTest, EachGroupHasItsRateAndDecay) {
  const Problem problem = make_problem(chain({13, 37, 24, 5}, Kind::Tanh), MSE(), 30);
  TrainerOptions own = options(32, StepDecay{.every = 1, .gamma = 0.5});
  own.groups = {{{"0"}, 64.0}, {.parameters = {"*.bias"}, .weight_decay = 0.0}, {{"4.weight"}, 2.0, 0.5}};
  const Sequential model = problem.model(device());
  Trainer trainer(model, MSE(), SGD{.lr = 1.0, .weight_decay = 0.01}, own);
  trainer.set_lr(16.0);
  trainer.set_lr(8.0, 2);
  EXPECT_EQ(trainer.lr(0), 64.0);
  EXPECT_EQ(trainer.lr(1), 16.0);
  trainer.step(problem.dataset(device()));

  const std::array<double, 6> rates{64, 64, 16, 16, 8, 16};
  const std::array<double, 6> decays{0.01, 0.01, 0.01, 0, 0.5, 0};
  Arrays expected =
      problem.reference_model(trainer).gradients(MSE(), problem.inputs, problem.targets).parameters;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = combined(expected[i], problem.start.parameters[i], [&](double gradient, double weight) {
      return -rates[i] * (gradient + decays[i] * weight);
    });
  }
  EXPECT_TRUE(near(problem.change(model), expected, problem.step_tolerance(precision())));
}

TEST_P(OwnOptimizerTest, ACallbackMaySetTheRate) {
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::Tanh), MSE(), 64);
  const Sequential model = problem.model(device());
  Trainer trainer(model, MSE(), SGD{.lr = 0.04}, options(16));
  trainer.fit(problem.dataset(device()), {.epochs = 3, .shuffle = false, .on_epoch = [&](const Epoch&) {
                                            trainer.set_lr(trainer.lr() / 2);
                                          }});

  reference::Trainer expected =
      problem.reference_trainer(trainer, SGD{.lr = 0.04}, StepDecay{.every = 4, .gamma = 0.5});
  for (int i = 0; i < 3; ++i) expected.epoch(problem.inputs, problem.targets, 16);
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters),
                   problem.run_tolerance(precision())));
}

TEST_P(OwnOptimizerTest, MembersOfAPopulationClipAndHaveGroups) {
  TrainerOptions own = options(16);
  own.clip_norm = 0.5;
  own.groups = {{{"*.bias"}, 0.2}};
  expect_members_match_trainers(make_problem(chain({6, 20, 2}, Kind::Tanh), MSE(), 70), SGD{.lr = 0.05},
                                {{.seed = 1}, {.seed = 2, .lr = 0.02, .rows = row_range(0, 40)}}, own, 3);
}

HL_SUITE(OwnOptimizerOnEachDeviceTest, every_device());

TEST_P(OwnOptimizerOnEachDeviceTest, MuonMatchesFloat64) {
  for (const bool usual : {true, false}) {
    const Sequential model{Linear(5, 12), Tanh(), Linear(12, 7), Tanh(), Linear(7, 2)};
    model.initialize(1, device());
    const Arrays start = parameters_of(model);
    const MuonOptions muon{
        .lr = 0.05, .momentum = 0.8, .nesterov = usual, .match_adamw = usual, .except = {"4"}};
    Trainer trainer(model, MSE(), Muon(muon), {.device = device()});
    const Sequential others = model.clone();
    Trainer adamw(others, MSE(), AdamW{.lr = 0.05, .weight_decay = 0.1}, {.device = device()});

    Arrays expected = start;
    Arrays momenta{filled({12, 5}, 0), {}, filled({7, 12}, 0)};
    for (int step = 0; step < 4; ++step) {
      for (std::size_t i = 0; i < start.size(); ++i) {
        const Array gradient = random_.reals(start[i].shape, -1, 1);
        for (Trainer* own : {&trainer, &adamw})
          own->gradients().at(model.parameters()[i].name).copy_from(put(gradient));
        if (i != 0 && i != 2) continue;
        const auto blend = [](double kept, double fresh) { return 0.8 * kept + 0.2 * fresh; };
        momenta[i] = combined(momenta[i], gradient, blend);
        const double factor = usual ? 0.2 * std::sqrt(12.0) : i == 0 ? std::sqrt(12.0 / 5) : 1.0;
        expected[i] = combined(
            expected[i], muon_direction(usual ? combined(momenta[i], gradient, blend) : momenta[i]),
            [&](double weight, double own) { return weight * (1 - 0.05 * 0.1) - 0.05 * factor * own; });
      }
      trainer.apply();
      adamw.apply();
    }
    const Arrays actual = parameters_of(model);
    for (std::size_t i = 0; i < start.size(); ++i) {
      const Array wanted = i == 0 || i == 2 ? expected[i] : parameters_of(others)[i];
      // Each update takes 15 products.
      EXPECT_TRUE(near(difference(actual[i], start[i]), difference(wanted, start[i]),
                       15 * tolerance(Precision::FP32)))
          << i;
    }
  }
}

TEST_P(OwnOptimizerOnEachDeviceTest, ARuleThatReadsOnTheHostRunsEagerly) {
  TrainerOptions own{.batch = 16, .device = device(), .precision = Precision::FP32};
  const MatrixMomentum rule(kHalfMomentum, /*replays=*/false);
  expect_follows(rule, kHalfMomentum, own);
  own.executor = Executor::Graph;
  EXPECT_ERROR(ValueError, Trainer({Linear(2, 2)}, MSE(), rule, own), "graph", "GPU|MatrixMomentum");
}

TEST_P(OwnOptimizerOnEachDeviceTest, APopulationTakesEitherKind) {
  const Problem problem = make_problem(chain({6, 20, 2}, Kind::Tanh), MSE(), 70);
  const auto trained = [&](const AnyOptimizer& optimizer) {
    Population population(make_model(problem.start.layers), MSE(), optimizer, {{}, {.seed = 5, .lr = 0.01}},
                          {.batch = 16, .device = device()});
    population.fit(problem.dataset(device()), {.epochs = 2});
    return seeded(problem, 5).change(population.model(1));
  };
  const double limit = problem.run_tolerance(GetParam().gpu ? Precision::BF16 : Precision::FP32);
  EXPECT_TRUE(near(trained(own_adamw()), trained(kLikeOwnAdamW), limit));
  EXPECT_TRUE(near(trained(MatrixMomentum(kHalfMomentum)), trained(kHalfMomentum), limit));
}

TEST(OwnOptimizer, RefusesWhatMakesNoSense) {
  const auto make = [](const AnyOptimizer& optimizer, const std::vector<ParameterGroup>& groups = {}) {
    return Trainer({Linear(2, 2)}, MSE(), optimizer, {.device = Device::cpu(), .groups = groups});
  };
  EXPECT_ERROR(ValueError, make(SGD(), {{{"1"}}}), "group 0", "'1'");
  EXPECT_ERROR(ValueError, make(SGD(), {{{"0"}}, {{"*.bias"}, -1.0}}), "group 1", "lr");
  EXPECT_ERROR(ValueError, make(SGD(), std::vector<ParameterGroup>(16, {{"0"}})), "groups", "15");
  EXPECT_ERROR(ValueError, make(CustomOptimizer(SignDescent{}, kNaN)), "SignDescent", "lr");
  EXPECT_ERROR(ValueError, Muon({.momentum = 1.0}), "Muon", "momentum");
  EXPECT_ERROR(ValueError, make(SGD()).set_lr(-1), "set_lr", "lr");
  EXPECT_ERROR(ValueError, make(SGD()).set_lr(1, 0), "set_lr", "group 0");
  EXPECT_ERROR(ValueError, make(Muon({.except = {"0.wieght"}})), "Muon", "except", "'0.wieght'");
  Trainer former = make(Adam());
  EXPECT_ERROR(ValueError,
               Trainer({Linear(2, 2)}, MSE(), Adam(), {.frozen = {"0.bias"}}).continue_from(former),
               "frozen");
  EXPECT_ERROR(ValueError, make(RMSprop()).continue_from(former), "continue_from", "optimizer");
}

}  // namespace
}  // namespace hl::test
