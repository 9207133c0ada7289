// A model: a chain of layers and their parameters.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "hotloop/layer.hpp"

namespace hl {

namespace detail {
struct ModelStorage;
}

struct Parameter {
  std::string name;  ///< As in PyTorch: the layer's position, then its own name, as in "2.weight".
  Tensor value;      ///< An fp32 view. Writing to it changes the model.
  Role role = Role::Trained;
};

/// A handle, like Tensor: copies share the parameters.
///
/// The parameters come into being at first use. A Trainer draws them from its seed, on its device; any other
/// first use draws them from seed 0 on Device::automatic().
///
/// Models nest, as in Sequential{encoder, decoder}. The whole shares the parameters of its parts, and draws
/// only those that they do not have yet. A file holds up to 8 levels. A model inside a Layer of your own
/// shares nothing: it only lends its layers.
class Sequential {
 public:
  /// Throws ShapeError, naming the layers, if their widths do not meet.
  Sequential(std::initializer_list<AnyLayer> layers);
  explicit Sequential(std::vector<AnyLayer> layers);

  [[nodiscard]] const std::vector<AnyLayer>& layers() const noexcept;
  [[nodiscard]] std::int64_t input_width() const noexcept;
  [[nodiscard]] std::int64_t output_width() const noexcept;
  /// The Dataset::input_scale of its latest training, which clones and files keep. If it has a fraction, a
  /// Trainer applies it to integer inputs that have no scale of their own. Floats count as scaled already.
  [[nodiscard]] float input_scale() const noexcept;

  /// The outputs in evaluation mode, computed in fp32 where the parameters are. Trainer::predict is faster on
  /// many rows, and treats inputs and their scale in the same way.
  [[nodiscard]] Tensor operator()(const Tensor& inputs, float input_scale = 1.0F) const;
  /// Makes the model a part of the Module or the Objective that is being traced. See Module::layer.
  template <std::same_as<Var> Symbolic>
  [[nodiscard]] Symbolic operator()(const Symbolic& x) const {
    return detail::apply_layer(*this, x);
  }

  /// False before first use.
  [[nodiscard]] bool has_parameters() const noexcept;
  /// Draws all parameters anew. A seed gives the same values on every device.
  void initialize(std::uint64_t seed, Device device = Device::automatic()) const;
  /// Views stay attached to the model until it moves to another device, or into a model that nests it.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  /// The same layers, with a copy of the parameters, which a Trainer's seed therefore does not draw. For new
  /// ones, call `initialize` on the copy.
  [[nodiscard]] Sequential clone() const;

 private:
  friend class AnyLayer;
  friend struct detail::ModelStorage;
  std::shared_ptr<detail::ModelStorage> storage_;
};

/// Prints a table of the layers, their widths and their numbers of parameters.
std::ostream& operator<<(std::ostream& out, const Sequential& model);

}  // namespace hl
