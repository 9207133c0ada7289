// Muon, written as a user would write it: with tensors alone.
#include <algorithm>
#include <cmath>

#include "hotloop/operations.hpp"
#include "hotloop/optimizer.hpp"
#include "tensor/checks.hpp"

namespace hl {
namespace {

/// Each iteration applies a s + b s^3 + c s^5 to every singular value s. These coefficients, from Keller
/// Jordan's description of Muon, trade the last accuracy for a steep start: the values end near 1, not at it.
Tensor orthogonalized(const Tensor& matrix, int iterations) {
  constexpr double kA = 3.4445;
  constexpr double kB = -4.7750;
  constexpr double kC = 2.0315;
  constexpr double kShortest = 1e-7;
  const bool is_tall = matrix.size(0) > matrix.size(1);  // The smaller Gram matrix will do.
  Tensor x = (is_tall ? matrix.transpose() : matrix) / sqrt(sum(matrix * matrix) + kShortest * kShortest);
  for (int i = 0; i < iterations; ++i) {
    const Tensor gram = matmul(x, x.transpose());
    x = kA * x + matmul(kB * gram + kC * matmul(gram, gram), x);
  }
  return is_tall ? x.transpose() : x;
}

}  // namespace

Muon::Muon(MuonOptions options)
    : TensorOptimizer(AdamW{.lr = options.lr, .weight_decay = options.weight_decay}, options.except),
      options_(std::move(options)) {
  checked_setting("Muon", {"lr", math::Setting::NotNegative}, options_.lr);
  checked_setting("Muon", {"weight_decay", math::Setting::NotNegative}, options_.weight_decay);
  checked_setting("Muon", {"momentum", math::Setting::Fraction}, options_.momentum);
  require_setting(options_.iterations >= 1 && options_.iterations < 100, "Muon", "iterations", "from 1 to 99",
                  options_.iterations);
}

void Muon::update(const ParameterUpdate& parameter) const {
  const double kept = options_.momentum;
  const Tensor& momentum = parameter.state[0];
  const Tensor fresh = (1.0 - kept) * parameter.gradient;
  momentum.copy_from(kept * momentum + fresh);
  const Tensor direction =
      orthogonalized(options_.nesterov ? kept * momentum + fresh : momentum, options_.iterations);

  const auto rows = static_cast<double>(direction.size(0));
  const auto columns = static_cast<double>(direction.size(1));
  const double factor = options_.match_adamw ? 0.2 * std::sqrt(std::max(rows, columns))
                                             : std::sqrt(std::max(1.0, rows / columns));
  const Tensor& weight = parameter.weight;
  weight.copy_from(weight - parameter.lr * (parameter.weight_decay * weight + factor * direction));
}

}  // namespace hl
