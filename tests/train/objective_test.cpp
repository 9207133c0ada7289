// Training on a function of several models and several inputs.
#include <algorithm>

#include "support/exact.hpp"
#include "support/modules.hpp"
#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

Sequential small_net(std::int64_t inputs, std::int64_t outputs, std::uint64_t seed) {
  const Sequential model{Linear(inputs, 8), Tanh(), Linear(8, outputs)};
  model.initialize(seed, Device::cpu());
  return model;
}

/// What small_net gives, with its parameters from `first` on.
exact::Value small_net_at(const Arrays& parameters, std::size_t first, const exact::Value& x) {
  const auto at = [&](std::size_t i) { return exact::Value(parameters[first + i]); };
  return linear(tanh(linear(x, at(0), at(1))), at(2), at(3));
}

class Objectives : public TargetTest {
 protected:
  /// Expects the loss and the gradients of that many parameters, and none of the rest.
  static void expect_gradients(const Objective& objective, const Dataset& data, std::size_t trained,
                               const std::function<exact::Value(const Arrays&)>& loss) {
    Trainer trainer(objective, SGD{}, options(16));
    Arrays start;
    for (const Parameter& parameter : objective.parameters()) start.push_back(download(parameter.value));
    // That of one product for each Linear, and one more for the loss.
    const double limit =
        static_cast<double>(std::ranges::count(start, 2, &Array::rank) + 1) * tolerance(precision());
    const double expected = loss(start).array.values[0];
    EXPECT_NEAR(trainer.evaluate(data).loss, expected, limit * expected);
    trainer.backward(data);
    EXPECT_NEAR(trainer.last_loss(), expected, limit * expected);
    const std::map<std::string, Tensor> gradients = trainer.gradients();
    ASSERT_EQ(gradients.size(), trained);
    for (std::size_t i = 0; i < start.size(); ++i) {
      const std::string name = objective.parameters()[i].name;
      const auto moved = [&](const Array& own) {
        Arrays at = start;
        at[i] = own;
        return loss(at).array.values[0];
      };
      if (!gradients.contains(name)) continue;
      EXPECT_TRUE(
          near(download(gradients.at(name)), reference::finite_differences(moved, start[i], 1e-3), limit))
          << name;
    }
  }

  exact::Value draw(std::int64_t width, double low = -1, double high = 1) {
    return exact::Value(random_.reals({11, width}, low, high, DType::BF16));
  }
};
INSTANTIATE_TEST_SUITE_P(, Objectives, testing::ValuesIn(layerwise_trainers()), target_name);

TEST_P(Objectives, ShareWeightsAmongHeadsAndTakeManyInputs) {
  const Sequential trunk = small_net(3, 4, 1);
  const Sequential head = small_net(4, 3, 2);
  const Objective objective({3, 3, 1, 4, 1}, [&](const Var& a, const Var& b, const Var& label,
                                                 const Var& target, const Var& /*unused*/) {
    const Var shared = trunk(a);
    return exp(Module::parameter("scale", {})) * cross_entropy(head(shared), label) +
           sum(square(shared + trunk(b) - target), 1);
  });
  const exact::Value a = draw(3);
  const exact::Value b = draw(3);
  const exact::Value target = draw(4, 1, 2);
  const exact::Value labels(random_.integers({11}, 0, 1));
  const exact::Value weights(random_.reals({11}, 0, 2));
  const Dataset data{
      put(a.array),
      put(b.array, DType::BF16),
      1,
      put(weights.array),
      {put(labels.array, DType::U8), put(target.array, DType::F32, Layout::Transposed), zeros({11})}};
  expect_gradients(objective, data, 9, [&](const Arrays& at) {
    const exact::Value shared = small_net_at(at, 0, a);
    const exact::Value rows = exp(exact::Value(at[8])) * cross_entropy(small_net_at(at, 4, shared), labels) +
                              sum(square(shared + small_net_at(at, 0, b) - target), 1);
    return sum(rows * weights) / sum(weights);
  });
  EXPECT_EQ(objective.parameters()[4].name, "1.0.weight");
}

TEST_P(Objectives, LeaveStoppedAndFrozenModelsAlone) {
  const Sequential online = small_net(3, 2, 1);
  const Sequential target = small_net(3, 1, 2);
  const Sequential critic = small_net(2, 1, 3);
  const Objective objective({3}, [&](const Var& x) {
    const Var judged = frozen(critic, online(x));
    return mean(square(judged - stop_gradient(target(x)) - 1));
  });
  const exact::Value x = draw(3);
  expect_gradients(objective, {put(x.array)}, 4, [&](const Arrays& at) {
    return mean(square(small_net_at(at, 4, small_net_at(at, 0, x)) - small_net_at(at, 8, x) - 1));
  });

  const Arrays before = parameters_of(target);
  Trainer(objective, AdamW{.weight_decay = 0.5}, options(4)).fit({put(x.array)});
  EXPECT_TRUE(equal(parameters_of(target), before));
}

TEST_P(Objectives, TrainOnALaplacianAndOnAGradient) {
  const Sequential net = small_net(2, 1, 1);
  const Objective objective({2, 1}, [&](const Var& x, const Var& f) {
    const Var u = net(x);
    return square(laplacian(u, x) - f) + square(gradient(u, x).slice(1, 0, 1) - f) + square(u - f);
  });
  const exact::Value x = draw(2);
  const exact::Value f = draw(1, 1, 2);
  expect_gradients(objective, {put(x.array), put(f.array)}, 4, [&](const Arrays& at) {
    constexpr double kStep = 1e-3;
    const auto u = [&](double right, double up) {
      return small_net_at(at, 0, x + exact::Value(Array{{2}, {right * kStep, up * kStep}}));
    };
    return mean(square((u(1, 0) + u(-1, 0) + u(0, 1) + u(0, -1) - 4 * u(0, 0)) / (kStep * kStep) - f) +
                square((u(1, 0) - u(-1, 0)) / (2 * kStep) - f) + square(u(0, 0) - f));
  });
}

HL_SUITE(ObjectivesInFp32,
         (Targets{{false, Executor::Eager, Precision::FP32}, {true, Executor::Graph, Precision::FP32}}));

TEST_P(ObjectivesInFp32, OfABuiltInLossTrainAsThatDoesWithEveryOptimizer) {
  const Dataset data{put(random_.reals({50, 3}, -1, 1)), put(random_.reals({50, 2}, -1, 1))};
  for (const AnyOptimizer& optimizer :
       std::vector<AnyOptimizer>{SGD{.momentum = 0.9}, Adam{}, AdamW{}, RMSprop{.lr = 1e-3}, Muon{}}) {
    const Sequential plain = small_net(3, 2, 1);
    const Sequential traced = small_net(3, 2, 1);
    TrainerOptions chosen = options(16, Cosine{});
    chosen.average_decay = 0.9;
    Trainer usual(plain, MSE{}, optimizer, chosen);
    Trainer trainer(Objective({3, 2}, [&](const Var& x, const Var& y) { return square(traced(x) - y); }),
                    optimizer, chosen);
    const Epoch expected = usual.fit(data, {.epochs = 3, .validation = data}).epochs.back();
    const Epoch actual = trainer.fit(data, {.epochs = 3, .validation = data}).epochs.back();
    EXPECT_NEAR(actual.loss, expected.loss, 1e-5);
    EXPECT_NEAR(actual.validation.value_or(Metrics{}).loss, expected.validation.value_or(Metrics{}).loss,
                1e-5);
    EXPECT_TRUE(near(parameters_of(traced), parameters_of(plain), 1e-4));
    EXPECT_TRUE(near(parameters_of(trainer.average_of(traced)), parameters_of(usual.average()), 1e-4));
  }
}

TEST_P(Objectives, ResumeFromACheckpointAndFromTheHostWithTheSameBits) {
  const ScratchFolder folder;
  const fs::path path = folder.path() / "run.safetensors";
  const auto on_host = [&](std::int64_t width) {
    return put(random_.integers({70, width}, 0, 255), DType::U8).to(Device::cpu());
  };
  const Dataset data{on_host(4), on_host(1), 1.0F / 255, {}, {on_host(1)}};
  std::vector<Arrays> results;
  for (const bool resumes : {false, true}) {
    const Sequential encoder = small_net(4, 4, 1);
    const Sequential decoder{Linear(2, 8), BatchNorm(8), Dropout(0.2), Linear(8, 4)};
    const Objective elbo({4, 1, 1}, [&](const Var& x, const Var& a, const Var& b) {
      const auto [mean, log_variance] = split(encoder(x), 2);
      return binary_cross_entropy(decoder(mean + exp(0.5 * log_variance) * normal_like(mean)), x) * (a + b) /
             255;
    });
    Trainer first(elbo, Adam{}, options(16));
    first.fit(data, {.epochs = resumes ? 1 : 3});
    if (resumes) {
      save_checkpoint(first, path);
      decoder.initialize(9, device());
      Trainer second(elbo, Adam{}, options(16));
      load_checkpoint(second, path);
      second.fit(data, {.epochs = 2, .data_budget = 256});
    }
    EXPECT_EQ(encoder.input_scale(), data.input_scale);
    results.push_back(parameters_of(Sequential{Linear(1, 2), decoder}));
  }
  EXPECT_TRUE(equal(results[0], results[1]));
  EXPECT_ERROR(DataError, load_model(path), "objective", "load_checkpoint");
}

TEST_P(Objectives, RunningStatisticsFollowTheLastCallThatIsNotFrozen) {
  const Sequential norm{BatchNorm(1, {.momentum = 0.5})};
  Trainer trainer(Objective({1},
                            [&](const Var& x) {
                              const Var first = norm(x + 4);
                              const Var second = norm(x + 8);
                              return first + stop_gradient(second) + frozen(norm, x + 16);
                            }),
                  SGD{.lr = 0}, options(2));
  trainer.step({put({{2, 1}, {-1, 1}})});
  EXPECT_NEAR(trainer.last_loss(), 16, 0.01);
  EXPECT_EQ(norm.parameters()[2].value.item(), 4);
}

TEST_P(Objectives, AreEvaluatedInWholeBatches) {
  const Sequential wide{Linear(1, 6000), Linear(6000, 1)};
  const Objective rows_in_batch({1}, [&](const Var& x) { return sum(0 * wide(x) + 1); });
  EXPECT_EQ(Trainer(rows_in_batch, SGD{}, options(300)).evaluate({zeros({900, 1})}).loss, 300);
}

TEST_P(Objectives, RefuseWhatDoesNotFit) {
  const Sequential net = small_net(3, 2, 1);
  const auto loss = [&](const Var& x, const Var& labels) { return cross_entropy(net(x), labels); };
  EXPECT_ERROR(ValueError, Objective({3}, loss), "takes 2", "1 widths");
  EXPECT_ERROR(ShapeError, Objective({4, 1}, loss), "Objective", "[rows, 4]", "width 3");
  EXPECT_ERROR(ShapeError, Objective({3}, [&](const Var& x) { return sum(net(x), 0); }), "[2]", "scalar");
  EXPECT_ERROR(
      ValueError,
      Trainer(Objective({3}, [&](const std::vector<Var>& all) { return stop_gradient(net(all[0])); }), SGD{},
              options(4)),
      "no parameter");

  Trainer trainer(Objective({3, 1}, loss), SGD{}, options(4));
  const Tensor x = zeros({4, 3});
  EXPECT_ERROR(ValueError, trainer.fit({x}), "takes 2", "has 1");
  EXPECT_ERROR(ShapeError, trainer.step(x, x), "targets", "[4, 3]", "[rows, 1]");
  EXPECT_ERROR(ShapeError, trainer.step(x, zeros({5})), "differ in their rows");
  Trainer of_scalar(Objective({3}, [&](const Var& rows) { return mean(net(rows)); }), SGD{}, options(4));
  EXPECT_ERROR(ValueError, of_scalar.fit({.inputs = x, .weights = zeros({4}) + 1}), "weights", "scalar");
  EXPECT_ERROR(ValueError, trainer.predict(x), "predict", "objective");
  EXPECT_ERROR(ValueError, Trainer(net, MSE{}, SGD{}, options(4)).step({x, zeros({4, 2}), 1, {}, {x}}),
               "extras");
  const Arrays before = parameters_of(net);
  EXPECT_ERROR(NonFiniteLoss, trainer.fit({x, zeros({4}) + 2}), "step 1");
  EXPECT_TRUE(equal(parameters_of(net), before));
}

TEST(Objective, TakesTf32WhereItHasDerivatives) {
  const Sequential net = small_net(2, 1, 1);
  EXPECT_NE(Trainer(Objective({2}, [&](const Var& x) { return laplacian(net(x), x); }), SGD{}).precision(),
            Precision::BF16);
}

}  // namespace
}  // namespace hl::test
