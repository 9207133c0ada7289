// The operations of hotloop/operations.hpp in float64, so that one generic function can be run by both. They
// share no code with the library.
#pragma once

#include <cmath>

#include "array.hpp"

namespace hl::test::exact {

struct Value {
  Value(double number) : array{{}, {number}} {}  // NOLINT(google-explicit-constructor)
  explicit Value(Array own) : array(std::move(own)) {}

  [[nodiscard]] std::int64_t size(int axis) const { return array.shape[at(axis)]; }
  [[nodiscard]] Value reshape(Shape shape) const;
  [[nodiscard]] Value slice(int axis, std::int64_t begin, std::int64_t end) const {
    return Value(sliced(array, at(axis), begin, end));
  }
  [[nodiscard]] Value transpose(int first = -2, int second = -1) const {
    return Value(transposed(array, at(first), at(second)));
  }
  [[nodiscard]] int at(int axis) const { return axis < 0 ? axis + array.rank() : axis; }

  Array array;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define HL_OF_ONE(name, formula)                                                \
  inline Value name(const Value& of) {                                          \
    return Value(mapped(of.array, [](double x) -> double { return formula; })); \
  }
#define HL_OF_TWO(name, formula)                                                                             \
  inline Value name(const Value& first, const Value& second) {                                               \
    return Value(combined(first.array, second.array, [](double a, double b) -> double { return formula; })); \
  }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format off
HL_OF_ONE(operator-, -x)
HL_OF_ONE(exp, std::exp(x))
HL_OF_ONE(expm1, std::expm1(x))
HL_OF_ONE(log, std::log(x))
HL_OF_ONE(log1p, std::log1p(x))
HL_OF_ONE(sqrt, std::sqrt(x))
HL_OF_ONE(sin, std::sin(x))
HL_OF_ONE(cos, std::cos(x))
HL_OF_ONE(tanh, std::tanh(x))
HL_OF_ONE(erf, std::erf(x))
HL_OF_ONE(abs, std::abs(x))
HL_OF_ONE(sign, x == 0 ? 0 : std::copysign(1.0, x))
HL_OF_ONE(square, x * x)
HL_OF_ONE(floor, std::floor(x))
HL_OF_ONE(round, std::nearbyint(x))
HL_OF_ONE(relu, std::max(x, 0.0))
HL_OF_ONE(sigmoid, 1 / (1 + std::exp(-x)))
HL_OF_ONE(gelu, x * std::erfc(-x / std::sqrt(2.0)) / 2)
HL_OF_ONE(silu, x / (1 + std::exp(-x)))
HL_OF_ONE(softplus, std::log(1 + std::exp(x)))
HL_OF_TWO(operator+, a + b)
HL_OF_TWO(operator-, a - b)
HL_OF_TWO(operator*, a * b)
HL_OF_TWO(operator/, a / b)
HL_OF_TWO(operator<, a < b)
HL_OF_TWO(operator>, a > b)
HL_OF_TWO(operator<=, a <= b)
HL_OF_TWO(operator>=, a >= b)
HL_OF_TWO(equal, a == b)
HL_OF_TWO(not_equal, a != b)
HL_OF_TWO(pow, std::pow(a, b))
HL_OF_TWO(minimum, std::min(a, b))
HL_OF_TWO(maximum, std::max(a, b))
HL_OF_TWO(binary_cross_entropy, b * std::log1p(std::exp(-a)) + (1 - b) * std::log1p(std::exp(a)))
// clang-format on
#undef HL_OF_ONE
#undef HL_OF_TWO

/// For finite values.
inline Value where(const Value& condition, const Value& a, const Value& b) {
  return not_equal(condition, 0) * a + equal(condition, 0) * b;
}
inline Value clamp(const Value& x, const Value& low, const Value& high) {
  return minimum(maximum(x, low), high);
}

Value along(Reduction reduction, const Value& x, int axis, bool keep);
inline Value sum(const Value& x, int axis, bool keep = false) { return along(Reduction::Sum, x, axis, keep); }
inline Value mean(const Value& x, int axis, bool keep = false) {
  return along(Reduction::Mean, x, axis, keep);
}
inline Value max(const Value& x, int axis, bool keep = false) { return along(Reduction::Max, x, axis, keep); }
inline Value min(const Value& x, int axis, bool keep = false) { return -max(-x, axis, keep); }
inline Value logsumexp(const Value& x, int axis, bool keep = false) { return log(sum(exp(x), axis, keep)); }
inline Value argmax(const Value& x, int axis) { return along(Reduction::Argmax, x, axis, /*keep=*/false); }
inline Value sum(const Value& x) { return sum(x.reshape({-1}), 0); }
inline Value mean(const Value& x) { return mean(x.reshape({-1}), 0); }
inline Value max(const Value& x) { return max(x.reshape({-1}), 0); }
inline Value min(const Value& x) { return min(x.reshape({-1}), 0); }
inline Value logsumexp(const Value& x) { return logsumexp(x.reshape({-1}), 0); }
inline Value log_softmax(const Value& x, int axis = -1) { return x - logsumexp(x, axis, /*keep=*/true); }
inline Value softmax(const Value& x, int axis = -1) { return exp(log_softmax(x, axis)); }

Value concat(const std::vector<Value>& parts, int axis = -1);
Value gather(const Value& x, int axis, const Value& indices);
Value one_hot(const Value& indices, std::int64_t classes);
inline Value cross_entropy(const Value& logits, const Value& labels) {
  return -sum(log_softmax(logits) * one_hot(labels, logits.size(-1)), -1);
}

/// By Eigen.
Value batched_matmul(const Value& a, const Value& b);
inline Value linear(const Value& x, const Value& weight, const Value& bias = 0) {
  return batched_matmul(x, weight.transpose()) + bias;
}
Value conv2d(const Value& images, const Value& weight, const Value& bias, std::int64_t stride = 1,
             std::int64_t padding = 0);
Value max_pool2d(const Value& images, std::int64_t size, std::int64_t stride = 0, std::int64_t padding = 0);
Value avg_pool2d(const Value& images, std::int64_t size, std::int64_t stride = 0, std::int64_t padding = 0);

}  // namespace hl::test::exact
