// The public arithmetic: check the operands, allocate the result, run one operation.
#include "hotloop/tensor_math.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "hotloop/error.hpp"
#include "hotloop/operations.hpp"
#include "kernels/formula/run.hpp"
#include "kernels/ops.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using Int32Limits = std::numeric_limits<std::int32_t>;

Tensor empty_like(const Tensor& tensor) {
  return Tensor::empty(tensor.shape(), tensor.dtype(), tensor.device());
}

void require_supported(AnyArithmetic operation, const Tensor& tensor) {
  require_defined(name_of(operation), tensor);
  if (std::holds_alternative<math::Divide>(operation)) require_float(name_of(operation), tensor);
}

Tensor combine(AnyArithmetic operation, const Tensor& a, const Tensor& b) {
  require_alike(name_of(operation), a, b);
  require_supported(operation, a);
  Tensor result =
      Tensor::empty(broadcast_shape(name_of(operation), a.shape(), b.shape()), a.dtype(), a.device());
  ops::arithmetic(operation, a, b, result);
  return result;
}

void require_supported(AnyArithmetic operation, const Tensor& tensor, double scalar) {
  require_supported(operation, tensor);
  if (!is_float(tensor.dtype())) {
    const bool bytes = tensor.dtype() == DType::U8;
    if (scalar != std::trunc(scalar) || scalar < (bytes ? 0 : Int32Limits::min()) ||
        scalar > (bytes ? 255 : Int32Limits::max())) {
      throw TypeError(
          text(name_of(operation), ": ", to_string(tensor.dtype()), " cannot hold the scalar ", scalar));
    }
  }
}

Tensor combine(AnyArithmetic operation, const Tensor& a, double b) {
  require_supported(operation, a, b);
  Tensor result = empty_like(a);
  ops::arithmetic(operation, a, b, result);
  return result;
}

Tensor combine(AnyArithmetic operation, double a, const Tensor& b) {
  require_supported(operation, b, a);
  Tensor result = empty_like(b);
  ops::arithmetic(operation, a, b, result);
  return result;
}

Tensor activate(std::string_view name, const AnyActivation& activation, const Tensor& x) {
  require_float(name, x);
  Tensor result = empty_like(x);
  ops::activate(activation, x, result);
  return result;
}

DType result_type(Reduction reduction, DType input) {
  if (reduction == Reduction::Max) return input;
  if (reduction == Reduction::ArgMax || (reduction == Reduction::Sum && !is_float(input))) return DType::I32;
  return DType::F32;
}

/// Without an axis, over all elements.
Tensor reduce(std::string_view name, Reduction reduction, const Tensor& input, std::optional<int> axis = {}) {
  require_defined(name, input);
  const Shape& whole = input.shape();
  const Tensor x = axis ? input : input.reshape({input.numel()});
  const std::size_t at = checked_axis(name, x, axis.value_or(0));
  Shape shape = x.shape();
  const std::int64_t length = shape[at];
  if (length == 0 && (reduction == Reduction::Max || reduction == Reduction::ArgMax)) {
    throw ShapeError(text(name, ": nothing to choose from in ", to_string(whole)));
  }
  if (reduction == Reduction::ArgMax && length - 1 > Int32Limits::max()) {
    throw ShapeError(text(name, ": an int32 cannot index the ", length, " candidates in ", to_string(whole)));
  }
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(at));
  Tensor result = Tensor::empty(shape, result_type(reduction, x.dtype()), x.device());
  ops::reduce(reduction, x.contiguous(), at, result);
  return result;
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) { return combine(math::Add{}, a, b); }
Tensor operator-(const Tensor& a, const Tensor& b) { return combine(math::Subtract{}, a, b); }
Tensor operator*(const Tensor& a, const Tensor& b) { return combine(math::Multiply{}, a, b); }
Tensor operator/(const Tensor& a, const Tensor& b) { return combine(math::Divide{}, a, b); }
Tensor operator+(const Tensor& a, double b) { return combine(math::Add{}, a, b); }
Tensor operator-(const Tensor& a, double b) { return combine(math::Subtract{}, a, b); }
Tensor operator*(const Tensor& a, double b) { return combine(math::Multiply{}, a, b); }
Tensor operator/(const Tensor& a, double b) { return combine(math::Divide{}, a, b); }
Tensor operator+(double a, const Tensor& b) { return combine(math::Add{}, a, b); }
Tensor operator-(double a, const Tensor& b) { return combine(math::Subtract{}, a, b); }
Tensor operator*(double a, const Tensor& b) { return combine(math::Multiply{}, a, b); }
Tensor operator/(double a, const Tensor& b) { return combine(math::Divide{}, a, b); }
Tensor operator-(const Tensor& a) { return -0.0 - a; }

void detail::update_in_place(const Tensor& x, char update, const std::variant<Tensor, double>& operand) {
  const AnyArithmetic operation = update == '+'   ? AnyArithmetic(math::Add{})
                                  : update == '-' ? AnyArithmetic(math::Subtract{})
                                  : update == '*' ? AnyArithmetic(math::Multiply{})
                                                  : AnyArithmetic(math::Divide{});
  const auto* other = std::get_if<Tensor>(&operand);
  if (other == nullptr) {
    require_supported(operation, x, std::get<double>(operand));
    return ops::arithmetic(operation, x, operand, x);
  }
  const std::string name = name_of(operation);
  require_alike(name, x, *other);
  require_supported(operation, x);
  if (broadcast_shape(name, x.shape(), other->shape()) != x.shape())
    throw ShapeError(
        text(name, ": ", to_string(other->shape()), " does not broadcast to ", to_string(x.shape())));
  ops::arithmetic(operation, x, may_overlap(x, *other) ? other->clone() : *other, x);
}

Tensor relu(const Tensor& x) { return activate("relu", math::ReLU{}, x); }
Tensor sigmoid(const Tensor& x) { return activate("sigmoid", math::Sigmoid{}, x); }
Tensor tanh(const Tensor& x) { return activate("tanh", math::Tanh{}, x); }

Tensor sqrt(const Tensor& x) {
  require_float("sqrt", x);
  Tensor result = empty_like(x);
  formula::run(math::Step::SquareRoot, std::array<const Tensor*, 2>{&x, &result});
  return result;
}

Tensor softmax(const Tensor& x) {
  require_float("softmax", x);
  static_cast<void>(checked_axis("softmax", x, -1));
  Tensor result = empty_like(x);
  ops::softmax(x.contiguous(), result);
  return result;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  require_alike("matmul", a, b);
  require_float("matmul", a);
  if (a.rank() != 2 || b.rank() != 2 || a.size(1) != b.size(0)) {
    throw ShapeError(text("matmul: needs [m, k] and [k, n], but got ", to_string(a.shape()), " and ",
                          to_string(b.shape())));
  }
  Tensor result = Tensor::empty({a.size(0), b.size(1)}, a.dtype(), a.device());
  ops::matmul(a, b, result);
  return result;
}

Tensor sum(const Tensor& x) { return reduce("sum", Reduction::Sum, x); }
Tensor sum(const Tensor& x, int axis) { return reduce("sum", Reduction::Sum, x, axis); }
Tensor mean(const Tensor& x) { return reduce("mean", Reduction::Mean, x); }
Tensor mean(const Tensor& x, int axis) { return reduce("mean", Reduction::Mean, x, axis); }
Tensor max(const Tensor& x) { return reduce("max", Reduction::Max, x); }
Tensor max(const Tensor& x, int axis) { return reduce("max", Reduction::Max, x, axis); }
Tensor argmax(const Tensor& x) { return reduce("argmax", Reduction::ArgMax, x); }
Tensor argmax(const Tensor& x, int axis) { return reduce("argmax", Reduction::ArgMax, x, axis); }

}  // namespace hl
