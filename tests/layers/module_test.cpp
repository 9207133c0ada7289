// Layers that are traced from their forward pass.
#include "support/exact.hpp"
#include "support/modules.hpp"
#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

std::vector<std::string> names_and_shapes(const Sequential& model) {
  std::vector<std::string> all;
  for (const Parameter& parameter : model.parameters())
    all.push_back(parameter.name + to_string(parameter.value.shape()));
  return all;
}

/// Uses most of what a module can: layers on the last axis, one of them twice, a constant and noise.
struct Attention : Module {
  Var forward(Var x) override {
    const Var tokens = layer("norm", LayerNorm(4), x.reshape({-1, 3, 4}));
    const Var keys = layer("project", Linear(4, 4), tokens);
    const Tensor mask = Tensor::from<float>({0, -1, -2}, {3}, Device::cpu());
    const Var shares = softmax(matmul(keys, tokens.transpose()) + mask);
    const Var mixed = matmul(shares, layer("project", Linear(4, 4), GELU()(keys)));
    return parameter("gain", {4}, init::constant(1)) * layer("drop", Dropout(0.25), mixed) +
           is_training(x) * normal_like(mixed);
  }
};

Sequential small_conv_net() {
  return {Unflatten({2, 5, 6}),
          Conv2d(2, 3, 3, {.padding = 1}),
          Tanh(),
          MaxPool2d(2),
          Residual{Conv2d(3, 3, 1, {.bias = false})},
          AvgPool2d(2, {.stride = 1}),
          Flatten(),
          Linear(6, 2)};
}

TEST(Module, LearnsItsWidthFromItsPlaceAndNamesItsParameters) {
  const Sequential model{Linear(3, 100), LowRank(), Residual{LowRank()}, Linear(6, 12), Attention()};
  EXPECT_EQ(names_and_shapes(model),
            (std::vector<std::string>{"0.weight[100, 3]", "0.bias[100]", "1.a[100, 2]", "1.b[2, 6]",
                                      "2.0.a[6, 2]", "2.0.b[2, 6]", "3.weight[12, 6]", "3.bias[12]",
                                      "4.norm.weight[4]", "4.norm.bias[4]", "4.project.weight[4, 4]",
                                      "4.project.bias[4]", "4.constant6[3]", "4.gain[4]"}));
  EXPECT_TRUE(mentions((std::ostringstream() << model).str(), {"LowRank", "212", "Attention"}));
  // 100 terms meet in the first product.
  EXPECT_NEAR(max(abs(model.parameters()[2].value)).item(), 0.095, 0.005);
}

TEST(Module, PassesTheChecksOfALayer) {
  EXPECT_NO_THROW(check_layer(LowRank()));
  EXPECT_NO_THROW(check_layer(Attention(), {.inputs = Tensor::normal({3, 12}, 1, Device::cpu())}));
  EXPECT_NO_THROW(check_layer(small_conv_net()));
  EXPECT_NO_THROW(check_layer(Lambda(2, [](const Var& x) { return x; })));
}

TEST(Module, ReportsAMistakeWhileItIsTraced) {
  const auto trace = [](const std::function<Var(Var)>& function) { return Sequential{Lambda(3, function)}; };
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return matmul(x, Module::parameter("w", {4, 5})); }),
               "Lambda", "matmul", "[rows, 3]", "[4, 5]");
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return x + x.slice(1, 0, 2); }), "add", "[rows, 3]",
               "[rows, 2]");
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return mean(sum(x, 1) - sum(x, 1, true), 1); }),
               "subtract", "[rows]", "[rows, 1]");
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return x.reshape({-1}); }), "reshape", "[rows, 3]");
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return x.slice(0, 0, 1); }), "slice", "rows cannot");
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return x / x.size(0); }), "size", "rows");
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return sum(x, 0); }), "[3]", "rows as its first axis");
  EXPECT_ERROR(ShapeError, trace([](const Var& x) { return Module::layer("fc", Linear(4, 2), x); }),
               "Linear(4, 2)", "[rows, 3]", "width 4");
  EXPECT_ERROR(ShapeError,
               trace([](const Var& x) { return Module::layer("norm", BatchNorm(1), x.reshape({-1, 3, 1})); }),
               "BatchNorm", "[rows, 3, 1]");
  EXPECT_ERROR(ValueError, trace([](const Var& x) { return sum(x) > 0 ? x : -x; }), "'less'", "branch",
               "where");
  EXPECT_ERROR(ValueError, trace([](const Var& x) {
                 return x * Module::parameter("w", {3}) * Module::parameter("w", {1});
               }),
               "'w'", "[3]", "[1]");
  EXPECT_ERROR(ValueError, trace([](const Var& x) {
                 return Module::layer("fc", Linear(3, 2), Module::layer("fc", Linear(3, 3), x));
               }),
               "Linear(3, 2)", "another");
  EXPECT_ERROR(ValueError, trace([](const Var& x) { return gradient(x, exp(x)); }), "gradient",
               "not computed from");
  EXPECT_ERROR(ValueError, trace([](const Var& x) { return derivative(exp(x), x, {3}); }), "derivative",
               "column", "3");
  EXPECT_ERROR(ValueError, trace([](const Var& x) { return laplacian(Activation(Snake{})(x), x); }),
               "laplacian", "Snake");
  EXPECT_ERROR(ValueError,
               trace([](const Var& x) { return gradient(Module::layer("norm", BatchNorm(3), x), x); }),
               "gradient", "BatchNorm");
  EXPECT_ERROR(ValueError, trace([](const Var& x) { return x * sum(x * Tensor::zeros({20'000, 1, 1})); }),
               "limit", "fixed parameter");
  EXPECT_ERROR(ValueError, trace([](const Var& /*x*/) { return Var(); }), "no value");

  Var kept;
  trace([&](const Var& x) { return kept = x; });
  EXPECT_ERROR(ValueError, exp(kept), "exp", "being traced");
  EXPECT_ERROR(ValueError, trace([&](const Var& x) { return x + kept; }), "add", "another");
  EXPECT_ERROR(ValueError, (Sequential{LowRank(), Linear(6, 1)}), "LowRank", "input_width");
  EXPECT_ERROR(ValueError, (Sequential{Conv2d(1, 2, 3), Flatten()}), "Conv2d", "Unflatten");
  EXPECT_ERROR(ShapeError, (Sequential{Linear(2, 9), Conv2d(1, 2, 3)}), "Conv2d", "[rows, 9]", "Unflatten");
  EXPECT_ERROR(ShapeError, (Sequential{Unflatten({2, 3, 3}), Conv2d(1, 2, 3)}), "Conv2d", "channels");
  EXPECT_ERROR(ShapeError, (Sequential{Linear(2, 5), Residual{LowRank()}}), "LowRank", "5", "6");
}

TEST(Module, OpensFromAFileWithoutItsClass) {
  const ScratchFolder folder;
  const Sequential inner{Linear(12, 12), Attention()};
  for (const Sequential& model :
       {small_conv_net(),
        Sequential{Lambda(12, [&](const Var& x) { return minimum(inner(x) * frozen(inner, x), kInfinity); }),
                   LowRank()},
        Sequential{Lambda(
            2, [](const Var& x) { return laplacian(Tanh()(Module::layer("fc", Linear(2, 3), x)), x); })}}) {
    model.initialize(5, Device::cpu());
    save_model(model, folder.path() / "model.safetensors");
    const Sequential loaded = load_model(folder.path() / "model.safetensors", Device::cpu());
    const Tensor x = Tensor::normal({4, model.input_width()}, 1, Device::cpu());
    EXPECT_TRUE(equal(loaded(x), download(model(x))));
    EXPECT_EQ(names_and_shapes(loaded), names_and_shapes(model));
    EXPECT_EQ(loaded.layers()[0]->name(), model.layers()[0]->name());
  }
}

TEST(Module, ALoadedOneKeepsItsFixedParametersWhenItIsDrawnAnew) {
  const ScratchFolder folder;
  save_model({Lambda(2,
                     [](const Var& x) {
                       return x * Module::parameter("mask", {2}, init::constant(3), Role::Fixed);
                     })},
             folder.path() / "model.safetensors");
  const Sequential copy = load_model(folder.path() / "model.safetensors").clone();
  copy.initialize(1);
  EXPECT_TRUE(equal(copy.parameters()[0].value, filled({2}, 3)));
}

TEST(Module, TakesADerivativeByAnyValue) {
  const auto result = [](const std::function<Var(Var)>& function) {
    return Sequential{Lambda(2, function)}(Tensor::from<float>({1, 3}, {1, 2}));
  };
  EXPECT_TRUE(equal(result([](const Var& x) {
                      const Var dropped = Module::layer("drop", Dropout(), x);
                      return gradient(square(dropped), dropped);
                    }),
                    {{1, 2}, {2, 6}}));
  EXPECT_TRUE(equal(result([](const Var& x) {
                      const Var same = x.reshape({-1, 2});
                      return gradient(same * x, same);
                    }),
                    {{1, 2}, {1, 3}}));
  EXPECT_TRUE(equal(result([](const Var& x) {
                      const Var weight = Module::parameter("w", {2});
                      return 0 * x + gradient(x * weight + x * Module::parameter("w", {2}), weight);
                    }),
                    {{1, 2}, {2, 6}}));
}

TEST(Module, CalledDirectlyTakesItsInputInEitherType) {
  const AnyLayer layer = Lambda(2, [](const Var& x) { return relu(x); });
  for (const DType dtype : kFloatTypes) {
    const Tensor x = upload({{1, 2}, {-1, 3}}, dtype, Device::cpu());
    const Tensor y = Tensor::zeros({1, 2}, DType::BF16, Device::cpu());
    const Tensor gradient_of_x = x.clone();
    LayerContext context{.precision = Precision::BF16};
    for (const ScratchSpec& spec : layer->scratch(2))
      context.scratch.push_back(
          Tensor::zeros({1, spec.width}, spec.dtype.value_or(DType::BF16), Device::cpu()));
    layer->forward(context, x, y);
    layer->backward(context, x, y, y + 2, gradient_of_x);
    EXPECT_TRUE(equal(y, {{1, 2}, {0, 3}}));
    EXPECT_TRUE(equal(gradient_of_x, {{1, 2}, {0, 5}}));
  }
}

TEST(Module, ADamagedDescriptionIsRefusedOrMakesALayerThatRuns) {
  Random random(3);
  const Sequential model{Linear(2, 12), Attention(), Unflatten({1, 3, 4}), Conv2d(1, 2, 2), MaxPool2d(2)};
  int refused = 0;
  for (int trial = 0; trial < 400; ++trial) {
    LayerDescription description = model.layers()[random.integer(1, 4)]->description();
    const auto any = [&]() -> LayerDescription& {
      return description.layers[random.integer(0, std::ssize(description.layers) - 1)];
    };
    LayerDescription& own = any();
    const std::int64_t change = random.integer(0, 4);
    if (change == 0) own.kind = any().kind;
    if (change == 1) own.inputs.push_back(random.integer(-1, 20));
    if (change == 2 && !own.inputs.empty()) own.inputs[0] = random.integer(-1, 20);
    if (change == 3) own.arguments.clear();
    if (change == 4 && !own.arguments.empty())
      own.arguments.back() = random.pick(std::array{-2.0, -1.0, 0.0, 0.5, 3.0, 1e30, kNaN});
    try {
      const Sequential made{hl::make_layer(description)};
      EXPECT_EQ(made(Tensor::zeros({2, made.input_width()})).shape(), (Shape{2, made.output_width()}));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

HL_SUITE(TracedTraining, layerwise_trainers());

TEST_P(TracedTraining, ACopyOfABuiltInChainTakesTheSameSteps) {
  const auto dense = [](const std::string& name, const Var& x, std::int64_t outputs) {
    const Var weight = Module::parameter(name + ".weight", {outputs, x.width()});
    return matmul(x, weight.transpose()) + Module::parameter(name + ".bias", {outputs});
  };
  const Sequential traced{Lambda(5, [&](const Var& x) {
    const Var hidden = relu(dense("first", x, 16));
    return dense("last", tanh(dense("second", hidden, 16)) + hidden, 3);
  })};
  const Sequential built_in{Linear(5, 16), ReLU(), Residual{Linear(16, 16), Tanh()}, Linear(16, 3)};
  set_parameters(traced, parameters_of(built_in), device());
  const Dataset data{put(random_.reals({50, 5}, -1, 1)), put(random_.integers({50}, 0, 2), DType::I32)};
  for (const Sequential& model : {traced, built_in})
    Trainer(model, CrossEntropy{}, Adam{}, options(16)).fit(data, {.epochs = 3});
  EXPECT_TRUE(equal(parameters_of(traced), parameters_of(built_in)));
}

HL_SUITE(TracedChain, fused_trainers());

TEST_P(TracedChain, RunsFusedWithItsWeightsEitherWayRound) {
  const auto dense = [](const std::string& name, const Var& x, std::int64_t outputs) {
    const Var weight = Module::parameter(name + ".weight", {x.width(), outputs});
    return matmul(x, weight) + Module::parameter(name + ".bias", {outputs});
  };
  for (const std::int64_t batch : {16, 4200}) {
    const Sequential traced{
        Lambda(20, [&](const Var& x) { return tanh(dense("second", relu(dense("first", x, 37)), 24)); }),
        Linear(24, 3)};
    const Sequential built_in{Linear(20, 37), ReLU(), Linear(37, 24), Tanh(), Linear(24, 3)};
    const auto turned = [&] {
      Arrays all = parameters_of(built_in);
      for (const std::size_t i : {0U, 2U}) all[i] = transposed(all[i]);
      return all;
    };
    set_parameters(traced, turned(), device());
    const Dataset data{put(random_.reals({3 * batch, 20}, -1, 1)),
                       put(random_.integers({3 * batch}, 0, 2), DType::I32)};
    for (const Sequential& model : {traced, built_in})
      Trainer(model, CrossEntropy{}, Adam{}, options(batch)).fit(data, {.epochs = 2});
    EXPECT_TRUE(near(parameters_of(traced), turned(), tolerance(Precision::FP32)));
  }
}

TEST_P(TracedTraining, AConvolutionalNetworkGetsTheGradientsOfFloat64) {
  const Sequential model = small_conv_net();
  const Array x = random_.reals({5, 60}, -1, 1, DType::BF16);
  const Array targets = random_.reals({5, 2}, 1, 2);
  Trainer trainer(model, MSE{}, SGD{}, options(8));
  trainer.backward(put(x), put(targets));
  const Arrays start = parameters_of(model);
  const std::map<std::string, Tensor> gradients = trainer.gradients();
  for (std::size_t i = 0; i < start.size(); ++i) {
    const auto loss = [&](const Array& moved) {
      const auto at = [&](std::size_t which) { return exact::Value(which == i ? moved : start[which]); };
      const exact::Value pooled =
          max_pool2d(tanh(conv2d(exact::Value(x).reshape({5, 2, 5, 6}), at(0), at(1), 1, 1)), 2);
      const exact::Value features = avg_pool2d(pooled + conv2d(pooled, at(2), 0), 2, 1).reshape({5, 6});
      return mean(square(linear(features, at(3), at(4)) - exact::Value(targets))).array.values[0];
    };
    const std::string name = model.parameters()[i].name;
    // Rounding can change which pixel is the largest, and so the gradients before the pooling.
    if (precision() != Precision::FP32 && i < 2) continue;
    EXPECT_TRUE(near(download(gradients.at(name)), reference::finite_differences(loss, start[i], 1e-6),
                     3 * tolerance(precision())))
        << name;
  }
}

// The sizes cross the edges of a GPU's tiles, in the positions, the taps and the filters, and of the CPU's
// pieces, in the rows.
TEST_P(TracedTraining, ConvolutionsOfManySizesGetTheValuesAndGradientsOfFloat64) {
  struct Sizes {
    std::int64_t rows, channels, height, width, filters, size, stride, padding;
  };
  for (const Sizes& own :
       {Sizes{7, 1, 9, 11, 16, 3, 1, 1}, Sizes{5, 5, 12, 9, 35, 3, 2, 1}, Sizes{2, 33, 7, 8, 17, 2, 3, 2},
        Sizes{3, 2, 14, 13, 3, 5, 4, 0}, Sizes{300, 18, 2, 3, 50, 1, 1, 0}, Sizes{1, 3, 4, 4, 1, 4, 1, 0},
        Sizes{23, 3, 10, 12, 6, 3, 1, 2}, Sizes{41, 2, 5, 37, 4, 3, 2, 3}}) {
    const Sequential model{
        Unflatten({own.channels, own.height, own.width}),
        Conv2d(own.channels, own.filters, own.size, {.stride = own.stride, .padding = own.padding})};
    const Arrays operands{random_.reals({own.rows, model.input_width()}, -1, 1, DType::BF16),
                          random_.reals({own.filters, own.channels, own.size, own.size}, -1, 1, DType::BF16),
                          random_.reals({own.filters}, -1, 1, DType::BF16)};
    const Array upstream = random_.reals({own.rows, model.output_width()}, -1, 1, DType::BF16);
    const auto features = [&](const Arrays& of) {
      return conv2d(exact::Value(of[0]).reshape({own.rows, own.channels, own.height, own.width}),
                    exact::Value(of[1]), exact::Value(of[2]), own.stride, own.padding)
          .reshape(upstream.shape);
    };
    set_parameters(model, {operands[1], operands[2]}, device());
    Trainer trainer(model, GivenGradient{}, SGD{}, options(own.rows));
    SCOPED_TRACE(own.filters);
    EXPECT_TRUE(
        near(download(trainer.predict(put(operands[0]))), features(operands).array, tolerance(precision())));

    const Tensor of_inputs = trainer.backward({put(operands[0]), put(upstream)}, {.input_gradient = true});
    const Arrays gradients{download(of_inputs), download(trainer.gradients().at("1.weight")),
                           download(trainer.gradients().at("1.bias"))};
    // It is linear in each operand, so moving one element by 1 gives that element's gradient.
    const auto total = [&](const Arrays& of) {
      return sum(features(of) * exact::Value(upstream)).array.values[0];
    };
    const double unmoved = total(operands);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      Array got{{4}, {}}, wanted{{4}, {}};
      const auto last = static_cast<std::int64_t>(operands[i].values.size()) - 1;
      Array places = random_.integers({4}, 0, last);
      places.values[0] = static_cast<double>(last);
      for (const double place : places.values) {
        Arrays moved = operands;
        moved[i].values[static_cast<std::size_t>(place)] += 1;
        wanted.values.push_back(total(moved) - unmoved);
        got.values.push_back(gradients[i].values[static_cast<std::size_t>(place)]);
      }
      EXPECT_TRUE(near(got, wanted, tolerance(precision()))) << i;
    }
  }
}

// Pixels take few values, so most windows hold a tie.
TEST_P(TracedTraining, MaxPoolingGivesTheGradientToTheFirstOfTheLargestPixels) {
  struct Sizes {
    std::int64_t size, stride, padding;
  };
  constexpr std::int64_t kRows = 50, kHeight = 7, kWidth = 21;
  for (const Sizes& own : {Sizes{2, 2, 0}, Sizes{2, 2, 1}, Sizes{3, 1, 1}, Sizes{2, 3, 0}, Sizes{5, 2, 2}}) {
    const Sequential model{Unflatten({1, kHeight, kWidth}), Conv2d(1, 1, 1),
                           MaxPool2d(own.size, {.stride = own.stride, .padding = own.padding})};
    set_parameters(model, {Array{{1, 1, 1, 1}, {1}}, Array{{1}, {0}}}, device());
    const Array x = random_.integers({kRows, kHeight * kWidth}, -3, -1);
    const Array upstream = random_.integers({kRows, model.output_width()}, -4, 4);
    // A slope that breaks the ties, and from whose remainder the chosen pixel is read.
    Array ranked = x;
    for (std::size_t i = 0; i < x.values.size(); ++i)
      ranked.values[i] = 1000 * x.values[i] - static_cast<double>(i % (kHeight * kWidth));
    const Array chosen = max_pool2d(exact::Value(ranked).reshape({kRows, 1, kHeight, kWidth}), own.size,
                                    own.stride, own.padding)
                             .array;
    Array values = upstream;
    Array gradient{x.shape, std::vector<double>(x.values.size())};
    for (std::size_t i = 0; i < chosen.values.size(); ++i) {
      const std::size_t pixel = i / static_cast<std::size_t>(model.output_width()) * kHeight * kWidth +
                                static_cast<std::size_t>(-chosen.values[i]) % 1000;
      values.values[i] = x.values[pixel];
      gradient.values[pixel] += upstream.values[i];
    }
    Trainer trainer(model, GivenGradient{}, SGD{}, options(kRows));
    SCOPED_TRACE(testing::Message() << own.size << " by steps of " << own.stride);
    EXPECT_EQ(download(trainer.predict(put(x))).values, values.values);
    EXPECT_EQ(download(trainer.backward({put(x), put(upstream)}, {.input_gradient = true})).values,
              gradient.values);
  }
}

TEST_P(TracedTraining, WhatIsComputedInFp32IsNotRoundedFirst) {
  const auto outputs = [](const Sequential& model, const Array& x) {
    return download(Trainer(model, MSE{}, SGD{}, options(1)).predict(put(x)));
  };
  const Lambda shift(0, [](const Var& x) { return x - 1000; });
  const Array large{{1, 2}, {1001, 1002}};
  EXPECT_TRUE(equal(Arrays{outputs({Unflatten({2}), Flatten(), shift}, large)}, Arrays{{{1, 2}, {1, 2}}}));
  EXPECT_TRUE(
      equal(Arrays{outputs({Unflatten({2}), Residual{shift}, shift}, large)}, Arrays{{{1, 2}, {2, 4}}}));

  // The product and its bias are rounded, but the loss of a sure logit must not cancel.
  const Lambda loss(1, [](const Var& x) {
    const Var product = matmul(x, Module::parameter("w", {1, 1}, init::constant(1)));
    return binary_cross_entropy(product + Module::parameter("b", {1}), 1);
  });
  EXPECT_NEAR(outputs({loss}, {{1, 1}, {7}}).values[0], std::log1p(std::exp(-7.0)), 1e-6);
}

TEST_P(TracedTraining, NoiseIsNewInEachStepAndFollowsTheSeed) {
  const Sequential model{Lambda(1000, [](const Var& x) {
    return concat({normal_like(x), normal_like(x), uniform_like(x),
                   x + is_training(x) * Module::parameter("on", {}, init::constant(1))});
  })};
  const Tensor x = zeros({20, 1000});
  Trainer trainer(model, MSE{}, SGD{.lr = 0}, options(20));
  const Tensor first = trainer.forward(x);
  const auto part = [&](std::int64_t i) { return first.slice(1, 1000 * i, 1000 * (i + 1)); };
  EXPECT_NEAR(mean(part(0)).item(), 0, 0.03);
  EXPECT_NEAR(mean(square(part(0))).item(), 1, 0.04);
  EXPECT_NEAR(mean(pow(part(0), 4)).item(), 3, 0.3);
  EXPECT_NEAR(mean(part(0) * part(1)).item(), 0, 0.03);
  EXPECT_NEAR(mean(part(2)).item(), 0.5, 0.01);
  EXPECT_EQ(mean(part(3)).item(), 1);
  EXPECT_EQ(sum(trainer.predict(x).slice(1, 3000, 4000)).item(), 0);
  EXPECT_TRUE(equal(Trainer(model, MSE{}, SGD{}, options(20)).forward(x), download(first)));

  trainer.step(x, first);
  EXPECT_NEAR(trainer.last_loss(), 0, 1e-10);
  EXPECT_NEAR(mean(trainer.forward(x).slice(1, 0, 1000) * part(0)).item(), 0, 0.03);
}

}  // namespace
}  // namespace hl::test
