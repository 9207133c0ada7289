// The forward and backward of every layer but Linear, against the reference.
#include <algorithm>
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// One forward and backward call. Whatever the layer must write starts as NaN.
struct LayerPass {
  LayerPass(const LayerSpec& chosen, std::int64_t rows, std::int64_t width, bool training = true)
      : spec(chosen),
        layer(make_layer(chosen)),
        mode{training, 3, dtype == DType::BF16 ? Rounding::Layers : Rounding::None} {
    Random random(static_cast<std::uint64_t>(rows + width));
    parameters = draw_parameters(random, {spec});
    input = random.reals({rows, width}, -3, 3, input_type());
    draw_categories(random, spec, input);
    upstream = random.reals({rows, layer->output_width(width)}, -2, 2, dtype);
  }

  [[nodiscard]] DType input_type() const { return layer->wants_exact_input() ? DType::F32 : dtype; }
  [[nodiscard]] Tensor poisoned(const Shape& shape, DType type) const {
    return TargetTest::put(filled(shape, kNaN), type, layout);
  }

  void run() {
    const Tensor step = TargetTest::put({{2}, {static_cast<double>(mode.step), 0}}, DType::I32);
    LayerContext context{.precision = TargetTest::precision(),
                         .training = mode.training,
                         .noise = {spec.noise_seed, static_cast<const std::int64_t*>(step.raw_data())}};
    for (const Array& parameter : parameters) {
      context.parameters.push_back(TargetTest::put(parameter, dtype, layout));
      context.exact_parameters.push_back(TargetTest::put(parameter, DType::F32, layout));
      context.gradients.push_back(poisoned(parameter.shape, DType::F32));
    }
    for (const ScratchSpec& own : layer->scratch(input.shape[1])) {
      const Shape shape{own.per_row ? input.shape[0] : 1, own.width};
      context.scratch.push_back(TargetTest::put(filled(shape, kNaN), own.dtype.value_or(dtype)));
    }
    const Tensor x = TargetTest::put(input, input_type(), layout);
    const Tensor y = poisoned(upstream.shape, dtype);
    const Tensor of_x = poisoned(input.shape, input_type());
    layer->forward(context, x, y);
    layer->backward(context, x, y, TargetTest::put(upstream, dtype, layout), of_x);
    output = download(y);
    gradients = {download(of_x)};
    for (const Tensor& gradient : context.gradients) gradients.parameters.push_back(download(gradient));
  }

  /// `products` is the number of Linears inside, each of which adds its tolerance. In bf16 the reference
  /// rounds as they do.
  void expect_reference(int products = 0) {
    SCOPED_TRACE(layer->name() + " on " + describe(dtype, input.shape, layout) +
                 (mode.training ? ", training" : ", evaluating"));
    run();
    const double limit =
        tolerance(dtype) + (dtype == DType::BF16 ? 0 : products * tolerance(TargetTest::precision()));
    EXPECT_TRUE(near(output, reference::forward(spec, parameters, input, mode), limit, 1));
    const auto expected = reference::backward(spec, parameters, input, upstream, mode);
    EXPECT_TRUE(near(gradients.input, expected.input, limit, 1));
    const std::vector<ParameterSpec> specs = spec.parameters();
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].role == Role::Fixed) continue;
      const double typical =
          specs[i].role == Role::Tracked ? 1 : std::sqrt(static_cast<double>(input.shape[0]));
      EXPECT_TRUE(near(gradients.parameters[i], expected.parameters[i], limit, typical)) << specs[i].name;
    }
  }

  LayerSpec spec;
  AnyLayer layer;
  DType dtype = TargetTest::precision() == Precision::BF16 ? DType::BF16 : DType::F32;
  Layout layout = Layout::Packed;
  reference::Mode mode;
  Arrays parameters;
  Array input, upstream, output;
  reference::LayerGradients gradients;
};

Architecture activation_specs() {
  return {spec::of(Kind::LeakyReLU, 0.2), spec::of(Kind::ELU, 0.7), spec::of(Kind::GELU),
          spec::of(Kind::GELUTanh),       spec::of(Kind::SiLU),     spec::of(Kind::Softplus, 1.5),
          spec::of(Kind::Mish),           spec::of(Kind::Sine, 2),  spec::of(Kind::Snake, 0.5)};
}

Architecture row_specs(std::int64_t width) {
  return {spec::of(Kind::Softmax), spec::of(Kind::LogSoftmax), spec::norm(Kind::LayerNorm, width, 0.1),
          spec::norm(Kind::RMSNorm, width, 0.1)};
}

LayerSpec residual_spec() {
  return spec::residual({spec::norm(Kind::LayerNorm, 13), spec::linear(13, 37), spec::of(Kind::GELU),
                         spec::residual({spec::of(Kind::Tanh)}), spec::linear(37, 13, false)});
}

HL_SUITE(LayerSetTest, every_precision());

TEST_P(LayerSetTest, ActivationsMatchTheReference) {
  for (const LayerSpec& own : activation_specs()) {
    for (const Shape& shape : {Shape{0, 8}, Shape{1, 1}, Shape{3, 7}, Shape{8, 128}, Shape{67, 131}}) {
      LayerPass(own, shape[0], shape[1]).expect_reference();
    }
  }
}

TEST_P(LayerSetTest, ActivationsServeLargeAndTinyInputs) {
  for (const LayerSpec& own : activation_specs()) {
    if (own.kind == Kind::Sine || own.kind == Kind::Snake) continue;
    LayerPass pass(own, 2, 8);
    pass.input.values = {0x1p-60, 0x1p-12, 6, 15, 44, 96, 0x1p20, 0x1p100};
    for (int i = 0; i < 8; ++i) pass.input.values.push_back(-pass.input.values[i]);
    pass.run();
    const double limit = tolerance(pass.dtype);
    EXPECT_TRUE(each_near(pass.output, reference::forward(own, {}, pass.input), limit, limit))
        << pass.layer->name();
    EXPECT_TRUE(each_near(pass.gradients.input, reference::backward(own, {}, pass.input, pass.upstream).input,
                          limit, limit))
        << pass.layer->name();
  }
}

TEST_P(LayerSetTest, SineKeepsItsPhaseOverManyTurns) {
  LayerPass pass(spec::of(Kind::Sine, 32), 9, 33);
  pass.run();
  // The angle, of up to 96, is itself rounded to fp32.
  EXPECT_TRUE(near(pass.output, reference::forward(pass.spec, {}, pass.input),
                   std::max(tolerance(pass.dtype), 96 * 0x1p-24)));
}

TEST_P(LayerSetTest, FunctionsOfRowsMatchTheReference) {
  for (const Shape& shape : {Shape{0, 8}, Shape{1, 1}, Shape{1, 2}, Shape{5, 7}, Shape{67, 33}, Shape{8, 128},
                             Shape{3, 1031}, Shape{2, 4104}, Shape{1031, 3}}) {
    for (const LayerSpec& own : row_specs(shape[1])) LayerPass(own, shape[0], shape[1]).expect_reference();
  }
}

TEST_P(LayerSetTest, FunctionsOfRowsServeLargeInputs) {
  for (const LayerSpec& own : row_specs(33)) {
    LayerPass pass(own, 5, 33);
    pass.input = scaled(pass.input, 0x1p30);
    pass.expect_reference();
  }
}

TEST_P(LayerSetTest, NormsLoseNothingToALargeMean) {
  for (const Kind kind : {Kind::LayerNorm, Kind::BatchNorm}) {
    // The sums of these are exact, but those of their squares are not.
    LayerPass pass(spec::norm(kind, 32), 32, 32);
    const double centre = pass.dtype == DType::BF16 ? 128 : 4096;
    pass.input = mapped(pass.input, [=](double x) { return centre + std::round(x); });
    pass.expect_reference();
  }
}

TEST_P(LayerSetTest, NormsOfAConstantGiveTheBias) {
  for (const Kind kind : {Kind::LayerNorm, Kind::BatchNorm}) {
    LayerPass pass(spec::norm(kind, 8), 4, 8);
    pass.input = filled({4, 8}, 0.5);
    pass.expect_reference();
    EXPECT_TRUE(each_near(pass.output, broadcast(pass.parameters[1], {4, 8}), tolerance(pass.dtype)));
  }
}

TEST_P(LayerSetTest, TheGradientOfLogSoftmaxIsTheKnownOne) {
  LayerPass pass(spec::of(Kind::LogSoftmax), 1, 2);
  pass.input.values = {0.1, 0.9};
  pass.upstream.values = {1, 1};
  pass.run();
  EXPECT_TRUE(each_near(pass.gradients.input, {{1, 2}, {0.3799, -0.3799}}, tolerance(pass.dtype), 5e-5));
}

TEST_P(LayerSetTest, SoftmaxGivesNoShareToMinusInfinity) {
  LayerPass pass(spec::of(Kind::Softmax), 1, 3);
  pass.input.values = {-kInfinity, 0x1p27, 0x1p27};
  pass.expect_reference();
  EXPECT_TRUE(each_near(pass.output, {{1, 3}, {0, 0.5, 0.5}}, tolerance(pass.dtype)));
}

TEST_P(LayerSetTest, BatchNormMatchesTheReference) {
  for (const Shape& shape : {Shape{2, 1}, Shape{3, 7}, Shape{64, 128}, Shape{67, 131}, Shape{4099, 3}}) {
    for (const bool training : {true, false}) {
      LayerPass(spec::norm(Kind::BatchNorm, shape[1], 0.1, 0.3), shape[0], shape[1], training)
          .expect_reference();
    }
  }
  for (const std::int64_t rows : {0, 1})
    LayerPass(spec::norm(Kind::BatchNorm, 5), rows, 5, false).expect_reference();
  EXPECT_ERROR(ShapeError, LayerPass(spec::norm(Kind::BatchNorm, 5), 1, 5).run(), "BatchNorm(5)", "1 row");
}

TEST_P(LayerSetTest, DropoutMatchesTheReference) {
  for (const double rate : {0.0, 0.3, 0.9}) {
    LayerSpec own = spec::of(Kind::Dropout, rate);
    own.noise_seed = 0xfedcba9876543210U;
    for (const Shape& shape : {Shape{0, 8}, Shape{1, 1}, Shape{67, 131}, Shape{2, 4104}}) {
      for (const bool training : {true, false})
        LayerPass(own, shape[0], shape[1], training).expect_reference();
    }
  }
}

TEST_P(LayerSetTest, ResidualMatchesTheReference) {
  for (const std::int64_t rows : {0, 1, 37}) LayerPass(residual_spec(), rows, 13).expect_reference(2);
}

TEST_P(LayerSetTest, EmbeddingMatchesTheReference) {
  // bf16 cannot tell categories above 256 apart.
  for (const LayerSpec& own : {spec::embedding(1, {{0, 1, 1}}), spec::embedding(3, {}),
                               spec::embedding(7, {{1, 3, 5}, {2, 1031, 2}, {5, 4, 37}}),
                               spec::embedding(2, {{0, 2, 8}, {1, 5, 3}})}) {
    for (const std::int64_t rows : {0, 1, 263}) LayerPass(own, rows, own.inputs).expect_reference();
  }
}

TEST_P(LayerSetTest, FourierFeaturesMatchTheReference) {
  for (const LayerSpec& own : {spec::fourier(1, 1), spec::fourier(2, 64), spec::fourier(5, 19)}) {
    for (const std::int64_t rows : {0, 1, 67}) {
      LayerPass pass(own, rows, own.inputs);
      pass.input = scaled(pass.input, 0.25);
      pass.expect_reference();
    }
  }
}

TEST_P(LayerSetTest, FourierFeaturesAreComputedBeforeAnyRounding) {
  // The products are exact in fp32. In bf16 either factor would be off by a good part of a turn.
  LayerPass pass(spec::fourier(1, 3), 33, 1);
  pass.parameters[0].values = {257, 1001, -515};
  pass.input = scaled(random_.integers({33, 1}, 0, 4095), 0x1p-12);
  pass.expect_reference();
}

TEST_P(LayerSetTest, UnalignedOperandsAreServed) {
  Architecture specs = row_specs(64);
  specs.insert(specs.end(), {spec::of(Kind::GELU), spec::of(Kind::Snake, 0.5), spec::of(Kind::Dropout, 0.5),
                             spec::norm(Kind::BatchNorm, 64), spec::embedding(64, {{8, 3, 9}})});
  for (const LayerSpec& own : specs) {
    LayerPass pass(own, 32, 64);
    pass.layout = Layout::Unaligned;
    pass.expect_reference();
  }
}

TEST_P(LayerSetTest, ANaNReachesTheOutputsThatDependOnItAndNoOthers) {
  Architecture specs = activation_specs();
  for (const LayerSpec& own : row_specs(13)) specs.push_back(own);
  specs.insert(specs.end(), {spec::of(Kind::Dropout, 0.99), spec::norm(Kind::BatchNorm, 13), residual_spec(),
                             spec::embedding(13, {{1, 3, 2}}), spec::fourier(13, 4)});
  const auto marks = [](const Array& x) { return mapped(x, [](double y) { return std::isnan(y) ? 1 : 0; }); };
  for (const LayerSpec& own : specs) {
    LayerPass pass(own, 5, 13);
    pass.input.at(2, 7) = kNaN;
    pass.run();
    const Array expected = marks(reference::forward(own, pass.parameters, pass.input, pass.mode));
    EXPECT_EQ(reduced(Reduction::Max, expected).values[0], 1);
    EXPECT_TRUE(equal(marks(pass.output), expected)) << pass.layer->name();
  }
}

}  // namespace
}  // namespace hl::test
