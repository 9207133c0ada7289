// A layer that is its forward pass alone. docs/extending.md shows how to write one.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "hotloop/operations.hpp"
#include "hotloop/sequential.hpp"

namespace hl {

namespace detail {
/// A layer that traces `forward`: at once if it has a width, and otherwise when it is put into a model.
[[nodiscard]] AnyLayer traced_layer(std::string name, std::optional<std::int64_t> input_width,
                                    std::function<Var(Var)> forward);
}  // namespace detail

/// `forward` is called once for each place that the module has in a model, on a copy, and its operations are
/// recorded. The backward pass, the memory, files and exports follow from that record.
class Module {
 public:
  virtual ~Module() = default;

  /// Takes and gives values whose first axis is the rows. `x` has the shape that the layer before has left.
  virtual Var forward(Var x) = 0;
  /// That of its class, unless overridden.
  [[nodiscard]] virtual std::string name() const;
  /// A model's first layer must state this. It then takes [rows, width], wherever it stands.
  [[nodiscard]] virtual std::optional<std::int64_t> input_width() const { return std::nullopt; }

  // These two serve any trace, an Objective's too. A name that is used again gives the same weights.

  /// Without an initializer, a vector starts at 0, and any other shape uniform in +-1 / sqrt(n), where n
  /// terms meet in the product that it is part of. The role is Trained or Fixed.
  static Var parameter(const std::string& name, const Shape& shape, const Initializer& initialize = {},
                       Role role = Role::Trained);
  /// Applies a layer, a module or a model, whose parameters get that name before their own. It takes the last
  /// axis of `x`, or each whole row if that is the width that it needs.
  static Var layer(const std::string& name, const AnyLayer& inner, const Var& x);

 private:
  friend class AnyLayer;
  template <class M>
  static AnyLayer layer_of(const M& module) {
    const Module& base = module;
    return detail::traced_layer(base.name(), base.input_width(), [module](Var x) {
      M copy = module;
      return static_cast<Module&>(copy).forward(std::move(x));
    });
  }
};

/// The model's outputs as in evaluation. This call gives its parameters no gradient, but `x` gets one.
[[nodiscard]] Var frozen(const Sequential& model, const Var& x);

}  // namespace hl
