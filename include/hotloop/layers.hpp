// The built-in layers, by PyTorch's definitions.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "hotloop/activations.hpp"
#include "hotloop/input_layers.hpp"
#include "hotloop/norms.hpp"

namespace hl {

struct LinearOptions {
  bool bias = true;
  // If empty, uniform in +-1 / sqrt(inputs).
  Initializer weight_init{};
  Initializer bias_init{};
};

/// output = input * weight^T + bias, with "weight" [outputs, inputs] and "bias" [outputs].
class Linear final : public detail::BuiltIn {
 public:
  Linear(std::int64_t inputs, std::int64_t outputs, LinearOptions options = {});

  [[nodiscard]] std::int64_t inputs() const noexcept { return inputs_; }
  [[nodiscard]] std::int64_t outputs() const noexcept { return outputs_; }
  [[nodiscard]] bool has_bias() const noexcept { return options_.bias; }

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return inputs_; }
  [[nodiscard]] std::int64_t output_width(std::int64_t /*input_width*/) const override { return outputs_; }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;

 private:
  std::int64_t inputs_;
  std::int64_t outputs_;
  LinearOptions options_;
};

/// In training, zeroes each element with probability `rate` and scales up the rest. Otherwise it does
/// nothing.
class Dropout final : public detail::BuiltIn {
 public:
  explicit Dropout(double rate = 0.5);

  [[nodiscard]] double rate() const noexcept { return rate_; }

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;

 private:
  double rate_;
};

namespace detail {

/// A layer that holds a chain of others. Their parameters are named by position, as in "0.weight".
class Container : public BuiltIn {
 public:
  [[nodiscard]] const std::vector<AnyLayer>& layers() const noexcept { return layers_; }

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override;
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  [[nodiscard]] std::int64_t fewest_rows() const override;

  /// As in "Residual".
  [[nodiscard]] const char* title() const noexcept { return title_; }
  /// One of the same class around other layers.
  [[nodiscard]] virtual AnyLayer around(std::vector<AnyLayer> layers) const = 0;

 protected:
  Container(const char* title, std::vector<AnyLayer> layers) : title_(title), layers_(std::move(layers)) {}

 private:
  const char* title_;
  std::vector<AnyLayer> layers_;
};

}  // namespace detail

/// output = input + layers(input).
class Residual final : public detail::Container {
 public:
  /// Throws ShapeError, naming the layers, if their widths do not meet or do not come back to the input's.
  Residual(std::initializer_list<AnyLayer> layers);
  explicit Residual(std::vector<AnyLayer> layers);

  [[nodiscard]] bool wants_exact_input() const override;
  [[nodiscard]] AnyLayer around(std::vector<AnyLayer> layers) const override;
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;
};

}  // namespace hl
