// Layers that normalize, by PyTorch's definitions.
#pragma once

#include <memory>

#include "hotloop/layer.hpp"

namespace hl {
namespace detail {

struct RowMath;

/// A function of each row as a whole, and then perhaps a "weight" and a "bias" for each column.
class RowLayer : public BuiltIn {
 public:
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override;
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;

 protected:
  explicit RowLayer(const RowMath& function);

 private:
  std::shared_ptr<const RowMath> function_;
};

}  // namespace detail

/// To classify, end a model with Linear instead: CrossEntropy takes logits.
struct Softmax final : detail::RowLayer {
  Softmax();
};

struct LogSoftmax final : detail::RowLayer {
  LogSoftmax();
};

struct LayerNorm final : detail::RowLayer {
  explicit LayerNorm(std::int64_t width, double eps = 1e-5);
};

/// It has no bias. The default eps is PyTorch's for fp32.
struct RMSNorm final : detail::RowLayer {
  explicit RMSNorm(std::int64_t width, double eps = 0x1p-23);
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
};

/// Training normalizes each column over the batch, and tracks "running_mean" and "running_var" for
/// evaluation.
class BatchNorm final : public detail::BuiltIn {
 public:
  explicit BatchNorm(std::int64_t width, BatchNormOptions options = {});

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return width_; }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  [[nodiscard]] std::int64_t fewest_rows() const override { return 2; }
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;

 private:
  std::int64_t width_;
  BatchNormOptions options_;
};

}  // namespace hl
