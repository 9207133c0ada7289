// Models as functions, models within models, and a layer run on its own.
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(NestingTest, every_device());

TEST_P(NestingTest, AModelIsAFunctionInEvaluationMode) {
  const Architecture layers{
      spec::embedding(4, {{1, 6, 3}}), spec::linear(6, 16),  spec::norm(Kind::BatchNorm, 16),
      spec::of(Kind::Dropout, 0.5),    spec::of(Kind::ReLU), spec::linear(16, 2)};
  const Problem problem = make_problem(layers, MSE(), 9);
  const Sequential model = problem.model(device());
  const Tensor outputs = model(upload(problem.inputs, DType::F32, Device::cpu()));
  EXPECT_TRUE(is_packed(outputs, DType::F32, device()));
  EXPECT_TRUE(near(download(outputs), problem.start.predict(problem.inputs),
                   problem.step_tolerance(Precision::FP32)));
  EXPECT_EQ(model(zeros({0, 4})).shape(), (Shape{0, 2}));
  EXPECT_ERROR(ShapeError, model(zeros({3, 5})), "[3, 5]", "4");
  EXPECT_ERROR(DataError, model(zeros({3, 4}) + 6), "category", "6");
}

TEST_P(NestingTest, TheWholeTrainsItsPartsAsAFlatModelWould) {
  const Sequential encoder{Linear(6, 16), Tanh(), Linear(16, 4)};
  const Sequential decoder{Linear(4, 16), Residual{LayerNorm(16), GELU()}, Linear(16, 6)};
  const Sequential whole{encoder, Sigmoid(), decoder};
  const Sequential flat{Linear(6, 16), Tanh(),        Linear(16, 4),
                        Sigmoid(),     Linear(4, 16), Residual{LayerNorm(16), GELU()},
                        Linear(16, 6)};
  const Tensor x = Tensor::normal({40, 6}, 1, device());
  Trainer trainer(whole, MSE(), Adam(), options(16));
  Trainer alike(flat, MSE(), Adam(), options(16));
  for (Trainer* own : {&trainer, &alike}) own->fit({x, x}, {.epochs = 2});

  EXPECT_EQ(trainer.executor(), alike.executor());
  EXPECT_TRUE(equal(parameters_of(whole), parameters_of(flat)));
  EXPECT_EQ(whole.parameters()[6].name, "2.1.0.weight");
  EXPECT_EQ(whole.parameters()[4].value.raw_data(), decoder.parameters()[0].value.raw_data());
  EXPECT_TRUE(near(download(decoder(sigmoid(encoder(x)))), download(whole(x)), tolerance(Precision::FP32)));
}

TEST_P(NestingTest, APartKeepsWhatItLearnedWhereverItIsNested) {
  const Sequential shared{Linear(3, 8), Tanh(), Linear(8, 3)};
  const Dataset data{(Tensor::uniform({20, 3}, 0, 9, 1, device())).to(DType::U8), zeros({20, 3}), 0.125F};
  Trainer own(shared, MSE(), SGD(), options(10));
  own.fit(data);
  Arrays latest = parameters_of(shared);
  const Sequential first{shared, Linear(3, 3)};
  const Sequential second{Linear(3, 3), Residual{Sequential{shared, Tanh()}}};
  EXPECT_EQ(first.input_scale(), 0.125F);
  EXPECT_EQ(second.input_scale(), 1.0F);
  Trainer of_first(first, MSE(), SGD(), options(10));
  Trainer of_second(second, MSE(), SGD(), options(10));
  for (Trainer* trainer : {&of_first, &of_second, &own, &of_first}) {
    EXPECT_TRUE(equal(parameters_of(first)[0], latest[0]));
    EXPECT_TRUE(equal(parameters_of(second)[2], latest[0]));
    trainer->fit(data);
    EXPECT_FALSE(equal(parameters_of(shared), latest));
    latest = parameters_of(shared);
  }
}

TEST_P(NestingTest, ACallbackMayUseAnotherModelThatSharesAPart) {
  const Tensor x = Tensor::normal({40, 3}, 1, device());
  const auto trained = [&](bool of_whole, bool looks) {
    const Sequential part{Linear(3, 8), Tanh(), Linear(8, 3)};
    const Sequential own = of_whole ? Sequential{part, Linear(3, 3)} : part;
    const Sequential other{part, Sigmoid()};
    const auto look = [&](const auto& /*news*/) {
      EXPECT_TRUE(!looks || near(download(other(x)), download(sigmoid(part(x))), tolerance(Precision::FP32)));
    };
    Trainer(own, MSE(), Adam(), options(16))
        .fit({x, x}, {.epochs = 3, .on_epoch = look, .on_progress = look});
    return parameters_of(own);
  };
  for (const bool of_whole : {false, true})
    EXPECT_TRUE(equal(trained(of_whole, true), trained(of_whole, false)));
}

TEST(Nesting, CopiesShareAndClonesDoNot) {
  const Sequential part{Linear(2, 2)};
  part.initialize(0, Device::cpu());
  const Sequential copy{part};
  EXPECT_EQ(copy.parameters()[0].name, "0.weight");
  const Sequential whole{part, ReLU()};
  const Sequential fresh(whole.layers());
  const Sequential clone = whole.clone();
  EXPECT_FALSE(fresh.has_parameters());
  part.parameters()[0].value.fill(7);
  EXPECT_TRUE(equal(whole.parameters()[0].value, filled({2, 2}, 7)));
  EXPECT_TRUE(equal(copy.parameters()[0].value, filled({2, 2}, 7)));
  EXPECT_FALSE(equal(clone.parameters()[0].value, filled({2, 2}, 7)));
  EXPECT_TRUE(mentions((std::ostringstream() << whole).str(), {"Sequential", "0.0", "Linear(2, 2)"}));
}

TEST(Nesting, RefusesWhatCannotWork) {
  const Sequential part{Linear(2, 2)};
  const Sequential looks_up{Embedding(2, {{0, 3, 1}}), Linear(2, 2)};
  EXPECT_ERROR(ValueError, (Sequential{part, Sequential{part, ReLU()}}), "twice", "clone");
  EXPECT_ERROR(ShapeError, (Sequential{Linear(2, 3), part}), "layer 1", "Sequential(Linear(2, 2))", "3");
  EXPECT_ERROR(ValueError, (Sequential{part, looks_up}), "layer 1.0", "Embedding", "first");
  EXPECT_EQ((Sequential{looks_up, part}).output_width(), 2);
}

TEST_P(NestingTest, RunLayerGivesBothPasses) {
  const LayerSpec layer = spec::residual({spec::linear(5, 5), spec::of(Kind::Tanh)});
  const Array x = random_.reals({4, 5}, -1, 1);
  const Array upstream = random_.reals({4, 5}, -1, 1);
  const LayerRun run = run_layer(make_layer(layer), put(x), put(upstream));
  const Arrays parameters{download(run.parameters.at(0)), download(run.parameters.at(1))};
  const reference::LayerGradients expected = reference::backward(layer, parameters, x, upstream);
  const double limit = tolerance(Precision::FP32);
  EXPECT_TRUE(near(download(run.output), reference::forward(layer, parameters, x), limit));
  EXPECT_TRUE(near(download(run.input_gradient), expected.input, limit));
  EXPECT_TRUE(
      near({download(run.gradients.at(0)), download(run.gradients.at(1))}, expected.parameters, limit));

  const Sequential model{Linear(5, 5), Tanh()};
  model.initialize(9, device());
  EXPECT_TRUE(near(download(run_layer(model, put(x), put(x)).output), download(model(put(x))), limit));

  const Tensor weight = put(identity(5));
  EXPECT_TRUE(
      equal(run_layer(Linear(5, 5, {.bias = false}), put(x), put(x), {.parameters = {weight}}).output, x));
  EXPECT_ERROR(ShapeError, run_layer(Linear(5, 3), put(x), put(x)), "output gradient", "[4, 3]");
  EXPECT_ERROR(ValueError, run_layer(Linear(5, 5), put(x), put(x), {.parameters = {weight}}), "2 parameters");
}

}  // namespace
}  // namespace hl::test
