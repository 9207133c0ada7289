// A model: a chain of layers and their parameters.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "hotloop/layer.hpp"

namespace hl {

/// Holds a layer of any class.
class AnyLayer {
 public:
  template <std::derived_from<Layer> L>
  AnyLayer(L layer)  // NOLINT(google-explicit-constructor): lets a model be written as a list of layers.
      : layer_(std::make_shared<const L>(std::move(layer))) {}

  const Layer& operator*() const noexcept { return *layer_; }
  const Layer* operator->() const noexcept { return layer_.get(); }

 private:
  std::shared_ptr<const Layer> layer_;
};

struct Parameter {
  std::string name;  ///< As in PyTorch: the layer's position, then its own name, as in "2.weight".
  Tensor value;      ///< An fp32 view. Writing to it changes the model.
};

/// A handle, like Tensor: copies share the parameters.
///
/// The parameters come into being at first use. A Trainer draws them from its seed, on its device; any other
/// first use draws them from seed 0 on Device::automatic().
class Sequential {
 public:
  /// Throws ShapeError, naming the layers, if their widths do not meet.
  Sequential(std::initializer_list<AnyLayer> layers);
  explicit Sequential(std::vector<AnyLayer> layers);

  [[nodiscard]] const std::vector<AnyLayer>& layers() const noexcept;
  [[nodiscard]] std::int64_t input_width() const noexcept;
  [[nodiscard]] std::int64_t output_width() const noexcept;

  /// Draws all parameters anew. A seed gives the same values on every device.
  void initialize(std::uint64_t seed, Device device = Device::automatic()) const;
  /// Views stay attached to the model until it moves to another device.
  [[nodiscard]] std::vector<Parameter> parameters() const;

  struct Storage;  // The flat parameter buffer, private to the library.
  [[nodiscard]] Storage& storage() const noexcept { return *storage_; }

 private:
  std::shared_ptr<Storage> storage_;
};

}  // namespace hl
