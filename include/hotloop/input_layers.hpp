// Layers that turn raw columns into features. As a model's first, they read fp32 whatever the precision.
#pragma once

#include "hotloop/layer.hpp"

namespace hl {

struct CategoricalColumn {
  std::int64_t column;      ///< Of the input. It holds whole numbers from 0 to categories - 1.
  std::int64_t categories;  ///< At most 2^24, up to which fp32 is exact.
  std::int64_t width;       ///< Of the learned vectors.
};

/// Replaces each categorical column by a learned vector, and passes the other columns on, all in their order.
/// The tables are "0.weight", "1.weight" and so on, [categories, width], and start standard normal. It must
/// be a model's first layer.
class Embedding final : public detail::BuiltIn {
 public:
  Embedding(std::int64_t inputs, std::vector<CategoricalColumn> columns);

  [[nodiscard]] const std::vector<CategoricalColumn>& columns() const noexcept { return columns_; }

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return inputs_; }
  [[nodiscard]] std::int64_t output_width(std::int64_t input_width) const override;
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  [[nodiscard]] bool wants_exact_input() const override { return true; }
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;

 private:
  std::int64_t inputs_;
  std::vector<CategoricalColumn> columns_;
};

/// sin(2 pi B x) and then cos(2 pi B x): 2 * `frequencies` outputs. B is "frequencies" [frequencies, inputs],
/// drawn normal with deviation `scale` and never trained.
class FourierFeatures final : public detail::BuiltIn {
 public:
  FourierFeatures(std::int64_t inputs, std::int64_t frequencies, double scale = 1.0);

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return inputs_; }
  [[nodiscard]] std::int64_t output_width(std::int64_t /*input_width*/) const override { return 2 * count_; }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  [[nodiscard]] bool wants_exact_input() const override { return true; }
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;

 private:
  std::int64_t inputs_;
  std::int64_t count_;
  double scale_;
};

enum class Interpolation : std::uint8_t {
  Linear,
  Smoothstep,  ///< Its first derivatives are continuous.
};

/// The names and defaults are tiny-cuda-nn's.
struct HashGridOptions {
  std::int64_t n_levels = 16;             ///< At most 32.
  std::int64_t n_features_per_level = 2;  ///< 1, 2, 4 or 8.
  std::int64_t log2_hashmap_size = 19;    ///< A level has at most 2 to this power entries.
  std::int64_t base_resolution = 16;
  double per_level_scale = 2.0;
  Interpolation interpolation = Interpolation::Linear;
};

/// A multiresolution hash encoding of points in the unit cube of 1 to 4 dimensions, with n_levels *
/// n_features_per_level outputs. Coordinates are clamped to [0, 1]; one that is NaN or infinite gives NaN.
/// The table is "weight" [entries, n_features_per_level], level after level, and starts uniform in +-1e-4.
/// An elementwise optimizer leaves a number of it alone while its gradient is zero.
class HashGrid final : public detail::BuiltIn {
 public:
  explicit HashGrid(std::int64_t dimensions, HashGridOptions options = {});

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return dimensions_; }
  [[nodiscard]] std::int64_t output_width(std::int64_t input_width) const override;
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  [[nodiscard]] bool wants_exact_input() const override { return true; }
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const override;

 private:
  std::int64_t dimensions_;
  HashGridOptions options_;
};

}  // namespace hl
