// A symbolic value, which stands for a tensor while a Module or an Objective is traced.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "hotloop/tensor.hpp"

namespace hl {

namespace detail {
class Trace;
}

/// In a Var's shape: the rows of the batch, however many they are.
inline constexpr std::int64_t kRows = -2;

/// It has a shape and no elements. Operations on it add to a graph, and throw at once if the shapes do not
/// fit. Its elements will be floats, whose precision the trainer chooses. It serves until its trace ends.
class Var {
 public:
  /// No value: operations on it throw.
  Var() = default;

  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] int rank() const noexcept { return static_cast<int>(shape_.size()); }
  /// Throws ShapeError for the rows, whose number is not known yet.
  [[nodiscard]] std::int64_t size(int axis) const;
  [[nodiscard]] std::int64_t width() const { return size(-1); }

  // As those of Tensor. The rows stay an axis of their own, which -1 may stand for, and cannot be sliced.
  [[nodiscard]] Var reshape(const Shape& shape) const;
  [[nodiscard]] Var slice(int axis, std::int64_t begin, std::int64_t end) const;
  [[nodiscard]] Var transpose(int first = -2, int second = -1) const;

  // These throw ValueError, since a graph cannot branch on its values. Use `where`.
  explicit operator bool() const;
  [[nodiscard]] double item() const;

 private:
  friend class detail::Trace;
  std::shared_ptr<detail::Trace> trace_;
  std::int64_t number_ = 0;
  Shape shape_;
};

namespace detail {

using Operand = std::variant<Var, Tensor, double>;

/// One of the operations of operations.hpp, by its name in a model file. It is traced if an operand is a Var,
/// and otherwise runs at once.
[[nodiscard]] Operand call(std::string_view operation, const std::vector<Operand>& operands,
                           const std::vector<double>& arguments = {});

}  // namespace detail
}  // namespace hl
