// Users' structs that a GPU's fast math, or the padding of its tiles, could trip over.
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

HOTLOOP_FUNCTION(Powers,
  float value(float x) const { return x + 0.1F * std::pow(sinf(x), 5.0F) + 0.1F * powf(sinf(x), 2); }
  float derivative(float x, float /*y*/) const { return 1.0F + (0.5F * std::pow(sinf(x), 4.0F) + 0.2F * sinf(x)) * cosf(x); }
);

HOTLOOP_FUNCTION(UndefinedAtZero,
  float value(float x) const { return x * x / x; }
  float derivative(float x, float /*y*/) const { return x / x; }
);

HL_SUITE(UsersFunctionTest, every_executor());

TEST_P(UsersFunctionTest, NegativeBasesAndPaddingDoNoHarm) {
  for (const std::int64_t rows : {21, 5003}) {
    const Dataset data{Tensor::normal({rows, 7}, 1, Device::cpu()),
                       Tensor::normal({rows, 2}, 2, Device::cpu()) + 2.0};
    const auto outputs = [&](TrainerOptions settings) {
      settings.batch = rows;
      const Sequential model{Linear(7, 21, {.bias = false}), Activation(UndefinedAtZero{}), Linear(21, 19),
                             Activation(Powers{}), Linear(19, 2)};
      Trainer trainer(model, MSE(), SGD{.lr = 0.1}, settings);
      trainer.fit(data, {.epochs = 3});
      return download(trainer.predict(data.inputs.slice(0, 0, 21)));
    };
    EXPECT_TRUE(near(outputs(options(rows)), outputs({.device = Device::cpu()}), tolerance(Precision::BF16)));
  }
}

namespace own {
HOTLOOP_FUNCTION(Sine, float frequency = 30.0F;
  float value(float x) const { return sinf(frequency * x); }
  float derivative(float x, float /*y*/) const { return frequency * cosf(frequency * x); }
);
}  // namespace own

TEST(UsersFunction, IsNotTakenForTheBuiltInOfItsName) {
  const Activation sine(own::Sine{});
  register_activation<own::Sine>();
  const AnyLayer again = hl::make_layer(sine.description());
  const Tensor x = Tensor::full({1, 1}, 0.01, DType::F32, Device::cpu());
  const Tensor y = x.clone();
  again->forward({}, x, y);
  EXPECT_NEAR(y.item(), std::sin(0.3), 1e-6);
}

/// Returns from `backward` too soon, if either kind of result is not wanted.
class Hasty final : public Layer {
 public:
  explicit Hasty(bool needs_gradients) : needs_gradients_(needs_gradients) {}

  [[nodiscard]] std::string name() const override { return "Hasty"; }
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return 3; }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override { return linear_.parameters(); }
  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const override {
    linear_.forward(context, input, output);
  }
  void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                const Tensor& output_gradient, const Tensor& input_gradient) const override {
    if (needs_gradients_ ? context.gradients.empty() : !input_gradient.defined()) return;
    linear_.backward(context, input, output, output_gradient, input_gradient);
  }

 private:
  Linear linear_{3, 3};
  bool needs_gradients_;
};

TEST(UsersLayer, ABackwardThatSkipsWhatIsStillWantedIsCaught) {
  EXPECT_ERROR(LayerCheckFailed, check_layer(Hasty(true)), "fewer results", "input gradient");
  EXPECT_ERROR(LayerCheckFailed, check_layer(Hasty(false)), "fewer results", "weight");
}

}  // namespace
}  // namespace hl::test
