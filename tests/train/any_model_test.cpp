// Models that are not a plain chain, which the layer-by-layer executors serve.
#include <optional>
#include <string>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// A user's layer that allocates nothing.
class Passthrough final : public Layer {
 public:
  [[nodiscard]] std::string name() const override { return "Passthrough"; }
  void forward(const LayerContext& /*context*/, const Tensor& input, const Tensor& output) const override {
    output.copy_from(input);
  }
  void backward(const LayerContext& /*context*/, const Tensor& /*input*/, const Tensor& /*output*/,
                const Tensor& output_gradient, const Tensor& input_gradient) const override {
    if (input_gradient.defined()) input_gradient.copy_from(output_gradient);
  }
};

/// A user's Linear, written with tensor arithmetic and its temporaries.
class Affine final : public Layer {
 public:
  Affine(std::int64_t inputs, std::int64_t outputs) : inputs_(inputs), outputs_(outputs) {}

  [[nodiscard]] std::string name() const override { return "Affine"; }
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return inputs_; }
  [[nodiscard]] std::int64_t output_width(std::int64_t /*input_width*/) const override { return outputs_; }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override {
    const auto halves = [](const Tensor& values, std::uint64_t /*seed*/) { values.fill(0.5); };
    return {{"slope", {outputs_, inputs_}, halves}, {"offset", {outputs_}, halves}};
  }
  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const override {
    output.copy_from(matmul(input, context.parameters[0].transpose()) + context.parameters[1]);
  }
  void backward(const LayerContext& context, const Tensor& input, const Tensor& /*output*/,
                const Tensor& output_gradient, const Tensor& input_gradient) const override {
    context.gradients[0].copy_from(matmul(output_gradient.transpose(), input));
    context.gradients[1].copy_from(sum(output_gradient, 0));
    if (input_gradient.defined()) input_gradient.copy_from(matmul(output_gradient, context.parameters[0]));
  }

 private:
  std::int64_t inputs_;
  std::int64_t outputs_;
};

void expect_both_losses(const Architecture& layers) {
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    expect_step_matches(clear_of_kinks(make_problem(layers, loss, 24)), TargetTest::options(24));
  }
}

/// Trains `model` beside the built-in layers that it stands for. The last batch is partial.
void expect_trains_like(const Sequential& model, const Architecture& layers) {
  const Problem problem = make_problem(layers, MSE(), 43);
  const SGD sgd{.lr = 0.03};
  set_parameters(model, problem.start.parameters, TargetTest::device());
  Trainer trainer(model, MSE(), sgd, TargetTest::options(8));
  trainer.fit(problem.dataset(trainer.device()), {.epochs = 2, .shuffle = false});

  reference::Trainer expected = problem.reference_trainer(trainer, sgd);
  for (int epoch = 0; epoch < 2; ++epoch) expected.epoch(problem.inputs, problem.targets, 8);
  const double limit = problem.run_tolerance(trainer.precision());
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
  EXPECT_TRUE(near(download(trainer.predict(TargetTest::put(problem.inputs))),
                   expected.model().predict(problem.inputs), limit));
}

HL_SUITE(AnyModelTest, layerwise_trainers());

TEST_P(AnyModelTest, ALoneLinear) { expect_both_losses({{Kind::Linear, 13, 7}}); }

TEST_P(AnyModelTest, TwoLinearsInARow) {
  expect_both_losses({{Kind::Linear, 13, 24}, {Kind::Linear, 24, 7}});
}

TEST_P(AnyModelTest, ATrailingActivation) {
  for (const Kind kind : kActivations) expect_both_losses({{Kind::Linear, 16, 128}, {kind}});
}

TEST_P(AnyModelTest, ALeadingActivation) {
  for (const Kind kind : kActivations) expect_both_losses({{kind}, {Kind::Linear, 128, 8}});
}

TEST_P(AnyModelTest, TwoActivationsInARow) {
  expect_both_losses({{Kind::Linear, 16, 128}, {Kind::ReLU}, {Kind::Sigmoid}, {Kind::Linear, 128, 8}});
  expect_both_losses({{Kind::Linear, 16, 128}, {Kind::Tanh}, {Kind::ReLU}, {Kind::Linear, 128, 8}});
}

TEST_P(AnyModelTest, AWideLayerWithAMillionParameters) {
  expect_step_matches(make_problem(chain({1031, 1032, 3}, Kind::Tanh), MSE(), 4), options(4));
}

TEST_P(AnyModelTest, AModelSoLargeThatItIsUpdatedInSlabs) {
  expect_step_matches(make_problem(chain({5, 2903, 3001, 3}, Kind::Tanh), MSE(), 3), options(3));
}

TEST_P(AnyModelTest, ABatchSoLargeThatBuffersAreReused) {
  const Problem problem = make_problem(chain({9, 67, 40, 67, 5}, Kind::Tanh), CrossEntropy(), 8009);
  expect_step_matches(problem, options(8009));
}

TEST_P(AnyModelTest, AUsersLayerWithoutParameters) {
  expect_trains_like({Passthrough(), Linear(13, 24), Passthrough(), Tanh(), Linear(24, 5), Passthrough()},
                     chain({13, 24, 5}, Kind::Tanh));
}

TEST_P(AnyModelTest, AUsersLayerWithParametersAndTemporaries) {
  const Sequential model{Affine(13, 24), Tanh(), Affine(24, 5)};
  model.initialize(0, device());
  EXPECT_EQ(model.parameters()[3].name, "2.offset");
  EXPECT_TRUE(equal(model.parameters()[3].value, filled({5}, 0.5)));
  expect_trains_like(model, chain({13, 24, 5}, Kind::Tanh));
}

}  // namespace
}  // namespace hl::test
