// Modules for tests.
#pragma once

#include <functional>
#include <utility>

#include "hotloop/module.hpp"

namespace hl::test {

/// Any function, on rows of that width; or of any shape, for a width of 0.
class Lambda final : public Module {
 public:
  Lambda(std::int64_t width, std::function<Var(Var)> function)
      : width_(width), function_(std::move(function)) {}

  Var forward(Var x) override { return function_(x); }
  [[nodiscard]] std::optional<std::int64_t> input_width() const override {
    return width_ > 0 ? std::optional(width_) : std::nullopt;
  }

 private:
  std::int64_t width_;
  std::function<Var(Var)> function_;
};

struct LowRank : Module {
  Var forward(Var x) override {
    const Var narrow = matmul(x, parameter("a", {x.width(), 2}));
    return matmul(narrow, parameter("b", {2, 6}));
  }
};

}  // namespace hl::test
