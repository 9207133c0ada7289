// Two optimizers of your own, and Muon. They run on the CPU and on a GPU, and this file needs only a C++
// compiler. docs/extending.md explains it.
#include <cstdlib>
#include <exception>
#include <hotloop/symbolic.hpp>
#include <iostream>
#include <string>
#include <vector>

namespace {

/// Lion treats each weight on its own, so it is one struct, and also runs inside the fused kernels.
HOTLOOP_FUNCTION(Lion,
  static constexpr int kSlots = 1;
  float beta1 = 0.9F;
  float beta2 = 0.99F;

  void update(hl::UpdateStep step, float gradient, float& weight, float* state) const {
    const float blend = beta1 * state[0] + (1.0F - beta1) * gradient;
    const float sign = blend == 0.0F ? 0.0F : copysignf(1.0F, blend);
    weight -= step.lr * (sign + step.weight_decay * weight);
    state[0] = beta2 * state[0] + (1.0F - beta2) * gradient;
  }
);

/// Momentum, scaled to the same length in every row of a matrix. That needs the whole matrix, so it is a
/// class over tensors. AdamW takes the biases.
class UnitRows final : public hl::TensorOptimizer {
 public:
  explicit UnitRows(double lr) : TensorOptimizer(hl::AdamW{.lr = lr}) {}

  [[nodiscard]] std::string name() const override { return "UnitRows"; }
  [[nodiscard]] bool takes(const std::string& /*name*/, const hl::Shape& shape) const override {
    return shape.size() == 2;
  }
  [[nodiscard]] std::vector<hl::Shape> state(const hl::Shape& shape) const override { return {shape}; }

  void update(const hl::ParameterUpdate& own) const override {
    const hl::Tensor& momentum = own.state[0];
    momentum.copy_from(0.9 * momentum + own.gradient);
    const hl::Tensor lengths = hl::sqrt(hl::sum(momentum * momentum, 1) + 1e-12).reshape({-1, 1});
    own.weight.copy_from(own.weight - own.lr * (momentum / lengths + own.weight_decay * own.weight));
  }
};

/// The sum of four waves.
hl::Dataset waves(std::uint64_t seed) {
  const hl::Tensor x = hl::Tensor::uniform({2048, 4}, -1, 1, seed);
  return {x, hl::sum(hl::Sine(3)(x), 1)};
}

/// Whether the loss falls a hundredfold.
bool learns(const std::string& name, const hl::AnyOptimizer& optimizer) {
  const hl::Sequential model{hl::Linear(4, 64), hl::GELU(), hl::Linear(64, 64), hl::GELU(),
                             hl::Linear(64, 1)};
  hl::Trainer trainer(model, hl::MSE(), optimizer, {.batch = 64, .schedule = hl::Cosine{}});
  const hl::Dataset test = waves(2);
  const double before = trainer.evaluate(test).loss;
  trainer.fit(waves(1), {.epochs = 30});
  const double after = trainer.evaluate(test).loss;
  std::cout << name << ", " << hl::to_string(trainer.executor()) << ": test loss " << before
            << " before training, " << after << " after\n";
  return after < before / 100;
}

}  // namespace

int main() try {
  const bool lion = learns("Lion", hl::CustomOptimizer(Lion{}, /*lr=*/3e-3));
  const bool unit_rows = learns("UnitRows", UnitRows(/*lr=*/3e-2));
  const bool muon = learns("Muon", hl::Muon({.lr = 2e-2}));
  return lion && unit_rows && muon ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "own_optimizer: " << error.what() << '\n';
  return EXIT_FAILURE;
}
