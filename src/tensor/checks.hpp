// Checks of operands and settings. Each failure names the operation and both sides.
#pragma once

#include <string_view>

#include "hotloop/tensor.hpp"
#include "math/settings.hpp"

namespace hl {

[[nodiscard]] inline bool is_float(DType dtype) { return dtype == DType::F32 || dtype == DType::BF16; }

void require_defined(std::string_view operation, const Tensor& tensor);
void require_float(std::string_view operation, const Tensor& tensor);
void require_same_device(std::string_view operation, const Tensor& a, const Tensor& b);
/// The same device and element type.
void require_alike(std::string_view operation, const Tensor& a, const Tensor& b);
/// `tensor`, which the message calls `role`, is packed and has this shape, type and device.
void require_packed(std::string_view operation, std::string_view role, const Tensor& tensor,
                    const Shape& shape, DType dtype, Device device);

/// Within a `catch`: throws the same again, with `prefix` before its message. An exception of a class that
/// the user defined passes unchanged.
[[noreturn]] void rethrow_after(const std::string& prefix);

/// Throws ValueError: "OWNER: SETTING must be RULE, but is VALUE".
void require_setting(bool holds, std::string_view owner, std::string_view setting, std::string_view rule,
                     double value);
/// The value, if it is of that kind and a float can hold it.
float checked_setting(std::string_view owner, math::Setting setting, double value);
inline float positive_setting(std::string_view owner, const char* setting, double value) {
  return checked_setting(owner, {setting, math::Setting::Positive}, value);
}

/// The number of elements. Leaves room to count them in bytes, and to compute strides when an extent is 0.
[[nodiscard]] std::int64_t checked_count(std::string_view operation, const Shape& shape);
/// The axis as a number from 0.
[[nodiscard]] std::size_t checked_axis(std::string_view operation, const Tensor& tensor, int axis);
/// Whether the address ranges meet. Interleaved views count, though they share no element.
[[nodiscard]] bool may_overlap(const Tensor& a, const Tensor& b);
/// The shape to which both broadcast.
[[nodiscard]] Shape broadcast_shape(std::string_view operation, const Shape& a, const Shape& b);

}  // namespace hl
