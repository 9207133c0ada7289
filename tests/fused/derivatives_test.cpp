// Objectives with derivatives under the fused executor.
#include <algorithm>
#include <numbers>
#include <numeric>

#include "hotloop/model_file.hpp"
#include "support/equations.hpp"
#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

using Point = std::vector<double>;

/// A network with one output in float64. Its derivatives are central differences.
struct ExactNetwork {
  static constexpr double kStep = 5e-4;
  Arrays parameters;  ///< Any frequencies, and then weights and biases.
  double (*activation)(double);

  double operator()(Point x) const {
    const std::size_t first = parameters.size() % 2;
    for (std::size_t i = 0; i < parameters.size(); i += i < first ? 1 : 2) {
      const Array& weight = parameters[i];
      Point y = i < first ? Point(weight.shape[0]) : parameters[i + 1].values;
      const double* next = weight.values.data();
      for (double& sum : y) {
        for (const double *input = x.data(), *end = input + x.size(); input != end;)
          sum += *next++ * *input++;
      }
      if (i < first) {
        x.clear();
        for (const double phase : {0.0, 0.25}) {
          for (const double turns : y) x.push_back(std::sin(2 * std::numbers::pi * (turns + phase)));
        }
      } else {
        if (i + 2 < parameters.size()) std::ranges::transform(y, y.begin(), activation);
        x = std::move(y);
      }
    }
    return x[0];
  }
  [[nodiscard]] double moved(Point x, int axis, double by) const {
    x[axis] += by;
    return (*this)(x);
  }
  [[nodiscard]] double slope(const Point& x, int axis) const {
    return (moved(x, axis, kStep) - moved(x, axis, -kStep)) / (2 * kStep);
  }
  [[nodiscard]] double bend(const Point& x, int axis) const {
    return (moved(x, axis, kStep) + moved(x, axis, -kStep) - 2 * (*this)(x)) / (kStep * kStep);
  }
};

struct ExactEquation {
  const char* name;
  double (*activation)(double);
  double (*loss)(const ExactNetwork& u, const std::vector<Point>& row);
};

double squared(double x) { return x * x; }
double exact_tanh(double x) { return std::tanh(x); }

const std::array<ExactEquation, 5> kExactEquations{{
    {"poisson", exact_tanh,
     [](const auto& u, const auto& in) {
       return squared(u.bend(in[0], 0) + u.bend(in[0], 1) + u.bend(in[0], 2) - in[1][0]);
     }},
    {"heat", exact_tanh,
     [](const auto& u, const auto& in) {
       return squared(u.slope(in[0], 2) - 0.1 * (u.bend(in[0], 0) + u.bend(in[0], 1)));
     }},
    {"wave", [](double x) { return x / (1 + std::exp(-x)); },
     [](const auto& u, const auto& in) {
       return squared(u.bend(in[0], 1) - 4 * u.bend(in[0], 0)) + squared(u(in[0]) - in[1][0]);
     }},
    {"burgers", [](double x) { return std::sin(1.5 * x); },
     [](const auto& u, const auto& in) {
       return squared(u.slope(in[0], 1) + u(in[0]) * u.slope(in[0], 0) - 0.05 * u.bend(in[0], 0)) +
              10 * squared(u(in[1]) - in[2][0]);
     }},
    {"eikonal", [](double x) { return std::log1p(std::exp(3 * x)) / 3; },
     [](const auto& u, const auto& in) {
       const double length = std::sqrt(squared(u.slope(in[0], 0)) + squared(u.slope(in[0], 1)) +
                                       squared(u.slope(in[0], 2)) + 0.01);
       return squared(length - 1) + squared(u(in[0]) - in[1][0]);
     }},
}};

Arrays downloaded(const std::vector<Parameter>& parameters) {
  Arrays all;
  for (const Parameter& parameter : parameters) all.push_back(download(parameter.value));
  return all;
}

/// The parameter is whether the portable path is forced.
class FusedDerivativesTest : public testing::TestWithParam<bool> {
 protected:
  /// For a loss or a gradient, which pass through several products.
  static constexpr double kLimit = 2 * tolerance(Precision::TF32);

  void SetUp() override { require(fused_trainers().front()); }

  /// The parameters after `train`, from the same first ones whatever the options.
  static Arrays trained(const EquationCase& own, const AnyOptimizer& optimizer, const TrainerOptions& options,
                        const std::function<void(Trainer&)>& train) {
    const Objective objective = own.objective(own.network());
    Trainer trainer(objective, optimizer, options);
    EXPECT_EQ(trainer.executor(), options.executor == Executor::Auto ? Executor::Fused : options.executor)
        << trainer.executor_reason();
    train(trainer);
    return downloaded(objective.parameters());
  }

  static TrainerOptions under_graph(TrainerOptions options) {
    options.executor = Executor::Graph;
    options.precision = Precision::FP32;
    return options;
  }

  /// What `train` does to the parameters, all together.
  static void expect_change_as_under_graph(const EquationCase& own, const AnyOptimizer& optimizer,
                                           const TrainerOptions& options,
                                           const std::function<void(Trainer&)>& train,
                                           double limit = kLimit) {
    const Arrays before = trained(own, optimizer, options, [](Trainer& /*trainer*/) {});
    const auto change = [&](const TrainerOptions& chosen) {
      const Arrays after = trained(own, optimizer, chosen, train);
      Point all;
      for (std::size_t i = 0; i < after.size(); ++i)
        std::ranges::copy(difference(after[i], before[i]).values, std::back_inserter(all));
      return Array{{std::ssize(all)}, all};
    };
    EXPECT_LE(relative_error(change(options), change(under_graph(options))), limit);
  }

  Random random_{1};
  EquationCase burgers_ = equation_case("burgers");
  ScopedVariable portable_{"HOTLOOP_PORTABLE", GetParam() ? "1" : nullptr};
};
INSTANTIATE_TEST_SUITE_P(, FusedDerivativesTest, testing::Bool(),
                         [](const auto& test) { return std::string(test.param ? "cuda_portable" : "cuda"); });

// The reference takes each parameter's gradient at a few of its elements, by differences.
TEST_P(FusedDerivativesTest, GivesTheLossAndGradientsOfFloat64) {
  constexpr std::int64_t kCount = 21;
  constexpr double kStep = 1e-4;
  for (const ExactEquation& exact : kExactEquations) {
    SCOPED_TRACE(exact.name);
    const EquationCase own = equation_case(exact.name);
    const Objective objective = own.objective(own.network());
    Trainer trainer(objective, SGD(), {.batch = kCount});
    ASSERT_EQ(trainer.executor(), Executor::Fused) << trainer.executor_reason();
    const Arrays parts = own.rows(kCount, random_);
    trainer.backward(dataset_of(parts, trainer.device()));

    ExactNetwork u{downloaded(objective.parameters()), exact.activation};
    const auto loss = [&] {
      double total = 0;
      for (std::int64_t i = 0; i < kCount; ++i) {
        std::vector<Point> row;
        for (const Array& part : parts) row.push_back(sliced(part, 0, i, i + 1).values);
        total += exact.loss(u, row);
      }
      return total / kCount;
    };
    EXPECT_NEAR(trainer.last_loss(), loss(), kLimit * loss());
    const std::map<std::string, Tensor> gradients = trainer.gradients();
    Point found;
    Point expected;
    for (std::size_t i = u.parameters.size() % 2; i < u.parameters.size(); ++i) {
      // A loss of derivatives alone does not reach the last bias.
      const auto own_gradient = gradients.find(objective.parameters()[i].name);
      const Array gradient =
          own_gradient != gradients.end() ? download(own_gradient->second) : filled({1}, 0);
      for (int sample = 0; sample < 6; ++sample) {
        const std::int64_t at = random_.integer(0, gradient.numel() - 1);
        double& weight = u.parameters[i].values[at];
        weight += kStep;
        const double above = loss();
        weight -= 2 * kStep;
        expected.push_back((above - loss()) / (2 * kStep));
        weight += kStep;
        found.push_back(gradient.values[at]);
      }
    }
    EXPECT_TRUE(near(Array{{std::ssize(found)}, found}, Array{{std::ssize(found)}, expected}, kLimit));
  }
}

// The larger batch gives each block several turns, and leaves the last one ragged.
TEST_P(FusedDerivativesTest, GivesTheGradientsOfGraphForEveryEquation) {
  constexpr std::int64_t kBatch = 20'011;
  for (const EquationCase& own : equation_cases()) {
    const Objective objective = own.objective(own.network());
    Trainer fused(objective, SGD(), {.batch = kBatch});
    ASSERT_EQ(fused.executor(), Executor::Fused) << own << ": " << fused.executor_reason();
    Trainer graph(own.objective(own.network()), SGD(), under_graph({.batch = kBatch}));
    for (const std::int64_t count : {kBatch, std::int64_t{301}}) {
      SCOPED_TRACE(testing::Message() << own << " on " << count << " rows");
      const Dataset data = dataset_of(own.rows(count, random_), fused.device());
      for (Trainer* trainer : {&fused, &graph}) {
        trainer->clear_gradients();
        trainer->backward(data);
      }
      EXPECT_NEAR(fused.last_loss(), graph.last_loss(), kLimit * graph.last_loss());
      // A gradient may cancel by chance, so each is measured against the typical element of all.
      Point squares;
      for (const auto& [name, gradient] : graph.gradients())
        std::ranges::copy(mapped(download(gradient), squared).values, std::back_inserter(squares));
      const double typical =
          std::sqrt(std::reduce(squares.begin(), squares.end()) / static_cast<double>(squares.size()));
      for (const auto& [name, gradient] : graph.gradients())
        EXPECT_LE(relative_error(download(fused.gradients().at(name)), download(gradient), typical), kLimit)
            << name;
    }
  }
}

TEST_P(FusedDerivativesTest, FitsWeightedRowsWithEachOptionAsGraphDoes) {
  Dataset data = dataset_of(burgers_.rows(700, random_), Device::cpu());
  data.weights = upload(random_.reals({700}, 0, 3), DType::F32, Device::cpu());
  data.input_scale = 0.5F;
  const auto fit = [&](Trainer& trainer) {
    const FitResult result = trainer.fit(data, {.epochs = 2, .validation = data});
    EXPECT_LT(result.epochs[1].validation.value().loss, result.epochs[0].validation.value().loss);
  };
  const SGD sgd{.lr = 1e-3, .momentum = 0.5};
  expect_change_as_under_graph(burgers_, sgd, {.batch = 128}, fit);
  expect_change_as_under_graph(burgers_, sgd, {.batch = 128, .clip_norm = 0.5, .frozen = {"0.2.weight"}},
                               fit);
  // These two scale a small gradient up, and its error with it.
  expect_change_as_under_graph(burgers_, Adam{.lr = 1e-3}, {.batch = 128, .schedule = Cosine{}}, fit, 0.05);
  expect_change_as_under_graph(burgers_, Muon({.lr = 1e-3}), {.batch = 128}, fit, 0.1);
}

TEST_P(FusedDerivativesTest, StepsAndAddsUpGradientsAsGraphDoes) {
  const Dataset many = dataset_of(burgers_.rows(128, random_), Device::cuda());
  const Dataset one = dataset_of(burgers_.rows(1, random_), Device::cuda());
  expect_change_as_under_graph(burgers_, SGD{.lr = 1e-3}, {.batch = 128}, [&](Trainer& trainer) {
    trainer.step(many);
    trainer.step(one);
    trainer.backward(many);
    EXPECT_EQ(trainer.backward(many, {.input_gradient = true}).shape(), (Shape{128, 2}));
    trainer.apply(0.5);
    EXPECT_EQ(trainer.steps(), 3);
  });
}

TEST_P(FusedDerivativesTest, GivesTheSameBitsAgainAndAfterACheckpoint) {
  const EquationCase own = equation_case("poisson");
  const Dataset data = dataset_of(own.rows(50'000, random_), Device::cuda());
  const TrainerOptions options{.batch = 20'011};
  const ScratchFolder folder;
  const Arrays whole =
      trained(own, Adam(), options, [&](Trainer& trainer) { trainer.fit(data, {.epochs = 4}); });
  trained(own, Adam(), options, [&](Trainer& trainer) {
    trainer.fit(data);
    save_checkpoint(trainer, folder.path() / "run.safetensors");
  });
  EXPECT_TRUE(equal(whole, trained(own, Adam(), options, [&](Trainer& trainer) {
                      load_checkpoint(trainer, folder.path() / "run.safetensors");
                      trainer.fit(data, {.epochs = 3});
                    })));
}

TEST_P(FusedDerivativesTest, ANaNIsReportedAndChangesNothing) {
  Arrays parts = burgers_.rows(128, random_);
  parts[0].at(77, 1) = kNaN;
  const Arrays before = trained(burgers_, Adam(), {.batch = 128}, [](Trainer& /*trainer*/) {});
  EXPECT_TRUE(equal(before, trained(burgers_, Adam(), {.batch = 128}, [&](Trainer& trainer) {
                      EXPECT_ERROR(NonFiniteLoss,
                                   (trainer.step(dataset_of(parts, trainer.device())), trainer.last_loss()),
                                   "loss");
                    })));
}

TEST_P(FusedDerivativesTest, LeavesToGraphWhatItDoesNotServe) {
  const Sequential u = burgers_.network();
  const Trainer exact(burgers_.objective(u), Adam(), {.precision = Precision::FP32});
  EXPECT_EQ(exact.executor(), Executor::Graph);
  EXPECT_TRUE(mentions(exact.executor_reason(), {"fp32"}));

  const Objective third({2}, [&](const Var& x) { return square(derivative(u(x), x, {0, 0, 0})); });
  const Trainer automatic(third, Adam());
  EXPECT_EQ(automatic.executor(), Executor::Graph);
  EXPECT_TRUE(mentions(automatic.executor_reason(), {"third derivative"}));
  EXPECT_ERROR(ValueError, Trainer(third, Adam(), {.executor = Executor::Fused}), "third derivative");
}

}  // namespace
}  // namespace hl::test
