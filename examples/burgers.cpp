// Solves Burgers' equation u_t + u u_x = viscosity u_xx for x in [-1, 1] and t in [0, 1], with u = -sin(pi x)
// at first and 0 at both ends. The picture has time running down: the network's solution, the exact one, and
// their difference times 10.
#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>
#include <hotloop/symbolic.hpp>
#include <iomanip>
#include <iostream>
#include <numbers>

#include "picture.hpp"

namespace {

constexpr double kPi = std::numbers::pi;
constexpr std::int64_t kSide = 128;

/// By the Cole-Hopf transformation, u is a weighted mean of its first values.
double exact_solution(double t, double x, double viscosity) {
  double total = 0.0;
  double weights = 0.0;
  for (int i = -96; i <= 96; ++i) {
    const double z = 0.25 * i;
    const double angle = kPi * (x - std::sqrt(4 * viscosity * t) * z);
    const double weight = std::exp(-z * z - std::cos(angle) / (2 * kPi * viscosity));
    total -= weight * std::sin(angle);
    weights += weight;
  }
  return total / weights;
}

/// A row has a point (t, x) inside, one on the edge, and the value there. Half of the edge's points have
/// t = 0, and the others x = -1 or 1.
hl::Dataset draw_points(std::int64_t rows) {
  const auto draw = [&](float low, std::uint64_t seed) {
    return hl::Tensor::uniform({rows, 1}, low, 1, seed);
  };
  const hl::Tensor is_initial = round(draw(0, 1));
  const hl::Tensor x = draw(-1, 2);
  return {.inputs = hl::concat({draw(0, 3), draw(-1, 4)}),
          .targets = hl::concat({(1 - is_initial) * draw(0, 5), where(is_initial, x, sign(x))}),
          .extras = {is_initial * sin(-kPi * x)}};
}

void solve(double viscosity, std::int64_t epochs, std::int64_t batch, const std::string& output) {
  const hl::LinearOptions xavier{.weight_init = hl::init::xavier_normal()};
  const hl::Sequential net{hl::Linear(2, 32, xavier),  hl::Tanh(), hl::Linear(32, 32, xavier), hl::Tanh(),
                           hl::Linear(32, 32, xavier), hl::Tanh(), hl::Linear(32, 1, xavier)};
  const hl::Objective loss({2, 2, 1}, [&](const hl::Var& inside, const hl::Var& edge, const hl::Var& value) {
    const hl::Var u = net(inside);
    const hl::Var residual =
        derivative(u, inside, {0}) + u * derivative(u, inside, {1}) - viscosity * laplacian(u, inside, {1});
    return square(residual) + 10 * square(net(edge) - value);
  });
  hl::Trainer trainer(loss, hl::Adam{.lr = 1e-2, .beta2 = 0.99}, {.batch = batch, .schedule = hl::Cosine{}});
  std::cout << trainer.device().name() << ": " << trainer.executor_reason() << '\n';
  const hl::FitResult result = trainer.fit(draw_points(100 * batch), {.epochs = epochs});

  std::vector<float> points;
  std::vector<float> values;
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) {
      const float t = static_cast<float>(row) / (kSide - 1);
      const float x = static_cast<float>(2 * column) / (kSide - 1) - 1;
      points.insert(points.end(), {t, x});
      values.push_back(static_cast<float>(exact_solution(t, x, viscosity)));
    }
  }
  const hl::Tensor found = net(hl::Tensor::from(points, {kSide * kSide, 2})).reshape({kSide, kSide});
  const hl::Tensor exact = hl::Tensor::from(values, {kSide, kSide});
  save_picture(0.5 + 0.5 * hl::concat({found, exact, 10 * (found - exact)}), output);
  std::cout << std::fixed << std::setprecision(2) << "Wrote " << output << " after " << result.steps
            << " steps in " << result.seconds << " s. The relative error is "
            << 100 * hl::sqrt(sum(square(found - exact)) / sum(square(exact))).item() << " %\n";
}

}  // namespace

int main(int argc, char** argv) try {
  double viscosity = 0.01;
  std::int64_t epochs = 100;
  std::int64_t batch = 256;
  std::string output = "burgers.png";
  CLI::App app("Solves Burgers' equation with a network, and compares it with the exact solution.");
  app.option_defaults()->always_capture_default();
  app.add_option("--viscosity", viscosity, "Less makes a steeper front")->check(CLI::Range(0.001, 1.0));
  app.add_option("--epochs", epochs, "Of 100 steps each");
  app.add_option("--batch", batch, "Points inside, and on the edge, in a step")
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("-o,--output", output, "The PNG to write");
  CLI11_PARSE(app, argc, argv);
  solve(viscosity, epochs, batch, output);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "burgers: " << error.what() << '\n';
  return EXIT_FAILURE;
}
