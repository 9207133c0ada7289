// The operations that serve both tensors and symbolic values, by PyTorch's definitions. docs/operations.md
// has them in a table. Those that tensors also have for integers are in tensor_math.hpp.
//
// Operands broadcast as in NumPy. Tensors are fp32 or bf16, agree in type and device, and give a new tensor
// of that type. A tensor that meets a Var is a constant of the graph. A negative axis counts from the end.
#pragma once

#include <array>
#include <concepts>

#include "hotloop/tensor_math.hpp"
#include "hotloop/var.hpp"

namespace hl {

template <class T>
concept TensorOrVar = std::same_as<T, Tensor> || std::same_as<T, Var>;

namespace detail {

template <class... T>
concept Operands = ((TensorOrVar<T> || std::is_arithmetic_v<T>) && ...) && (TensorOrVar<T> || ...);
template <class... T>
concept Symbolic = Operands<T...> && (std::same_as<T, Var> || ...);

template <class... T>
auto result_of(std::string_view operation, const std::vector<double>& arguments, const T&... operands) {
  return std::get<std::conditional_t<Symbolic<T...>, Var, Tensor>>(
      call(operation, {Operand(std::conditional_t<TensorOrVar<T>, T, double>(operands))...}, arguments));
}

template <class... Numbers>
std::vector<double> numbers(Numbers... values) {
  return {static_cast<double>(values)...};
}

/// `update` is one of "+-*/".
void update_in_place(const Tensor& x, char update, const std::variant<Tensor, double>& operand);

}  // namespace detail

// Arithmetic.

template <class A, class B>
  requires detail::Symbolic<A, B>
[[nodiscard]] auto operator+(const A& a, const B& b) {
  return detail::result_of("add", {}, a, b);
}
template <class A, class B>
  requires detail::Symbolic<A, B>
[[nodiscard]] auto operator-(const A& a, const B& b) {
  return detail::result_of("subtract", {}, a, b);
}
template <class A, class B>
  requires detail::Symbolic<A, B>
[[nodiscard]] auto operator*(const A& a, const B& b) {
  return detail::result_of("multiply", {}, a, b);
}
template <class A, class B>
  requires detail::Symbolic<A, B>
[[nodiscard]] auto operator/(const A& a, const B& b) {
  return detail::result_of("divide", {}, a, b);
}
[[nodiscard]] inline Var operator-(const Var& x) { return -1.0 * x; }

// A tensor's elements are overwritten, so its copies and views see the change. A Var just takes the new
// value.
template <class B>
  requires detail::Operands<Tensor, B> && (!std::same_as<B, Var>)
const Tensor& operator+=(const Tensor& x, const B& b) {
  detail::update_in_place(x, '+', std::conditional_t<TensorOrVar<B>, B, double>(b));
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
template <class B>
  requires detail::Operands<Tensor, B> && (!std::same_as<B, Var>)
const Tensor& operator-=(const Tensor& x, const B& b) {
  detail::update_in_place(x, '-', std::conditional_t<TensorOrVar<B>, B, double>(b));
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
template <class B>
  requires detail::Operands<Tensor, B> && (!std::same_as<B, Var>)
const Tensor& operator*=(const Tensor& x, const B& b) {
  detail::update_in_place(x, '*', std::conditional_t<TensorOrVar<B>, B, double>(b));
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
template <class B>
  requires detail::Operands<Tensor, B> && (!std::same_as<B, Var>)
const Tensor& operator/=(const Tensor& x, const B& b) {
  detail::update_in_place(x, '/', std::conditional_t<TensorOrVar<B>, B, double>(b));
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
template <class B>
  requires detail::Operands<Var, B>
Var& operator+=(Var& x, const B& b) {
  return x = x + b;
}
template <class B>
  requires detail::Operands<Var, B>
Var& operator-=(Var& x, const B& b) {
  return x = x - b;
}
template <class B>
  requires detail::Operands<Var, B>
Var& operator*=(Var& x, const B& b) {
  return x = x * b;
}
template <class B>
  requires detail::Operands<Var, B>
Var& operator/=(Var& x, const B& b) {
  return x = x / b;
}

// Functions of each element.

template <TensorOrVar T>
[[nodiscard]] T exp(const T& x) {
  return detail::result_of("exp", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T expm1(const T& x) {
  return detail::result_of("expm1", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T log(const T& x) {
  return detail::result_of("log", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T log1p(const T& x) {
  return detail::result_of("log1p", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T sin(const T& x) {
  return detail::result_of("sin", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T cos(const T& x) {
  return detail::result_of("cos", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T erf(const T& x) {
  return detail::result_of("erf", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T abs(const T& x) {
  return detail::result_of("abs", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T sign(const T& x) {
  return detail::result_of("sign", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T square(const T& x) {
  return detail::result_of("square", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T floor(const T& x) {
  return detail::result_of("floor", {}, x);
}
/// Halves go to the even neighbour.
template <TensorOrVar T>
[[nodiscard]] T round(const T& x) {
  return detail::result_of("round", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T gelu(const T& x) {
  return detail::result_of("gelu", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T silu(const T& x) {
  return detail::result_of("silu", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T softplus(const T& x) {
  return detail::result_of("softplus", {}, x);
}
[[nodiscard]] Tensor sqrt(const Tensor& x);
[[nodiscard]] inline Var sqrt(const Var& x) { return detail::result_of("sqrt", {}, x); }
[[nodiscard]] inline Var tanh(const Var& x) { return detail::result_of("tanh", {}, x); }
[[nodiscard]] inline Var sigmoid(const Var& x) { return detail::result_of("sigmoid", {}, x); }
[[nodiscard]] inline Var relu(const Var& x) { return detail::result_of("relu", {}, x); }

template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto pow(const A& a, const B& b) {
  return detail::result_of("pow", {}, a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto minimum(const A& a, const B& b) {
  return detail::result_of("minimum", {}, a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto maximum(const A& a, const B& b) {
  return detail::result_of("maximum", {}, a, b);
}
template <class X, class Low, class High>
  requires detail::Operands<X, Low, High>
[[nodiscard]] auto clamp(const X& x, const Low& low, const High& high) {
  return detail::result_of("clamp", {}, x, low, high);
}

// Comparisons give 1 or 0.

template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto operator<(const A& a, const B& b) {
  return detail::result_of("less", {}, a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto operator>(const A& a, const B& b) {
  return detail::result_of("less", {}, b, a);
}
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto operator<=(const A& a, const B& b) {
  return detail::result_of("less_equal", {}, a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto operator>=(const A& a, const B& b) {
  return detail::result_of("less_equal", {}, b, a);
}
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto equal(const A& a, const B& b) {
  return detail::result_of("equal", {}, a, b);
}
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto not_equal(const A& a, const B& b) {
  return detail::result_of("not_equal", {}, a, b);
}
/// `then` where the condition, which may be of any type, is not 0.
template <class C, class A, class B>
  requires detail::Operands<C, A, B>
[[nodiscard]] auto where(const C& condition, const A& then, const B& otherwise) {
  return detail::result_of("where", {}, condition, then, otherwise);
}

// Reductions give a scalar, or drop the given axis, or `keep` it with an extent of 1.

[[nodiscard]] inline Var sum(const Var& x) { return detail::result_of("sum", {}, x); }
[[nodiscard]] Var sum(const Var& x, std::integral auto axis) {
  return detail::result_of("sum", detail::numbers(axis, 0), x);
}
template <TensorOrVar T>
[[nodiscard]] T sum(const T& x, std::integral auto axis, bool keep) {
  return detail::result_of("sum", detail::numbers(axis, keep), x);
}
[[nodiscard]] inline Var mean(const Var& x) { return detail::result_of("mean", {}, x); }
[[nodiscard]] Var mean(const Var& x, std::integral auto axis) {
  return detail::result_of("mean", detail::numbers(axis, 0), x);
}
template <TensorOrVar T>
[[nodiscard]] T mean(const T& x, std::integral auto axis, bool keep) {
  return detail::result_of("mean", detail::numbers(axis, keep), x);
}
[[nodiscard]] inline Var max(const Var& x) { return detail::result_of("max", {}, x); }
[[nodiscard]] Var max(const Var& x, std::integral auto axis) {
  return detail::result_of("max", detail::numbers(axis, 0), x);
}
template <TensorOrVar T>
[[nodiscard]] T max(const T& x, std::integral auto axis, bool keep) {
  return detail::result_of("max", detail::numbers(axis, keep), x);
}
template <TensorOrVar T>
[[nodiscard]] T min(const T& x) {
  return detail::result_of("min", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T min(const T& x, std::integral auto axis, bool keep = false) {
  return detail::result_of("min", detail::numbers(axis, keep), x);
}
template <TensorOrVar T>
[[nodiscard]] T logsumexp(const T& x) {
  return detail::result_of("logsumexp", {}, x);
}
template <TensorOrVar T>
[[nodiscard]] T logsumexp(const T& x, std::integral auto axis, bool keep = false) {
  return detail::result_of("logsumexp", detail::numbers(axis, keep), x);
}
[[nodiscard]] inline Var argmax(const Var& x, int axis) {
  return detail::result_of("argmax", detail::numbers(axis), x);
}

[[nodiscard]] inline Var softmax(const Var& x) { return detail::result_of("softmax", {-1.0}, x); }
template <TensorOrVar T>
[[nodiscard]] T softmax(const T& x, int axis) {
  return detail::result_of("softmax", detail::numbers(axis), x);
}
template <TensorOrVar T>
[[nodiscard]] T log_softmax(const T& x, int axis = -1) {
  return detail::result_of("log_softmax", detail::numbers(axis), x);
}

// Taking apart and putting together. Indices are whole numbers from 0, in any type; another gives NaN.

/// The first `size` along an axis, and the rest.
template <TensorOrVar T>
[[nodiscard]] std::array<T, 2> split(const T& x, std::int64_t size, int axis = -1) {
  return {x.slice(axis, 0, size), x.slice(axis, size, x.size(axis))};
}
template <TensorOrVar T>
[[nodiscard]] T concat(const std::vector<T>& parts, int axis = -1) {
  return std::get<T>(detail::call("concat", {parts.begin(), parts.end()}, detail::numbers(axis)));
}
template <TensorOrVar T>
[[nodiscard]] T concat(std::initializer_list<T> parts, int axis = -1) {
  return concat(std::vector<T>(parts), axis);
}
/// Picks along an axis. The result has the shape of the indices, which is that of x on the other axes.
template <TensorOrVar X, TensorOrVar I>
[[nodiscard]] auto gather(const X& x, int axis, const I& indices) {
  return detail::result_of("gather", detail::numbers(axis), x, indices);
}
/// Adds a last axis of that length.
template <TensorOrVar T>
[[nodiscard]] T one_hot(const T& indices, std::int64_t classes) {
  return detail::result_of("one_hot", detail::numbers(classes), indices);
}

// Products.

/// [..., m, k] times [..., k, n], where the axes before the last two broadcast.
template <TensorOrVar A, TensorOrVar B>
[[nodiscard]] auto batched_matmul(const A& a, const B& b) {
  return detail::result_of("matmul", {}, a, b);
}
/// The same.
template <TensorOrVar A, TensorOrVar B>
  requires detail::Symbolic<A, B>
[[nodiscard]] Var matmul(const A& a, const B& b) {
  return batched_matmul(a, b);
}
/// x times the transpose of an [outputs, inputs] weight, as in a Linear.
template <TensorOrVar T>
[[nodiscard]] T linear(const T& x, const T& weight) {
  return detail::result_of("linear", {}, x, weight);
}
template <TensorOrVar T>
[[nodiscard]] T linear(const T& x, const T& weight, const T& bias) {
  return detail::result_of("linear", {}, x, weight, bias);
}

// Images are [count, channels, height, width].

/// The weight is [filters, channels, height, width].
template <TensorOrVar T>
[[nodiscard]] T conv2d(const T& images, const T& weight, std::int64_t stride = 1, std::int64_t padding = 0) {
  return detail::result_of("conv2d", detail::numbers(stride, padding), images, weight);
}
template <TensorOrVar T>
[[nodiscard]] T conv2d(const T& images, const T& weight, const T& bias, std::int64_t stride = 1,
                       std::int64_t padding = 0) {
  return detail::result_of("conv2d", detail::numbers(stride, padding), images, weight, bias);
}
/// A stride of 0 stands for the size.
template <TensorOrVar T>
[[nodiscard]] T max_pool2d(const T& images, std::int64_t size, std::int64_t stride = 0,
                           std::int64_t padding = 0) {
  return detail::result_of("max_pool2d", detail::numbers(size, stride, padding), images);
}
template <TensorOrVar T>
[[nodiscard]] T avg_pool2d(const T& images, std::int64_t size, std::int64_t stride = 0,
                           std::int64_t padding = 0) {
  return detail::result_of("avg_pool2d", detail::numbers(size, stride, padding), images);
}

// Losses, on logits. They take no mean.

/// For each element, with targets from 0 to 1.
template <class A, class B>
  requires detail::Operands<A, B>
[[nodiscard]] auto binary_cross_entropy(const A& logits, const B& targets) {
  return detail::result_of("binary_cross_entropy", {}, logits, targets);
}
/// Drops the last axis, of which each label is an index.
template <TensorOrVar T>
[[nodiscard]] T cross_entropy(const T& logits, const T& labels) {
  return detail::result_of("cross_entropy", {}, logits, labels);
}

// The rest have a meaning in a graph alone.

/// The same value, which counts as a constant for every derivative.
[[nodiscard]] inline Var stop_gradient(const Var& x) { return detail::result_of("stop_gradient", {}, x); }
/// A scalar: 1 in training, and 0 while evaluating or predicting. `x` is any value of the graph.
[[nodiscard]] inline Var is_training(const Var& x) { return detail::result_of("is_training", {}, x); }
// New numbers in each step, which follow from the trainer's seed: standard normal, or in [0, 1).
[[nodiscard]] inline Var normal_like(const Var& x) { return detail::result_of("normal_like", {}, x); }
[[nodiscard]] inline Var uniform_like(const Var& x) { return detail::result_of("uniform_like", {}, x); }

// Derivatives of y with respect to a value x that it was computed from. They can be trained on.

/// Of the sum of y, in the shape of x.
[[nodiscard]] inline Var gradient(const Var& y, const Var& x) {
  return detail::result_of("gradient", {}, y, x);
}

// For these, x is [rows, n], and each row of y depends on that row of x alone.

/// [rows, m, n], for a y of [rows, m].
[[nodiscard]] inline Var jacobian(const Var& y, const Var& x) {
  return detail::result_of("jacobian", {}, y, x);
}
/// By each of those columns of x in turn, in the shape of y: {0} is a first derivative, and {0, 1} a mixed
/// second.
[[nodiscard]] inline Var derivative(const Var& y, const Var& x, const std::vector<int>& columns) {
  return detail::result_of("derivative", {columns.begin(), columns.end()}, y, x);
}
/// The sum of the second derivatives by those columns of x, or by all, in the shape of y.
[[nodiscard]] inline Var laplacian(const Var& y, const Var& x, const std::vector<int>& columns = {}) {
  return detail::result_of("laplacian", {columns.begin(), columns.end()}, y, x);
}

}  // namespace hl
