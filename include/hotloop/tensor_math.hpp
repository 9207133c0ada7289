// Arithmetic on tensors. Each function returns a new, packed tensor on its operands' device.
#pragma once

#include "hotloop/tensor.hpp"

namespace hl {

// Two tensors must agree in type and device; their shapes broadcast as in NumPy. Integers wrap around, take
// only whole scalars that their type can hold, and do not divide.
[[nodiscard]] Tensor operator+(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator-(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator*(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator/(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor operator+(const Tensor& a, double b);
[[nodiscard]] Tensor operator-(const Tensor& a, double b);
[[nodiscard]] Tensor operator*(const Tensor& a, double b);
[[nodiscard]] Tensor operator/(const Tensor& a, double b);
[[nodiscard]] Tensor operator+(double a, const Tensor& b);
[[nodiscard]] Tensor operator-(double a, const Tensor& b);
[[nodiscard]] Tensor operator*(double a, const Tensor& b);
[[nodiscard]] Tensor operator/(double a, const Tensor& b);
[[nodiscard]] Tensor operator-(const Tensor& a);

// These take fp32 or bf16, and keep the type.
[[nodiscard]] Tensor relu(const Tensor& x);
[[nodiscard]] Tensor sigmoid(const Tensor& x);
[[nodiscard]] Tensor tanh(const Tensor& x);
/// Over the last axis.
[[nodiscard]] Tensor softmax(const Tensor& x);
/// [m, k] times [k, n], summed in fp32.
[[nodiscard]] Tensor matmul(const Tensor& a, const Tensor& b);

// Reductions give a scalar, or drop the given axis. Their order of summation is fixed.

/// fp32 for floats; int32, wrapping around, for integers.
[[nodiscard]] Tensor sum(const Tensor& x);
[[nodiscard]] Tensor sum(const Tensor& x, int axis);
/// Always fp32. The mean of nothing is NaN.
[[nodiscard]] Tensor mean(const Tensor& x);
[[nodiscard]] Tensor mean(const Tensor& x, int axis);
/// Keeps the type. NaN counts as the largest value. The maximum of nothing is a ShapeError.
[[nodiscard]] Tensor max(const Tensor& x);
[[nodiscard]] Tensor max(const Tensor& x, int axis);
/// The int32 index of the first maximum; without an axis, in row-major order.
[[nodiscard]] Tensor argmax(const Tensor& x);
[[nodiscard]] Tensor argmax(const Tensor& x, int axis);

}  // namespace hl
