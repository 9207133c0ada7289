// Element types, and the precisions of matrix products.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace hl {

enum class DType : std::uint8_t { F32, BF16, I32, U8 };

/// Bytes an element.
[[nodiscard]] std::int64_t size_of(DType dtype) noexcept;
/// "fp32", "bf16", "int32" or "u8".
[[nodiscard]] std::string to_string(DType dtype);

/// The DType of a C++ type. C++20 has no bf16: convert with `to(DType::F32)`, or use `raw_data()`.
template <class T>
[[nodiscard]] constexpr DType dtype_of() noexcept {
  if constexpr (std::is_same_v<T, float>) {
    return DType::F32;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::I32;
  } else {
    static_assert(std::is_same_v<T, std::uint8_t>, "elements are float, std::int32_t or std::uint8_t");
    return DType::U8;
  }
}

/// How a model's matrix products round. Sums, weights and optimizer state are always fp32.
enum class Precision : std::uint8_t {
  Auto,  ///< BF16 on a GPU that has it, or TF32 for a model that takes derivatives. Otherwise FP32.
  FP32,
  TF32,  ///< fp32 storage; tensor cores may round operands to 10 bits of mantissa. FP32 where none can.
  BF16,  ///< Operands and activations are bf16. The CPU emulates it, slowly.
};

/// "auto", "fp32", "tf32" or "bf16".
[[nodiscard]] std::string to_string(Precision precision);
[[nodiscard]] Precision parse_precision(std::string_view name);

}  // namespace hl
