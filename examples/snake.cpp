// An activation and a loss of your own, each one struct. They run on the CPU, on a GPU and inside the fused
// kernel, and this file needs only a C++ compiler. docs/extending.md explains it.
#include <cstdlib>
#include <exception>
#include <hotloop/hotloop.hpp>
#include <iostream>

namespace {

HOTLOOP_FUNCTION(Snake,
  float frequency = 1.0F;

  float value(float x) const {
    const float sine = sinf(frequency * x);
    return x + sine * sine / frequency;
  }
  float derivative(float x, float /*y*/) const { return 1.0F + sinf(2.0F * frequency * x); }
);

HOTLOOP_FUNCTION(Charbonnier,
  float eps = 0.1F;

  float value(float output, float target) const { return hypotf(output - target, eps) - eps; }
  float derivative(float output, float target) const { return (output - target) / hypotf(output - target, eps);
  }
);

/// A wave on a slope.
hl::Dataset wave(std::uint64_t seed) {
  const hl::Tensor x = hl::Tensor::uniform({2048, 1}, -2, 2, seed);
  return {x, 0.5 * x + hl::Sine(4)(x)};
}

}  // namespace

int main() try {
  std::cout << hl::check_loss(hl::CustomLoss(Charbonnier{})) << '\n';
  const hl::Activation snake(Snake{.frequency = 3});
  std::cout << hl::check_layer(snake) << "\n\n";

  const hl::Sequential model{hl::Linear(1, 64), snake, hl::Linear(64, 64), snake, hl::Linear(64, 1)};
  hl::Trainer trainer(model, hl::CustomLoss(Charbonnier{}), hl::Adam{.lr = 3e-3},
                      {.batch = 64, .schedule = hl::Cosine{}});
  std::cout << model << "\n\n" << trainer.executor_reason() << '\n';

  const hl::Dataset test = wave(2);
  const double before = trainer.evaluate(test).loss;
  trainer.fit(wave(1), {.epochs = 20});
  const double after = trainer.evaluate(test).loss;
  std::cout << "Test loss: " << before << " before training, " << after << " after\n";
  return after < before / 100 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "snake: " << error.what() << '\n';
  return EXIT_FAILURE;
}
