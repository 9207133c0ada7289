// Senseless layers, options and data are refused before training, by name.
#include "support/test.hpp"

namespace hl::test {
namespace {

TEST(Refusals, OfLayers) {
  for (const double bad : {-0.5, kNaN, kInfinity}) {
    EXPECT_ERROR(ValueError, LeakyReLU(bad), "LeakyReLU", "slope");
    EXPECT_ERROR(ValueError, BatchNorm(3, {.momentum = bad}), "BatchNorm", "momentum");
  }
  for (const double bad : {-0.5, 1.0, 1 - 1e-12, kNaN})
    EXPECT_ERROR(ValueError, Dropout(bad), "Dropout", "rate");
  for (const double bad : {-0.5, 0.0, 1e-60, kNaN, kInfinity}) {
    EXPECT_ERROR(ValueError, ELU(bad), "ELU", "alpha");
    EXPECT_ERROR(ValueError, Softplus(bad), "Softplus", "beta");
    EXPECT_ERROR(ValueError, Sine(bad), "Sine", "frequency");
    EXPECT_ERROR(ValueError, LayerNorm(3, bad), "LayerNorm", "eps");
    EXPECT_ERROR(ValueError, RMSNorm(3, bad), "RMSNorm", "eps");
    EXPECT_ERROR(ValueError, BatchNorm(3, {.eps = bad}), "BatchNorm", "eps");
    EXPECT_ERROR(ValueError, FourierFeatures(3, 3, bad), "FourierFeatures", "scale");
    EXPECT_ERROR(ValueError, init::uniform(bad), "uniform", "bound");
    EXPECT_ERROR(ValueError, init::kaiming_normal(bad), "kaiming_normal");
    EXPECT_ERROR(ValueError, init::orthogonal(bad), "orthogonal", "gain");
  }
  for (const std::int64_t bad : {0, -1}) {
    EXPECT_ERROR(ValueError, LayerNorm(bad), "LayerNorm", "width");
    EXPECT_ERROR(ValueError, RMSNorm(bad), "RMSNorm", "width");
    EXPECT_ERROR(ValueError, BatchNorm(bad), "BatchNorm", "width");
    EXPECT_ERROR(ValueError, FourierFeatures(bad, 3), "FourierFeatures", "width");
    EXPECT_ERROR(ValueError, FourierFeatures(3, bad), "FourierFeatures", "width");
    EXPECT_ERROR(ValueError, Embedding(bad, {}), "Embedding", "width");
    EXPECT_ERROR(ValueError, Embedding(3, {{0, bad, 2}}), "Embedding", "categories");
    EXPECT_ERROR(ValueError, Embedding(3, {{0, 2, bad}}), "Embedding", "width");
  }
  EXPECT_ERROR(ValueError, Embedding(3, {{3, 2, 2}}), "Embedding", "column");
  EXPECT_ERROR(ValueError, Embedding(3, {{1, 2, 2}, {1, 2, 2}}), "Embedding", "column");
  EXPECT_ERROR(ValueError, Embedding(3, {{0, (1 << 24) + 1, 2}}), "Embedding", "categories");
  EXPECT_ERROR(ShapeError, Sequential({Linear(2, 3, {.bias_init = init::xavier_normal()})}).parameters(),
               "xavier_normal", "[3]");
}

TEST(Refusals, OfLayersThatDoNotGoTogether) {
  EXPECT_ERROR(ShapeError, Sequential({Linear(3, 4), GELU(), LayerNorm(5)}), "layer 2, LayerNorm(5)",
               "layer 0, Linear(3, 4)");
  EXPECT_ERROR(ShapeError, Sequential({FourierFeatures(2, 4), Linear(4, 1)}), "Linear(4, 1)",
               "FourierFeatures(2, 4)", "8");
  EXPECT_ERROR(ShapeError, Sequential({Linear(3, 4), Residual({Linear(5, 5)})}),
               "layer 1, Residual(Linear(5, 5))", "Linear(3, 4)");
  EXPECT_ERROR(ShapeError, Residual({Linear(3, 4), Linear(5, 3)}), "Residual", "Linear(5, 3)",
               "Linear(3, 4)");
  EXPECT_ERROR(ShapeError, Residual({Linear(3, 4)}), "Residual(Linear(3, 4))", "3 into 4");
  EXPECT_ERROR(ValueError, Residual(std::vector<AnyLayer>()), "Residual");
  EXPECT_ERROR(ValueError, Residual({Embedding(3, {})}), "Embedding", "first");
  EXPECT_ERROR(ValueError, Sequential({Linear(3, 3), Embedding(3, {})}), "layer 1, Embedding", "first");
}

Trainer refusable(const Loss& loss, const Optimizer& optimizer, TrainerOptions options = {}) {
  options.device = Device::cpu();
  return {{Linear(2, 4), ReLU(), Linear(4, 3)}, loss, optimizer, options};
}

TEST(Refusals, OfWeightsThatFp32CannotSum) {
  const Tensor inputs = Tensor::zeros({100, 2}, DType::F32, Device::cpu());
  const Tensor labels = Tensor::zeros({100}, DType::I32, Device::cpu());
  const auto weighted = [&](double weight) {
    return Dataset{inputs, labels, 1.0F, Tensor::full({100}, weight, DType::F32, Device::cpu())};
  };
  const auto loss_at = [&](double weight) {
    const CrossEntropy loss{.class_weights = {weight, weight, weight}};
    return refusable(loss, SGD(), {.device = Device::cpu()}).fit(weighted(weight)).epochs[0].loss;
  };
  for (const double weight : {2e-12, 5e11}) EXPECT_NEAR(loss_at(weight), loss_at(1), 1e-5);
  for (const double weight : {1e-30, 1e37}) {
    EXPECT_ERROR(ValueError, loss_at(weight), "class_weights", "1e12");
    EXPECT_ERROR(DataError, refusable(CrossEntropy(), SGD()).fit(weighted(weight)), "weights", "1e12");
  }
}

TEST(Refusals, OfLossesAndOptimizers) {
  for (const double bad : {-0.5, kNaN, kInfinity}) {
    EXPECT_ERROR(ValueError, refusable(CrossEntropy{.label_smoothing = bad}, SGD()), "label_smoothing");
    EXPECT_ERROR(ValueError, refusable(CrossEntropy{.class_weights = {1, bad, 1}}, SGD()), "class_weights");
    EXPECT_ERROR(ValueError, refusable(Huber{bad}, SGD()), "Huber", "delta");
    EXPECT_ERROR(ValueError, refusable(BinaryCrossEntropy{bad}, SGD()), "positive_weight");
    EXPECT_ERROR(ValueError, refusable(MSE(), AdamW{.lr = bad}), "AdamW", "lr");
    EXPECT_ERROR(ValueError, refusable(MSE(), AdamW{.beta1 = bad}), "AdamW", "beta1");
    EXPECT_ERROR(ValueError, refusable(MSE(), AdamW{.beta2 = bad}), "AdamW", "beta2");
    EXPECT_ERROR(ValueError, refusable(MSE(), AdamW{.eps = bad}), "AdamW", "eps");
    EXPECT_ERROR(ValueError, refusable(MSE(), AdamW{.weight_decay = bad}), "AdamW", "weight_decay");
    EXPECT_ERROR(ValueError, refusable(MSE(), RMSprop{.lr = bad}), "RMSprop", "lr");
    EXPECT_ERROR(ValueError, refusable(MSE(), RMSprop{.alpha = bad}), "RMSprop", "alpha");
    EXPECT_ERROR(ValueError, refusable(MSE(), RMSprop{.eps = bad}), "RMSprop", "eps");
    EXPECT_ERROR(ValueError, refusable(MSE(), RMSprop{.weight_decay = bad}), "RMSprop", "weight_decay");
    EXPECT_ERROR(ValueError, refusable(MSE(), RMSprop{.momentum = bad}), "RMSprop", "momentum");
  }
  EXPECT_ERROR(ValueError, refusable(CrossEntropy{.class_weights = {1, 1}}, SGD()), "2 class_weights",
               "3 outputs");
  EXPECT_ERROR(ValueError, refusable(CrossEntropy{.class_weights = {0, 0, 0}}, SGD()), "class_weights");
  EXPECT_ERROR(ValueError, refusable(MSE(), SGD{.nesterov = true}), "nesterov", "momentum");
}

TEST(Refusals, OfTrainerOptions) {
  const auto make = [](const TrainerOptions& options) { return refusable(MSE(), SGD(), options); };
  for (const double bad : {-0.5, kNaN, kInfinity}) {
    EXPECT_ERROR(ValueError, make({.clip_norm = bad}), "clip_norm");
    EXPECT_ERROR(ValueError, make({.average_decay = bad}), "average_decay");
    EXPECT_ERROR(ValueError, make({.schedule = StepDecay{5, bad}}), "StepDecay", "gamma");
    EXPECT_ERROR(ValueError, make({.schedule = OneCycle{.rise = bad}}), "OneCycle", "rise");
    EXPECT_ERROR(ValueError, make({.schedule = OneCycle{.divisor = bad}}), "OneCycle", "divisor");
    EXPECT_ERROR(ValueError, make({.schedule = OneCycle{.final_divisor = bad}}), "final_divisor");
  }
  EXPECT_ERROR(ValueError, make({.average_decay = 1}), "average_decay");
  EXPECT_ERROR(ValueError, make({.warmup = -1}), "warmup");
  EXPECT_ERROR(ValueError, make({.schedule = StepDecay()}), "StepDecay", "every");
  EXPECT_ERROR(ValueError, make({.schedule = OneCycle{.steps = -1}}), "OneCycle", "steps");
  for (const char* name : {"1", "3", "0.weigh", "weight", ""}) {
    EXPECT_ERROR(ValueError, make({.frozen = {name}}), "frozen", std::string("'") + name + "'");
  }
  EXPECT_ERROR(ValueError, make({.frozen = {"0", "2.weight", "2.bias"}}), "frozen", "nothing to train");
  EXPECT_ERROR(ValueError, make({}).average(), "average_decay");
}

HL_SUITE(RefusedDataTest, every_device());

TEST_P(RefusedDataTest, BatchNormNeedsTwoRowsToTrain) {
  const Sequential model{Linear(2, 4), Residual({BatchNorm(4)}), Linear(4, 1)};
  EXPECT_ERROR(ValueError, Trainer(model, MSE(), SGD(), options(1)), "batch", "layer 1", "BatchNorm(4)");
  Trainer trainer(model, MSE(), SGD(), options(4));
  const Dataset one{zeros({1, 2}), zeros({1, 1})};
  EXPECT_ERROR(ValueError, trainer.fit(one), "fit", "1 row", "BatchNorm(4)");
  EXPECT_ERROR(ValueError, trainer.step(one), "step", "1 row", "BatchNorm(4)");
  EXPECT_ERROR(Error, trainer.forward(one.inputs), "1 row", "BatchNorm(4)");
  EXPECT_EQ(trainer.evaluate(one).rows, 1);
  EXPECT_EQ(trainer.steps(), 0);
}

TEST_P(RefusedDataTest, ABadCategoryNamesItsRowAndColumn) {
  const Sequential model{Embedding(3, {{1, 4, 2}}), Linear(4, 1)};
  Trainer trainer(model, MSE(), SGD(), options(8));
  const Arrays before = parameters_of(model);
  for (const double bad : {4.0, -1.0, 0.5, 1e30, kNaN}) {
    SCOPED_TRACE(bad);
    Array inputs = filled({7, 3}, 1);
    inputs.at(5, 1) = bad;
    const Dataset data{put(inputs), zeros({7, 1})};
    EXPECT_ERROR(DataError, trainer.fit(data), "row 5", "column 1", "0 to 3");
    EXPECT_ERROR(DataError, trainer.evaluate(data), "row 5", "column 1");
    EXPECT_ERROR(DataError, trainer.predict(data), "row 5", "column 1");
    // A step cannot wait for its data, so the fault shows on the device.
    EXPECT_ERROR(NonFiniteLoss, (trainer.step(data), trainer.last_loss()), "step 1");
  }
  EXPECT_TRUE(equal(parameters_of(model), before));
}

TEST_P(RefusedDataTest, BadWeightsAndTargets) {
  Trainer trainer({Linear(2, 1)}, BinaryCrossEntropy(), SGD(), options(4));
  const auto fit = [&](const Tensor& targets, const Tensor& weights) {
    return trainer.fit({zeros({3, 2}), targets, 1.0F, weights});
  };
  for (const double bad : {-1.0, kNaN, kInfinity}) {
    EXPECT_ERROR(DataError, fit(zeros({3}), put({{3}, {1, 1, bad}})), "row 2", "weight");
    EXPECT_ERROR(DataError, fit(put({{3}, {0, bad, 1}}), {}), "row 1", "target", "0 to 1");
  }
  EXPECT_ERROR(DataError, fit(zeros({3}), zeros({3})), "weight 0");
  EXPECT_ERROR(ShapeError, fit(zeros({3}), zeros({2})), "weights [2]");
  EXPECT_ERROR(ShapeError, fit(zeros({3}), zeros({3, 2})), "weights", "[3, 2]");
  EXPECT_EQ(trainer.steps(), 0);
}

TEST_P(RefusedDataTest, BadValidationAndSchedules) {
  Trainer trainer({Linear(2, 3)}, CrossEntropy(), SGD(), options(4, OneCycle()));
  const Dataset data{zeros({3, 2}), zeros({3}, DType::I32)};
  EXPECT_ERROR(ValueError, trainer.fit(data, {.patience = 2}), "patience", "validation");
  EXPECT_ERROR(ValueError, trainer.fit(data, {.validation = data, .patience = -1}), "patience", "-1");
  EXPECT_ERROR(ShapeError, trainer.fit(data, {.validation = Dataset{zeros({3, 5}), data.targets}}),
               "validation", "[3, 5]");
  EXPECT_ERROR(DataError,
               trainer.fit(data, {.validation = Dataset{data.inputs, put({{3}, {0, 3, 0}}, DType::I32)}}),
               "validation", "row 1");
  EXPECT_ERROR(DataError, trainer.fit(data, {.validation = Dataset{zeros({0, 2}), zeros({0}, DType::I32)}}),
               "validation", "no rows");
  EXPECT_ERROR(ValueError, trainer.step(data), "OneCycle", "steps");
  EXPECT_EQ(trainer.steps(), 0);
}

}  // namespace
}  // namespace hl::test
