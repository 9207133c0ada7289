// What a user adds from outside: check_layer, layers of tensor operations, and the registry.
#include <memory>

#include "support/test.hpp"

namespace hl::test {
namespace {

enum class Flaw : std::uint8_t {
  None,
  InputGradient,
  ParameterGradient,
  UnwrittenOutput,
  UnwrittenGradient,
  AddedGradient,
  ChangedInput,
  NeedsBothResults,
  EvaluationGradient,
  DiffersOnGpu,
  DiffersInBf16,
  HostRead,
  MixedTypes,
  MixedTypesInBackward,
  AssumesGradients,
  AssumesFirstGradient,
  AssumesInputGradient,
  OwnError
};

struct GateError : ValueError {
  using ValueError::ValueError;
};

/// input * sigmoid(input * weight), in tensor operations, with a fault planted on request.
class Gate final : public Layer {
 public:
  explicit Gate(std::int64_t width, Flaw flaw = Flaw::None) : width_(width), flaw_(flaw) {}

  [[nodiscard]] std::string name() const override { return "Gate"; }
  [[nodiscard]] LayerDescription description() const override {
    return {"Gate", {static_cast<double>(width_)}};
  }
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return width_; }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override {
    return {{"weight", {width_}, init::constant(1)}};
  }

  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const override {
    const Tensor result = input * sigmoid(input * context.parameters[0]);
    const std::int64_t written = flaw_ == Flaw::UnwrittenOutput ? width_ - 1 : width_;
    output.slice(1, 0, written).copy_from(result.slice(1, 0, written));
    if (flaw_ == Flaw::DiffersOnGpu && input.device().is_cuda()) element(output, 4, 1).fill(9);
    if (flaw_ == Flaw::DiffersInBf16 && input.dtype() == DType::BF16) element(output, 4, 1).fill(9);
    if (flaw_ == Flaw::MixedTypes) (void)matmul(input.to(DType::F32), input.transpose());
    if (flaw_ == Flaw::OwnError) throw GateError("shut");
    if (flaw_ == Flaw::HostRead) (void)sum(input).item();
    if (flaw_ == Flaw::ChangedInput) element(input, 6, 0).fill(9);
  }

  void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                const Tensor& output_gradient, const Tensor& input_gradient) const override {
    const Tensor open = sigmoid(input * context.parameters[0]);
    const Tensor of_product = output_gradient * output * (1 - open);
    if (flaw_ == Flaw::MixedTypesInBackward) (void)matmul(input.to(DType::F32), output.transpose());
    if (flaw_ == Flaw::AssumesGradients) context.gradients[0].fill(0);
    if (flaw_ == Flaw::AssumesFirstGradient) context.gradients.begin()->fill(0);
    if (input_gradient.defined() || flaw_ == Flaw::AssumesInputGradient) {
      input_gradient.copy_from(output_gradient * open + of_product * context.parameters[0]);
      if (flaw_ == Flaw::InputGradient || (flaw_ == Flaw::EvaluationGradient && !context.training)) {
        element(input_gradient, 3, 2).copy_from(element(input_gradient, 3, 2) + 0.05);
      }
    }
    if (context.gradients.empty() || flaw_ == Flaw::UnwrittenGradient) return;
    const Tensor& gradient = context.gradients[0];
    const Tensor total = sum(of_product * input, 0);
    gradient.copy_from(flaw_ == Flaw::AddedGradient ? gradient + total : total);
    if (flaw_ == Flaw::ParameterGradient) gradient.slice(0, 3, 4).copy_from(total.slice(0, 3, 4) + 0.05);
    if (flaw_ == Flaw::NeedsBothResults && !input_gradient.defined()) gradient.fill(0);
  }

 private:
  static Tensor element(const Tensor& matrix, std::int64_t row, std::int64_t column) {
    return matrix.slice(0, row, row + 1).slice(1, column, column + 1);
  }

  std::int64_t width_;
  Flaw flaw_;
};

/// Adds the number of its earlier calls on a GPU, which a graph freezes.
class CallCounter final : public Layer {
 public:
  [[nodiscard]] std::string name() const override { return "CallCounter"; }
  void forward(const LayerContext& /*context*/, const Tensor& input, const Tensor& output) const override {
    output.copy_from(input + (input.device().is_cuda() ? (*calls_)++ : 0));
  }
  void backward(const LayerContext& /*context*/, const Tensor& /*input*/, const Tensor& /*output*/,
                const Tensor& output_gradient, const Tensor& input_gradient) const override {
    if (input_gradient.defined()) input_gradient.copy_from(output_gradient);
  }

 private:
  std::shared_ptr<int> calls_ = std::make_shared<int>(0);
};

HOTLOOP_FUNCTION(MisderivedSquare,
  float value(float x) const { return x * x; }
  float derivative(float x, float /*y*/) const { return x; }
);

/// Its derivative reads the output, and it has no settings.
HOTLOOP_FUNCTION(UsersTanh,
  float value(float x) const { return tanhf(x); }
  float derivative(float /*x*/, float y) const { return 1.0F - y * y; }
);

/// With settings that are not the defaults.
std::vector<AnyLayer> built_in_layers() {
  return {Linear(5, 3),
          Linear(5, 3, {.bias = false}),
          ReLU(),
          LeakyReLU(0.2),
          ELU(0.7),
          GELU(),
          GELUTanh(),
          SiLU(),
          Softplus(1.5),
          Mish(),
          Sigmoid(),
          Tanh(),
          Sine(30),
          Softmax(),
          LogSoftmax(),
          Dropout(0.3),
          LayerNorm(5, 0.1),
          RMSNorm(5, 0.1),
          BatchNorm(5, {.eps = 0.1, .momentum = 0.3}),
          FourierFeatures(5, 4, 2.0),
          Residual({Linear(5, 9), BatchNorm(9), Residual({GELU(), Dropout(0.2)}), Linear(9, 5)})};
}

/// Evaluates a layer of width 5 with the parameters that seed 1 draws.
Array outputs_of_layer(const AnyLayer& layer) {
  const Sequential model{layer, Linear(layer->output_width(5), 3)};
  Trainer trainer(model, MSE(), SGD(), {.batch = 4, .seed = 1, .device = Device::cpu()});
  return download(trainer.forward(upload(Random(1).integers({4, 5}, -2, 2), DType::F32, Device::cpu())));
}

// The CPU's target also checks a GPU if there is one. The GPU's leaves the CPU out.
HL_SUITE(CheckLayerTest, every_device());

TEST_P(CheckLayerTest, PassesEveryBuiltInLayerAndCorrectOnesOfAUser) {
  std::vector<AnyLayer> layers = built_in_layers();
  layers.insert(layers.end(), {Gate(5), Activation(Snake{0.5F}), Activation(UsersTanh())});
  const std::string_view last_check = GetParam().gpu ? "graph against eager" : "finite differences";
  for (const AnyLayer& layer : layers) {
    EXPECT_TRUE(
        mentions(check_layer(layer, {.cpu = !GetParam().gpu}), {layer->name(), "passed", last_check}));
  }
  const CheckOptions categories{
      .inputs = put(random_.integers({9, 4}, 0, 2)), .input_gradient = false, .cpu = !GetParam().gpu};
  EXPECT_TRUE(mentions(check_layer(Embedding(4, {{0, 3, 2}, {2, 5, 3}}), categories), {"passed"}));
}

TEST_P(CheckLayerTest, SaysWhereAPlantedFaultIs) {
  const auto check = [](const AnyLayer& layer) { return check_layer(layer, {.cpu = !GetParam().gpu}); };
  const std::string where = "Gate on " + to_string(device());
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::InputGradient)), where, "training", "finite differences",
               "the input gradient at [3, 2]");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::EvaluationGradient)), where, "evaluating",
               "the input gradient at [3, 2]");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::ParameterGradient)), where, "finite differences",
               "the gradient of 'weight' at [3]");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::UnwrittenOutput)), where, "the output at [0, 4]",
               "not written");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::UnwrittenGradient)), where,
               "the gradient of 'weight' at [0]", "not written");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::AddedGradient)), where,
               "the gradient of 'weight' at [0]", "added to");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::ChangedInput)), where, "changed operands",
               "the input at [6, 0]");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::NeedsBothResults)), where, "fewer results", "'weight'");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::AssumesGradients)), where, "fewer results",
               "gradients.empty()");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::AssumesFirstGradient)), where, "gradients.empty()");
  EXPECT_ERROR(LayerCheckFailed, check(Gate(5, Flaw::AssumesInputGradient)), where,
               "`input_gradient` is undefined");
  EXPECT_ERROR(LayerCheckFailed, check(Activation(MisderivedSquare())), "MisderivedSquare",
               "the input gradient at [0, 0]");
  EXPECT_ERROR(ShapeError, check_layer(ReLU(), {.inputs = zeros({3})}), "check_layer", "[3]");
}

HL_SUITE(CheckLayerOnGpuTest, gpu_alone());

TEST_P(CheckLayerOnGpuTest, SaysWhereAPlantedFaultIs) {
  EXPECT_ERROR(LayerCheckFailed, check_layer(Gate(5, Flaw::DiffersOnGpu)), "cuda:0", "GPU against CPU",
               "the output at [4, 1]");
  EXPECT_ERROR(LayerCheckFailed, check_layer(CallCounter()), "cuda:0", "graph against eager",
               "the output at [0, 0]");
  EXPECT_ERROR(LayerCheckFailed, check_layer(Gate(5, Flaw::HostRead)), "cuda:0", "graph against eager",
               "cannot be recorded");
  // The failed recording has left the GPU usable.
  EXPECT_TRUE(mentions(check_layer(Gate(5)), {"GPU against CPU"}));
}

HL_SUITE(CheckLayerInBf16Test, (Targets{{.gpu = false, .precision = Precision::BF16},
                                        {.gpu = true, .precision = Precision::BF16}}));

TEST_P(CheckLayerInBf16Test, SaysWhereAPlantedFaultIs) {
  const auto check = [](Flaw flaw) { return check_layer(Gate(5, flaw), {.cpu = !GetParam().gpu}); };
  const std::string where = "Gate on " + to_string(device()) + " in bf16";
  EXPECT_ERROR(LayerCheckFailed, check(Flaw::DiffersInBf16), where, "bf16 against fp32",
               "the output at [4, 1]");
  EXPECT_ERROR(LayerCheckFailed, check(Flaw::MixedTypes), where, "forward", "matmul");
  EXPECT_ERROR(LayerCheckFailed, check(Flaw::MixedTypesInBackward), where, "backward", "matmul");
  EXPECT_NO_THROW(check_layer(Gate(5, Flaw::MixedTypes), {.bf16 = false}));
  EXPECT_NO_THROW(check_layer(LayerNorm(13), {.inputs = Tensor::normal({7, 13}, 0, Device::cpu()) + 100.0F}));
}

TEST(UsersLayer, AnErrorInTrainingNamesTheLayerAndKeepsItsClass) {
  const auto train = [](const AnyLayer& layer) {
    const Tensor x = Tensor::normal({4, 5}, 0, Device::cpu());
    Trainer({Linear(5, 5), ReLU(), layer}, MSE(), SGD(),
            {.batch = 4, .device = Device::cpu(), .precision = Precision::BF16})
        .fit({x, x});
  };
  EXPECT_ERROR(TypeError, train(Gate(5, Flaw::MixedTypes)), "layer 2, Gate, forward", "matmul");
  EXPECT_ERROR(TypeError, train(Gate(5, Flaw::MixedTypesInBackward)), "layer 2, Gate, backward", "matmul");
  EXPECT_ERROR(TypeError, train(Residual({Tanh(), Gate(5, Flaw::MixedTypes)})), "layer 2, Residual",
               "layer 1, Gate, forward");
  EXPECT_ERROR(GateError, train(Gate(5, Flaw::OwnError)), "shut");
}

/// Losses with a kink, a small domain, a pole, a large constant part or a cancellation. A `factor` other than
/// 1 makes the derivative wrong.
HOTLOOP_FUNCTION(Assorted,
  int kind = 0;
  float factor = 1.0F;

  float value(float o, float t) const {
    if (kind == 0) return 1e-6F * (o - t) * (o - t);
    if (kind == 1) return fmaxf(0.9F * (t - o), 0.1F * (o - t));
    if (kind == 2) return o - t * logf(o);
    if (kind == 3) return 100.0F + expf(o) - t * o;
    if (kind == 4) return logf(coshf(o - t));
    if (kind == 5) return -t * logf(o) - (1.0F - t) * logf(1.0F - o);
    if (kind == 6) return sqrtf(fabsf(o - t));
    return t == 1.0F ? fmaxf(0.0F, 1.0F - o) : 0.0F;
  }
  float right(float o, float t) const {
    if (kind == 0) return 2e-6F * (o - t);
    if (kind == 1) return o < t ? -0.9F : 0.1F;
    if (kind == 2) return 1.0F - t / o;
    if (kind == 3) return expf(o) - t;
    if (kind == 4) return tanhf(o - t);
    if (kind == 5) return (o - t) / (o * (1.0F - o));
    if (kind == 6) return copysignf(0.5F, o - t) / sqrtf(fabsf(o - t));
    return t == 1.0F && o < 1.0F ? -1.0F : 0.0F;
  }
  float derivative(float o, float t) const { return factor * right(o, t); }
);

TEST(CheckLoss, PassesRightDerivativesAndFindsWrongOnes) {
  for (int kind = 0; kind < 8; ++kind) {
    SCOPED_TRACE(kind);
    EXPECT_TRUE(mentions(check_loss(CustomLoss(Assorted{kind})), {"Assorted passed"}));
    for (const float factor : {-1.0F, 0.0F, 0.5F, 1.02F, INFINITY, NAN}) {
      EXPECT_ERROR(LayerCheckFailed, check_loss(CustomLoss(Assorted{kind, factor})), "Assorted", "output",
                   "target", "slope")
          << factor;
    }
  }
}

TEST(CheckLoss, TakesPointsOfYourOwn) {
  const auto points = [](float value) { return Tensor::full({3}, value, DType::F32, Device::cpu()); };
  EXPECT_TRUE(mentions(check_loss(CustomLoss(Assorted{2}), points(5e4F), points(100)), {"3 points"}));
  EXPECT_ERROR(LayerCheckFailed, check_loss(CustomLoss(Assorted{2, -1}), points(500), points(100)),
               "output 500", "target 100");
  EXPECT_ERROR(LayerCheckFailed, check_loss(CustomLoss(Assorted{2}), points(-1), points(1)),
               "finite at none");
  EXPECT_ERROR(ShapeError, check_loss(CustomLoss(Assorted{}), points(1)), "check_loss", "[3]");
}

HL_SUITE(UsersLayerTest, layerwise_trainers());

TEST_P(UsersLayerTest, TrainsInsideAResidualWhileFrozen) {
  // With its weights held at 1, a Gate is SiLU.
  const Problem problem = make_problem({spec::linear(13, 24), spec::residual({spec::of(Kind::SiLU)}),
                                        spec::of(Kind::SiLU), spec::linear(24, 5)},
                                       MSE(), 43);
  const Sequential model{Linear(13, 24), Residual({Gate(24)}), Gate(24), Linear(24, 5)};
  Arrays start = problem.start.parameters;
  start.insert(start.begin() + 2, 2, filled({24}, 1));
  set_parameters(model, start, device());
  TrainerOptions own = options(8);
  own.frozen = {"1.0", "2.weight"};
  const SGD sgd{.lr = 0.03};
  Trainer(model, MSE(), sgd, own).fit(problem.dataset(device()), {.epochs = 2, .shuffle = false});

  reference::Trainer expected = problem.reference_trainer(precision(), sgd);
  for (int epoch = 0; epoch < 2; ++epoch) expected.epoch(problem.inputs, problem.targets, 8);
  Arrays trained = parameters_of(model);
  EXPECT_TRUE(equal(Arrays{trained[2], trained[3]}, Arrays(2, filled({24}, 1))));
  trained.erase(trained.begin() + 2, trained.begin() + 4);
  EXPECT_TRUE(near(problem.change(trained), problem.change(expected.model().parameters),
                   problem.run_tolerance(precision())));
}

HL_SUITE(UsersActivationTest, every_device());

TEST_P(UsersActivationTest, AppliesToAnyTensorWithItsOwnSettings) {
  for (const DType dtype : kFloatTypes) {
    for (const Layout layout : kLayouts) {
      SCOPED_TRACE(describe(dtype, {3, 5, 7}, layout));
      const Array x = random_.reals({3, 5, 7}, -3, 3, dtype);
      for (const float frequency : {0.5F, 1.0F}) {
        EXPECT_TRUE(near(download(Activation(Snake{frequency})(put(x, dtype, layout))),
                         reference::forward(spec::of(Kind::Snake, frequency), {}, x), tolerance(dtype)));
      }
    }
  }
  EXPECT_ERROR(TypeError, Activation(Snake())(zeros({3}, DType::I32)), "Snake", "int32");
}

TEST(Registry, MakesEveryBuiltInLayerFromItsDescription) {
  for (const AnyLayer& layer : built_in_layers()) {
    SCOPED_TRACE(layer->name());
    const AnyLayer again = hl::make_layer(layer->description());
    EXPECT_EQ(again->name(), layer->name());
    EXPECT_EQ(again->description(), layer->description());
    EXPECT_TRUE(equal(outputs_of_layer(again), outputs_of_layer(layer)));
  }
  const LayerDescription embedding = Embedding(4, {{0, 3, 2}, {2, 5, 7}}).description();
  EXPECT_EQ(hl::make_layer(embedding)->description(), embedding);
  EXPECT_EQ(hl::make_layer(embedding)->output_width(4), 11);
}

TEST(Registry, MakesAUsersLayersOnceTheyAreRegistered) {
  register_activation<Snake>();
  register_activation<UsersTanh>();
  register_layer("Gate", [](const LayerDescription& /*description*/) { return ReLU(); });
  register_layer("Gate", [](const LayerDescription& description) {
    return Gate(static_cast<std::int64_t>(description.arguments.at(0)));
  });
  const Residual layer{Gate(5), Activation(Snake{0.3F}), Activation(UsersTanh())};
  const AnyLayer again = hl::make_layer(layer.description());
  EXPECT_EQ(again->name(), "Residual(Gate, Snake, UsersTanh)");
  EXPECT_TRUE(equal(outputs_of_layer(again), outputs_of_layer(layer)));
  EXPECT_ERROR(ValueError, hl::make_layer({"Function:Snake", {1, 2}}), "Snake", "settings");
  EXPECT_ERROR(ValueError, hl::make_layer({"Function:Snake", {-1}}), "Snake", "settings");
}

TEST(Registry, RefusesWhatItCannotMake) {
  EXPECT_ERROR(ValueError, hl::make_layer(Activation(MisderivedSquare()).description()),
               "'Function:MisderivedSquare'", "not registered");
  EXPECT_ERROR(ValueError, hl::make_layer({"Linear", {3}}), "Linear", "missing");
  EXPECT_ERROR(ValueError, hl::make_layer({"Linear", {3, 2.5, 1}}), "Linear", "2.5");
  EXPECT_ERROR(ValueError, hl::make_layer({"LayerNorm", {kNaN, 1}}), "LayerNorm", "whole");
  EXPECT_ERROR(ValueError, hl::make_layer({"Dropout", {1}}), "Dropout", "rate");
  EXPECT_ERROR(ValueError, hl::make_layer({"Embedding", {3, 0, 2}}), "Embedding", "missing");
  EXPECT_ERROR(ValueError, hl::make_layer({"Residual"}), "Residual");
  EXPECT_ERROR(ValueError,
               register_layer("Linear", [](const LayerDescription& /*description*/) { return ReLU(); }),
               "'Linear'", "built-in");
  EXPECT_ERROR(ValueError, register_layer("Nothing", {}), "'Nothing'");
}

}  // namespace
}  // namespace hl::test
