// Layers for images, by PyTorch's definitions. A model's rows are flat, so it begins with Unflatten.
#pragma once

#include "hotloop/module.hpp"

namespace hl {

/// Gives each row a shape, such as {channels, height, width}.
class Unflatten final : public Module {
 public:
  explicit Unflatten(Shape shape);

  Var forward(Var x) override;
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override;

 private:
  Shape shape_;
};

struct Flatten final : Module {
  Var forward(Var x) override { return x.reshape({kRows, -1}); }
  [[nodiscard]] std::string name() const override { return "Flatten"; }
};

struct Conv2dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;  ///< Zeros on each side.
  bool bias = true;
};

/// With "weight" [filters, channels, size, size] and "bias" [filters], which start uniform in +-1 /
/// sqrt(channels * size * size).
class Conv2d final : public Module {
 public:
  Conv2d(std::int64_t channels, std::int64_t filters, std::int64_t size, Conv2dOptions options = {});

  Var forward(Var x) override;
  [[nodiscard]] std::string name() const override;

 private:
  std::int64_t channels_, filters_, size_;
  Conv2dOptions options_;
};

struct PoolOptions {
  std::int64_t stride = 0;   ///< 0 stands for the size.
  std::int64_t padding = 0;  ///< At most half the size.
};

namespace detail {

class Pool2d : public Module {
 public:
  Var forward(Var x) final;
  [[nodiscard]] std::string name() const final;

 protected:
  Pool2d(bool takes_maximum, std::int64_t size, PoolOptions options)
      : takes_maximum_(takes_maximum), size_(size), options_(options) {}

 private:
  bool takes_maximum_;
  std::int64_t size_;
  PoolOptions options_;
};

}  // namespace detail

struct MaxPool2d final : detail::Pool2d {
  explicit MaxPool2d(std::int64_t size, PoolOptions options = {})
      : Pool2d(/*takes_maximum=*/true, size, options) {}
};

/// The padding counts as zeros.
struct AvgPool2d final : detail::Pool2d {
  explicit AvgPool2d(std::int64_t size, PoolOptions options = {})
      : Pool2d(/*takes_maximum=*/false, size, options) {}
};

}  // namespace hl
