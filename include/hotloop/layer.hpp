// What a layer is: a description with an explicit forward and backward. The model owns its memory.
// docs/extending.md shows how to write one.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hotloop/initializers.hpp"
#include "hotloop/var.hpp"

namespace hl {

class Module;
class Sequential;
namespace detail::graph {
struct Graph;
}

/// What a step does to a parameter.
enum class Role : std::uint8_t {
  Trained,  ///< The optimizer follows its gradient.
  Tracked,  ///< `backward` writes its next value in place of a gradient, as for a running mean.
  Fixed,    ///< Nothing. `backward` leaves its gradient alone.
};

/// A parameter that a layer asks the model to hold.
struct ParameterSpec {
  std::string name;
  Shape shape;
  Initializer initialize;
  Role role = Role::Trained;
};

/// Working memory that a layer asks for: [rows, width], or [1, width].
struct ScratchSpec {
  std::int64_t width = 1;
  std::optional<DType> dtype = DType::F32;  ///< None for the type of the layer's output.
  bool per_row = true;
};

/// A layer's random numbers. They follow from the trainer's seed, the layer's place and the step.
struct Noise {
  std::uint64_t seed = 0;
  const std::int64_t* step = nullptr;  ///< In the memory of the layer's device. Null counts as 0.

  /// Fills a packed fp32 matrix with numbers in [0, 1). Only `forward` may call this.
  void uniform(const Tensor& values) const;
};

/// What one call of a layer works with. Lists are in the order in which the layer asked.
struct LayerContext {
  /// In the type of the layer's output: bf16 copies under Precision::BF16.
  std::vector<Tensor> parameters{};
  /// fp32. `backward` overwrites them. Empty where they are not wanted.
  std::vector<Tensor> gradients{};
  Precision precision = Precision::FP32;
  /// The parameters in fp32, whatever the precision.
  std::vector<Tensor> exact_parameters{};
  /// `backward` finds here what `forward` left.
  std::vector<Tensor> scratch{};
  /// False while evaluating or predicting.
  bool training = false;
  Noise noise{};
};

/// Enough to make a layer again. See register_layer.
struct LayerDescription {
  std::string kind;
  std::vector<double> arguments{};
  std::vector<LayerDescription> layers{};
  // A traced layer and its statements have these too. See docs/files.md.
  std::string name{};
  std::vector<std::int64_t> inputs{};

  bool operator==(const LayerDescription&) const = default;
};

/// Tensors are packed [rows, width] matrices that the caller allocated. A layer queues its work on the
/// current stream and keeps no state, because a CUDA graph replays that work without calling it again.
class Layer {
 public:
  virtual ~Layer() = default;

  /// As in "Linear(784, 256)".
  [[nodiscard]] virtual std::string name() const = 0;
  /// The width that the layer needs, or none if any will do.
  [[nodiscard]] virtual std::optional<std::int64_t> input_width() const { return std::nullopt; }
  [[nodiscard]] virtual std::int64_t output_width(std::int64_t input_width) const { return input_width; }
  [[nodiscard]] virtual std::vector<ParameterSpec> parameters() const { return {}; }
  [[nodiscard]] virtual std::vector<ScratchSpec> scratch(std::int64_t /*input_width*/) const { return {}; }
  [[nodiscard]] virtual LayerDescription description() const { return {name()}; }

  /// As a model's first layer, it gets its input in fp32 whatever the precision.
  [[nodiscard]] virtual bool wants_exact_input() const { return false; }
  /// The smallest batch that it can train on.
  [[nodiscard]] virtual std::int64_t fewest_rows() const { return 1; }

  virtual void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const = 0;
  /// Writes the parameters' gradients and `input_gradient`, which is undefined where it is not wanted.
  virtual void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                        const Tensor& output_gradient, const Tensor& input_gradient) const = 0;
};

namespace detail {

/// A layer that says which nodes it stands for, from which its passes follow. Not for use outside the
/// library.
class BuiltIn : public Layer {
 public:
  [[nodiscard]] std::vector<ScratchSpec> scratch(std::int64_t input_width) const override;
  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const final;
  void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                const Tensor& output_gradient, const Tensor& input_gradient) const final;

  /// `inputs` are the graph's values for the layer's input and then its parameters. Returns its output.
  virtual std::size_t lower(graph::Graph& graph, const std::vector<std::size_t>& inputs) const = 0;
};

}  // namespace detail

/// Holds a layer of any class, a Module, or a whole model as one layer of another.
class AnyLayer {
 public:
  template <std::derived_from<Layer> L>
  AnyLayer(L layer)  // NOLINT(google-explicit-constructor): lets a model be written as a list of layers.
      : layer_(std::make_shared<const L>(std::move(layer))) {}
  template <std::same_as<Sequential> Model>
  AnyLayer(const Model& model) : AnyLayer(nested(model)) {}  // NOLINT(google-explicit-constructor)
  template <std::derived_from<Module> M>
  AnyLayer(const M& module) : AnyLayer(M::layer_of(module)) {}  // NOLINT(google-explicit-constructor)

  const Layer& operator*() const noexcept { return *layer_; }
  const Layer* operator->() const noexcept { return layer_.get(); }

 private:
  static AnyLayer nested(const Sequential& model);

  std::shared_ptr<const Layer> layer_;
};

namespace detail {
/// Module::layer, with a name of the trace's choosing.
[[nodiscard]] Var apply_layer(const AnyLayer& layer, const Var& x);
}  // namespace detail

/// Lets a model file hold layers whose description has this kind. A later call replaces an earlier one; the
/// kinds of the built-in layers, but for "HashGrid", are refused.
void register_layer(const std::string& kind, std::function<AnyLayer(const LayerDescription&)> make);
/// Throws ValueError for a kind that is not registered, or for arguments that make no sense.
[[nodiscard]] AnyLayer make_layer(const LayerDescription& description);

}  // namespace hl
