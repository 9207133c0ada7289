// Objectives with derivatives that the fused kernels serve, in the many ways that one may be written.
#pragma once

#include <ostream>

#include "array.hpp"
#include "hotloop/symbolic.hpp"

namespace hl::test {

struct EquationCase {
  using Vars = std::vector<Var>;

  const char* name;
  Shape parts;  ///< Their widths.
  std::function<Sequential()> network;
  std::function<Var(const Sequential& u, const Vars& parts)> loss;

  [[nodiscard]] Objective objective(const Sequential& u) const {
    return {parts, [&](const Vars& given) { return loss(u, given); }};
  }
  [[nodiscard]] Arrays rows(std::int64_t count, Random& random) const {
    Arrays all;
    for (const std::int64_t width : parts) all.push_back(random.reals({count, width}, -1, 1));
    return all;
  }
  friend std::ostream& operator<<(std::ostream& out, const EquationCase& own) { return out << own.name; }
};

inline Dataset dataset_of(const Arrays& parts, Device device) {
  Dataset data;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    (i == 0   ? data.inputs
     : i == 1 ? data.targets
              : data.extras.emplace_back()) = upload(parts[i], DType::F32, device);
  }
  return data;
}

/// The activations take turns. The weights are large enough for second derivatives to matter.
inline std::function<Sequential()> smooth_network(const Shape& widths,
                                                  const std::vector<AnyLayer>& activations,
                                                  const std::vector<AnyLayer>& first = {}) {
  return [=] {
    std::vector<AnyLayer> layers = first;
    for (std::size_t i = 0; i + 1 < widths.size(); ++i) {
      if (i > 0) layers.push_back(activations[(i - 1) % activations.size()]);
      layers.emplace_back(
          Linear(widths[i], widths[i + 1],
                 {.weight_init = init::uniform(2 / std::sqrt(static_cast<float>(widths[i])))}));
    }
    return Sequential(layers);
  };
}

/// Zero on the boundary of a square, with activations that are written as operations.
struct ClampedSheet : Module {
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return 2; }

  Var forward(Var point) override {
    const Var first = sin(2 * layer("first", Linear(2, 24), point + 0.5 * square(point)));
    const Var second = layer("second", Linear(24, 40, {.bias = false}), first);
    const auto [x, y] = split(1 - square(point), 1);
    return x * y * tanh(layer("last", Linear(40, 1), second * sigmoid(second)));
  }
};

inline std::vector<EquationCase> equation_cases() {
  using Vars = EquationCase::Vars;
  const auto poisson = [](const Sequential& u, const Vars& in) {
    return square(laplacian(u(in[0]), in[0]) - in[1]);
  };
  const auto heat = [](const Sequential& u, const Vars& in) {
    const Var y = u(in[0]);
    return square(derivative(y, in[0], {2}) - 0.1 * laplacian(y, in[0], {0, 1}));
  };
  const auto wave = [](const Sequential& u, const Vars& in) {
    const Var y = u(in[0]);
    return square(derivative(y, in[0], {1, 1}) - 4 * derivative(y, in[0], {0, 0})) + square(y - in[1]);
  };
  const auto burgers = [](const Sequential& u, const Vars& in) {
    const Var y = u(in[0]);
    const Var residual =
        derivative(y, in[0], {1}) + y * derivative(y, in[0], {0}) - 0.05 * derivative(y, in[0], {0, 0});
    return square(residual) + 10 * square(u(in[1]) - in[2]);
  };
  const auto eikonal = [](const Sequential& u, const Vars& in) {
    const Var y = u(in[0]);
    return square(sqrt(sum(square(gradient(y, in[0])), 1, /*keep=*/true) + 0.01) - 1) + square(y - in[1]);
  };
  const auto inverse = [](const Sequential& u, const Vars& in) {
    const Var y = u(concat({in[0], in[1]}));
    const Var slope = derivative(y, in[0], {0});
    const Var rate = Module::parameter("rate", {2}, init::constant(0.5F));
    const Var residual = derivative(y, in[1], {0}) - rate.slice(0, 0, 1) * derivative(slope, in[0], {0}) +
                         rate.slice(0, 1, 2) * stop_gradient(y) * derivative(slope, in[1], {0});
    return mean(square(residual)) + mean(square(y - in[2])) / 2;
  };
  const auto flow = [](const Sequential& u, const Vars& in) {
    const Var y = u(in[0]);
    const Var carried = sum(jacobian(y, in[0]) * y.slice(1, 0, 2).reshape({kRows, 1, 2}), 2);
    return square(carried - 0.1 * laplacian(y, in[0]) - in[1]);
  };
  const auto three_calls = [](const Sequential& u, const Vars& in) {
    const auto [x, t] = split(in[0], 1);
    return square(derivative(u(concat({x, t})), t, {0})) + square(derivative(u(in[1]), in[1], {0})) +
           square(u(concat({x, 0 * t})) - sin(3 * x));
  };
  return {
      {"poisson", {3, 1}, smooth_network({3, 64, 64, 64, 64, 1}, {Tanh()}), poisson},
      {"heat", {3}, smooth_network({24, 21, 13, 1}, {Tanh()}, {FourierFeatures(3, 12, 0.3)}), heat},
      {"wave", {2, 1}, smooth_network({2, 17, 18, 1}, {SiLU()}), wave},
      {"burgers", {2, 2, 1}, smooth_network({2, 20, 13, 1}, {Sine(1.5)}), burgers},
      {"eikonal", {3, 1}, smooth_network({3, 19, 16, 1}, {Softplus(3)}), eikonal},
      {"shallow", {1, 1}, smooth_network({1, 200, 1}, {Tanh()}), poisson},
      {"deep", {2, 2, 1}, smooth_network({2, 20, 20, 20, 20, 20, 20, 20, 20, 1}, {Tanh()}), burgers},
      {"wide", {2, 1}, smooth_network({2, 96, 112, 100, 80, 1}, {Tanh()}), poisson},
      {"activations",
       {5, 1},
       smooth_network({5, 48, 33, 50, 7, 16, 1}, {GELU(), Mish(), Sigmoid(), GELUTanh(), Tanh()}),
       poisson},
      {"inverse", {1, 1, 1}, smooth_network({2, 32, 32, 1}, {Tanh()}), inverse},
      {"flow", {2, 3}, smooth_network({2, 32, 48, 3}, {SiLU()}), flow},
      {"three_calls", {2, 2}, smooth_network({2, 30, 30, 1}, {ELU()}), three_calls},
      {"module", {2, 1}, [] { return Sequential{ClampedSheet()}; }, poisson},
  };
}

inline EquationCase equation_case(std::string_view name) {
  for (const EquationCase& own : equation_cases()) {
    if (own.name == name) return own;
  }
  throw Error("there is no such equation");
}

}  // namespace hl::test
