// What a Trainer minimizes, as a function of any models and any data. docs/objectives.md has examples.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "hotloop/module.hpp"

namespace hl {

/// A handle to the models that the function calls. They keep their own parameters, which the objective names
/// by the order of first call, as in "1.0.weight", or as Module::layer says. A parameter that gets no
/// gradient is left alone. C++ leaves the order of the calls within one expression open.
class Objective {
 public:
  /// Traces `loss` at once. It takes one [rows, width] Var for each of `widths`, singly or in a vector, and
  /// these are fed from the parts of a Dataset in turn. The mean of what it returns is minimized: that is a
  /// scalar, or has the rows as its first axis.
  template <class Function>
  Objective(const std::vector<std::int64_t>& widths, Function loss)
      : model_(trace(widths, taking_vector(std::move(loss), widths.size(), std::index_sequence<0>()))) {}

  /// Of all its models. See Sequential::parameters.
  [[nodiscard]] std::vector<Parameter> parameters() const { return model_.parameters(); }
  /// That of the model that takes its first input. See Sequential::input_scale.
  [[nodiscard]] float input_scale() const noexcept { return model_.input_scale(); }

 private:
  friend class Trainer;
  using OfVector = std::function<Var(const std::vector<Var>&)>;
  static constexpr std::size_t kMostSingles = 8;

  static Sequential trace(const std::vector<std::int64_t>& widths, const OfVector& loss);
  static void require_widths(std::size_t needed, std::size_t given);

  /// Tries that many arguments, and then more.
  template <class Function, std::size_t... kIndex>
  static OfVector taking_vector(Function loss, std::size_t widths,
                                std::index_sequence<kIndex...> /*places*/) {
    constexpr std::size_t kCount = sizeof...(kIndex);
    if constexpr (requires(const std::vector<Var>& inputs) { loss(inputs[kIndex]...); }) {
      require_widths(kCount, widths);
      return [loss](const std::vector<Var>& inputs) mutable { return loss(inputs[kIndex]...); };
    } else if constexpr (kCount < kMostSingles) {
      return taking_vector(std::move(loss), widths, std::make_index_sequence<kCount + 1>());
    } else {
      return loss;
    }
  }

  Sequential model_;
};

}  // namespace hl
