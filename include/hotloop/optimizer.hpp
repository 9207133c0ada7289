// Optimizers of your own, and Muon. recipe.hpp has the usual ones, and docs/extending.md has examples.
#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "hotloop/recipe.hpp"
#include "hotloop/tensor.hpp"

namespace hl {

class AnyOptimizer;
class TensorOptimizer;

namespace detail {

struct OptimizerParts {
  std::string name;
  std::map<std::string, double> settings;  ///< With "lr" and "weight_decay".
  std::shared_ptr<const Function> function{};
  std::shared_ptr<const TensorOptimizer> on_tensors{};
  std::vector<std::string> except{};

  static OptimizerParts of(Optimizer optimizer);
  static OptimizerParts of(std::shared_ptr<const TensorOptimizer> optimizer);
  static const OptimizerParts& in(const AnyOptimizer& optimizer);
};

}  // namespace detail

/// Holds an optimizer of any kind.
class AnyOptimizer {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a Trainer takes each of these as it is.
  AnyOptimizer() : AnyOptimizer(SGD{}) {}
  template <std::convertible_to<Optimizer> Usual>
  AnyOptimizer(const Usual& optimizer) : parts_(detail::OptimizerParts::of(Optimizer(optimizer))) {}
  template <std::derived_from<TensorOptimizer> Own>
  AnyOptimizer(Own optimizer)
      : parts_(detail::OptimizerParts::of(std::make_shared<const Own>(std::move(optimizer)))) {}
  // NOLINTEND(google-explicit-constructor)

 protected:
  explicit AnyOptimizer(detail::OptimizerParts parts) : parts_(std::move(parts)) {}

 private:
  friend struct detail::OptimizerParts;
  detail::OptimizerParts parts_;
};

/// A rule that treats each weight on its own. It runs inside the fused kernels too.
class CustomOptimizer final : public AnyOptimizer {
 public:
  /// A HOTLOOP_FUNCTION with `static constexpr int kSlots`, from 0 to 8, and
  /// `void update(hl::UpdateStep step, float gradient, float& weight, float* state) const`. `state` has
  /// kSlots numbers for this weight, which start at zero.
  template <detail::Rule F>
  CustomOptimizer(const F& rule, double lr, double weight_decay = 0.0)
      : AnyOptimizer(
            detail::OptimizerParts{F::kName,
                                   {{"lr", lr}, {"weight_decay", weight_decay}},
                                   std::make_shared<const detail::Function>(detail::Function::of(rule))}) {}
};

/// One parameter's update. All are fp32 tensors on the training device.
struct ParameterUpdate {
  std::string name;
  Tensor weight;              ///< Overwrite it, as with `copy_from`.
  Tensor gradient;            ///< Already clipped, if the trainer clips.
  std::vector<Tensor> state;  ///< Overwrite these too. They start at zero.
  // Scalars, which change from step to step. See UpdateStep.
  Tensor lr;
  Tensor weight_decay;
  Tensor number;
};

/// A rule that looks at a whole parameter at once.
class TensorOptimizer {
 public:
  /// `rest` updates the parameters that this one does not take, and those named in `except` as in
  /// TrainerOptions::frozen. Its rate and decay serve both. It cannot be a TensorOptimizer itself.
  explicit TensorOptimizer(AnyOptimizer rest = {}, std::vector<std::string> except = {})
      : rest_(std::move(rest)), except_(std::move(except)) {}
  virtual ~TensorOptimizer() = default;

  /// A checkpoint fits only an optimizer of the same name.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual bool takes(const std::string& /*name*/, const Shape& /*shape*/) const { return true; }
  /// The shapes of the tensors that it keeps for a parameter.
  [[nodiscard]] virtual std::vector<Shape> state(const Shape& /*shape*/) const { return {}; }
  /// Queues its work on the current stream and keeps nothing, as a Layer does: a CUDA graph replays that work
  /// without calling it again.
  virtual void update(const ParameterUpdate& parameter) const = 0;
  /// Say no if `update` reads values on the host. The trainer then uses the eager executor.
  [[nodiscard]] virtual bool can_be_replayed() const { return true; }

 private:
  friend struct detail::OptimizerParts;
  AnyOptimizer rest_;
  std::vector<std::string> except_;
};

struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;  ///< Decoupled, as in AdamW.
  double momentum = 0.95;
  bool nesterov = true;
  int iterations = 5;
  /// Scales a matrix's rate by 0.2 sqrt(max(rows, columns)), so that rates that suit AdamW suit it too.
  /// Otherwise the factor is sqrt(max(1, rows / columns)).
  bool match_adamw = true;
  /// Matrices that are left to AdamW, named as in TrainerOptions::frozen.
  std::vector<std::string> except{};
};

/// Momentum whose singular values are brought close to 1 by Newton-Schulz iterations, for every matrix. AdamW
/// takes the other parameters. It follows PyTorch's definition, but iterates in fp32.
class Muon final : public TensorOptimizer {
 public:
  explicit Muon(MuonOptions options = {});

  [[nodiscard]] std::string name() const override { return "Muon"; }
  [[nodiscard]] bool takes(const std::string& /*name*/, const Shape& shape) const override {
    return shape.size() == 2;
  }
  [[nodiscard]] std::vector<Shape> state(const Shape& shape) const override { return {shape}; }
  void update(const ParameterUpdate& parameter) const override;

 private:
  MuonOptions options_;
};

}  // namespace hl
