// Solves Poisson's equation on the unit square with a network that sees only the equation, and compares it
// with the exact solution. poisson.png has the two side by side, and then their difference times 100.
#include <cstdlib>
#include <hotloop/symbolic.hpp>
#include <iostream>
#include <numbers>

#include "picture.hpp"

namespace {

constexpr double kPi = std::numbers::pi;
constexpr std::int64_t kSide = 128;

/// A network times a factor that is 0 on the boundary.
struct Solution : hl::Module {
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return 2; }

  hl::Var forward(hl::Var point) override {
    const hl::Sequential net{hl::Linear(2, 32), hl::Tanh(), hl::Linear(32, 32), hl::Tanh(),
                             hl::Linear(32, 1)};
    const auto [x, y] = split(4 * point * (1 - point), 1);
    return x * y * layer("net", net, 4 * point - 2);
  }
};

/// Its Laplacian is -5 pi^2 times itself.
hl::Tensor exact_solution(const hl::Tensor& points) {
  const auto [x, y] = split(points, 1);
  return sin(kPi * x) * sin(2 * kPi * y);
}

hl::Tensor grid() {
  std::vector<float> points;
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column)
      points.insert(points.end(),
                    {static_cast<float>(column) / (kSide - 1), static_cast<float>(row) / (kSide - 1)});
  }
  return hl::Tensor::from(points, {kSide * kSide, 2});
}

}  // namespace

int main() try {
  const hl::Sequential u{Solution()};
  const hl::Objective residual(
      {2, 1}, [&](const hl::Var& x, const hl::Var& f) { return square(laplacian(u(x), x) - f); });

  const hl::Tensor points = hl::Tensor::uniform({4096, 2}, 0, 1, 1);
  hl::Trainer trainer(residual, hl::Adam{.lr = 1e-2}, {.batch = 128, .schedule = hl::Cosine{}});
  const hl::FitResult result = trainer.fit({points, -5 * kPi * kPi * exact_solution(points)}, {.epochs = 50});

  const hl::Tensor found = u(grid()).reshape({kSide, kSide});
  const hl::Tensor exact = exact_solution(grid()).reshape({kSide, kSide});
  save_picture(0.5 + 0.5 * hl::concat({found, exact, 100 * (found - exact)}), "poisson.png");
  const double error = hl::sqrt(sum(square(found - exact)) / sum(square(exact))).item();
  std::cout << "After " << result.steps << " steps, the relative error is " << error
            << ". See poisson.png.\n";
  return error < 1e-2 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "poisson: " << error.what() << '\n';
  return EXIT_FAILURE;
}
