#include "fields.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

namespace bench {
namespace {

hl::Tensor targets_at(const Workload& workload, const hl::Tensor& x) {
  const hl::Tensor squares = sum(square(x), 1, /*keep=*/true);
  if (workload.equation == "eikonal") return hl::sqrt(squares) - 0.5;  // The distance from a sphere.
  if (workload.kind == "pinn") return sin(std::numbers::pi * squares);
  std::vector<float> frequencies(static_cast<std::size_t>(workload.widths.back()));
  for (std::size_t i = 0; i < frequencies.size(); ++i) frequencies[i] = static_cast<float>(40 * (i + 1));
  return 0.5 + 0.5 * sin(squares * hl::Tensor::from(frequencies, {1, std::ssize(frequencies)}, x.device()));
}

}  // namespace

hl::Dataset make_points(const Workload& workload, std::int64_t batches, std::uint64_t seed,
                        hl::Device device) {
  const hl::Tensor x =
      hl::Tensor::uniform({batches * workload.batch, workload.widths.front()}, 0, 1, seed, hl::Device::cpu());
  return {x.to(device), targets_at(workload, x).to(device)};
}

hl::Objective equation_objective(const Workload& workload, const hl::Sequential& net) {
  const std::string& equation = workload.equation;
  std::vector<int> space(static_cast<std::size_t>(workload.widths.front() - 1));
  std::iota(space.begin(), space.end(), 1);
  if (space.empty() && equation != "poisson" && equation != "eikonal")
    throw hl::ValueError(equation + " needs at least two inputs: time, and space");
  return {
      {workload.widths.front(), 1}, [&](const hl::Var& x, const hl::Var& f) {
        const hl::Var u = net(x);
        if (equation == "poisson") return square(laplacian(u, x) - f);
        if (equation == "eikonal")
          return square(u - f) +
                 0.1 * square(sqrt(sum(square(gradient(u, x)), 1, /*keep=*/true) + 1e-12) - 1);
        if (equation == "heat") return square(derivative(u, x, {0}) - laplacian(u, x, space) - f);
        if (equation == "wave") return square(derivative(u, x, {0, 0}) - laplacian(u, x, space) - f);
        return square(derivative(u, x, {0}) + u * derivative(u, x, {1}) - 0.01 * laplacian(u, x, space) - f);
      }};
}

double psnr_after(std::int64_t steps, hl::Trainer trainer, const Workload& workload,
                  const hl::Dataset& data) {
  const std::int64_t batch = workload.batch;
  const std::int64_t batches = data.rows() / batch;
  if (steps >= batches) trainer.fit(data, {.epochs = steps / batches});
  for (std::int64_t row = 0; row < steps % batches * batch; row += batch)
    trainer.step(data.inputs.slice(0, row, row + batch), data.targets.slice(0, row, row + batch));
  const hl::Dataset fresh = make_points(workload, 1, 2, trainer.device());
  return -10 * std::log10(hl::mean(square(trainer.predict(fresh.inputs) - fresh.targets)).item());
}

}  // namespace bench
