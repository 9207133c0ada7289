// Each layer's forward and backward, against the reference and against finite differences.
#include <cmath>
#include <functional>
#include <optional>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// The operands of one call of a layer. Whatever the layer must write starts as NaN.
struct Call {
  LayerSpec spec;
  DType dtype;
  Layout layout;
  Array input;
  Arrays parameters{};
  Array output_gradient{};

  [[nodiscard]] Tensor put(const Array& x) const { return TargetTest::put(x, dtype, layout); }
  [[nodiscard]] Tensor poisoned(const Shape& shape) const { return put(filled(shape, kNaN)); }

  [[nodiscard]] LayerContext context() const {
    LayerContext made{.precision = TargetTest::precision()};
    for (const Array& parameter : parameters) made.parameters.push_back(put(parameter));
    return made;
  }

  [[nodiscard]] Tensor forward() const {
    Tensor output = poisoned(output_gradient.shape);
    make_layer(spec)->forward(context(), put(input), output);
    return output;
  }

  [[nodiscard]] reference::LayerGradients backward(bool of_input = true, bool of_parameters = true) const {
    LayerContext own = context();
    if (of_parameters) {
      for (const Array& parameter : parameters) {
        own.gradients.push_back(TargetTest::put(filled(parameter.shape, kNaN), DType::F32, layout));
      }
    }
    const Tensor input_gradient = of_input ? poisoned(input.shape) : Tensor();
    const Tensor upstream = put(output_gradient);
    make_layer(spec)->backward(own, put(input), forward(), upstream, input_gradient);
    EXPECT_TRUE(equal(upstream, output_gradient));

    reference::LayerGradients result{.input = of_input ? download(input_gradient) : Array()};
    for (const Tensor& gradient : own.gradients) result.parameters.push_back(download(gradient));
    return result;
  }
};

Call draw_call(Random& random, const LayerSpec& spec, std::int64_t rows, Layout layout = Layout::Packed) {
  const DType dtype = TargetTest::precision() == Precision::BF16 ? DType::BF16 : DType::F32;
  Call call{spec, dtype, layout, random.reals({rows, spec.inputs}, -2, 2, dtype)};
  call.output_gradient = random.reals({rows, spec.outputs}, -2, 2, dtype);
  if (spec.parameter_count() > 0)
    call.parameters.push_back(random.reals({spec.outputs, spec.inputs}, -2, 2, dtype));
  if (spec.parameter_count() > 1) call.parameters.push_back(random.reals({spec.outputs}, -2, 2, dtype));
  return call;
}

/// The size of a sum of that many products of the drawn values.
double typical(std::int64_t terms) { return 4.0 / 3 * std::sqrt(static_cast<double>(terms)); }

void expect_matches_reference(const Call& call) {
  const LayerSpec& spec = call.spec;
  SCOPED_TRACE(make_layer(spec)->name() + (spec.bias ? "" : " without bias") + " on " +
               describe(call.dtype, call.input.shape, call.layout));
  const bool linear = spec.kind == Kind::Linear;
  const double limit = linear ? tolerance(TargetTest::precision()) : tolerance(call.dtype);
  const Array output = reference::forward(spec, call.parameters, call.input);
  EXPECT_TRUE(near(download(call.forward()), output, limit, linear ? typical(spec.inputs + 1) : 1));

  const auto actual = call.backward();
  const auto expected = reference::backward(spec, call.parameters, call.input, call.output_gradient);
  EXPECT_TRUE(near(actual.input, expected.input, limit, linear ? typical(spec.outputs) : 1));
  // The gradients are fp32, and products of bf16 operands are exact in it. Tensor cores truncate their
  // running sum, which loses up to 2^-23 for every 8 rows.
  const double gradient_limit = call.dtype == DType::BF16 ? 0x1p-14 : limit;
  for (std::size_t i = 0; i < expected.parameters.size(); ++i) {
    EXPECT_TRUE(
        near(actual.parameters[i], expected.parameters[i], gradient_limit, typical(call.input.shape[0])))
        << "parameter " << i;
  }
}

HL_SUITE(LayerTest, every_precision());

TEST_P(LayerTest, LinearMatchesTheReference) {
  // Rows, inputs and outputs.
  const std::vector<Shape> sizes{{1, 1, 1},    {1, 13, 7},   {37, 1, 5},      {37, 29, 1},  {67, 31, 43},
                                 {32, 64, 16}, {64, 128, 1}, {128, 256, 128}, {5, 784, 10}, {4099, 8, 3}};
  for (const Shape& size : sizes) {
    for (const bool bias : {true, false}) {
      expect_matches_reference(draw_call(random_, {Kind::Linear, size[1], size[2], bias}, size[0]));
    }
  }
}

TEST_P(LayerTest, ActivationsMatchTheReference) {
  for (const Kind kind : kActivations) {
    for (const Shape& shape : {Shape{1, 1}, Shape{3, 7}, Shape{8, 128}, Shape{263, 131}}) {
      expect_matches_reference(draw_call(random_, {kind, shape[1], shape[1]}, shape[0]));
    }
  }
}

TEST_P(LayerTest, UnalignedOperandsAreServed) {
  for (const Kind kind : {Kind::Linear, Kind::ReLU, Kind::Sigmoid, Kind::Tanh}) {
    for (const std::int64_t width : {13, 64}) {
      expect_matches_reference(draw_call(random_, {kind, width, width}, 32, Layout::Unaligned));
    }
  }
}

TEST_P(LayerTest, NoRowsGiveZeroGradients) {
  for (const Kind kind : {Kind::Linear, Kind::Tanh})
    expect_matches_reference(draw_call(random_, {kind, 8, 8}, 0));
}

TEST_P(LayerTest, LinearLeavesOutGradientsThatAreNotWanted) {
  const Call call = draw_call(random_, {Kind::Linear, 24, 13}, 19);
  const auto both = call.backward();
  EXPECT_TRUE(equal(call.backward(false, true).parameters, both.parameters));
  EXPECT_TRUE(equal(call.backward(true, false).input, both.input));
  EXPECT_NO_THROW((void)draw_call(random_, {Kind::ReLU, 8, 8}, 3).backward(false));
}

TEST_P(LayerTest, ReluHasNoSlopeAtZero) {
  Call call = draw_call(random_, {Kind::ReLU, 3, 3}, 1);
  call.input.values = {-1, 0, 0x1p-60};
  call.output_gradient.values = {5, 6, 7};
  EXPECT_TRUE(equal(call.backward().input, {{1, 3}, {0, 0, 7}}));
}

TEST_P(LayerTest, SaturatedActivationsHaveNoSlope) {
  for (const Kind kind : {Kind::Sigmoid, Kind::Tanh}) {
    Call call = draw_call(random_, {kind, 4, 4}, 1);
    call.input.values = {-0x1p100, -128, 128, 0x1p100};
    EXPECT_TRUE(each_near(call.backward().input, filled({1, 4}, 0), 0, 1e-30));
  }
}

TEST_P(LayerTest, OperandsThatDoNotFitAreErrors) {
  const Call call = draw_call(random_, {Kind::Linear, 4, 3}, 2);
  const Linear linear(4, 3);
  const Tensor input = call.put(call.input);
  EXPECT_ERROR(ShapeError, linear.forward(call.context(), call.poisoned({2, 5}), call.poisoned({2, 3})),
               "[2, 5]");
  EXPECT_ERROR(ShapeError, linear.forward(call.context(), input, call.poisoned({7, 3})), "[7, 3]");
  EXPECT_ERROR(Error, linear.forward({}, input, call.poisoned({2, 3})), "Linear");
  EXPECT_ERROR(ShapeError, ReLU().forward({}, input, call.poisoned({2, 3})), "[2, 4]", "[2, 3]");
  EXPECT_ERROR(TypeError, ReLU().forward({}, input, put(call.input, DType::I32)), to_string(call.dtype),
               "int32");
}

// Differences of the library's own fp32 forward, so no formula for a derivative is involved.
HL_SUITE(FiniteDifferenceTest, (Targets{{.gpu = false, .precision = Precision::FP32},
                                        {.gpu = true, .precision = Precision::FP32}}));

TEST_P(FiniteDifferenceTest, BackwardIsTheDerivativeOfForward) {
  // Truncation leaves about step^2 = 2.4e-4, and rounding about 2^-22 / step = 1.5e-5.
  constexpr double kStep = 0x1p-6;
  constexpr double kLimit = 1e-3;
  for (const LayerSpec& spec :
       {LayerSpec{Kind::Linear, 5, 3}, LayerSpec{Kind::Linear, 5, 3, false}, LayerSpec{Kind::ReLU, 5, 5},
        LayerSpec{Kind::Sigmoid, 5, 5}, LayerSpec{Kind::Tanh, 5, 5}}) {
    SCOPED_TRACE(make_layer(spec)->name());
    Call call = draw_call(random_, spec, 4);
    call.input = mapped(call.input, [](double x) { return std::abs(x) < 2 * kStep ? 1.0 : x; });
    const auto numeric = [&](Array& operand) {
      const Array start = operand;
      const auto projection = [&](const Array& point) {
        operand = point;
        const Array terms = combined(download(call.forward()), call.output_gradient, std::multiplies<>());
        operand = start;
        return reduced(Reduction::Sum, terms).values[0];
      };
      return reference::finite_differences(projection, start, kStep);
    };
    const auto gradients = call.backward();
    EXPECT_TRUE(near(gradients.input, numeric(call.input), kLimit));
    for (std::size_t i = 0; i < call.parameters.size(); ++i) {
      EXPECT_TRUE(near(gradients.parameters[i], numeric(call.parameters[i]), kLimit));
    }
  }
}

TEST(Layers, DescribeThemselves) {
  const Linear linear(784, 256);
  EXPECT_EQ(linear.name(), "Linear(784, 256)");
  EXPECT_EQ(linear.input_width().value_or(0), 784);
  EXPECT_EQ(linear.output_width(784), 256);
  EXPECT_TRUE(linear.has_bias());
  EXPECT_FALSE(Linear(1, 1, {.bias = false}).has_bias());
  EXPECT_TRUE(mentions(ReLU().name(), {"ReLU"}));
  EXPECT_TRUE(mentions(Sigmoid().name(), {"Sigmoid"}));
  EXPECT_TRUE(mentions(Tanh().name(), {"Tanh"}));
  EXPECT_FALSE(Tanh().input_width().has_value());
  EXPECT_EQ(Tanh().output_width(17), 17);
  EXPECT_TRUE(Tanh().parameters().empty());
}

}  // namespace
}  // namespace hl::test
