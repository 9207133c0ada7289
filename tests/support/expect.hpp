// Assertions on arrays and errors, and the tolerances that follow from each precision.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "array.hpp"
#include "hotloop/error.hpp"

namespace hl::test {

/// The relative error allowed in one fp32 or bf16 result of a function such as exp or tanh: 32 units in the
/// last place of fp32, for fast approximations, and one of bf16.
[[nodiscard]] constexpr double tolerance(DType dtype) { return dtype == DType::BF16 ? 0x1p-7 : 0x1p-18; }

/// The relative error allowed in one matrix product.
///  - fp32: 128 roundoffs of 2^-24, which covers a running sum of several thousand terms.
///  - tf32: two operands, each truncated by up to 2^-10, and as much again.
///  - bf16: two operands and the result, each rounded by 2^-9 on average, and one more for a bias.
[[nodiscard]] constexpr double tolerance(Precision precision) {
  if (precision == Precision::BF16) return 0x1p-7;
  return precision == Precision::TF32 ? 0x1p-8 : 0x1p-17;
}

/// |actual - expected| / max(|expected|, scale * sqrt(elements)) in the Euclidean norm. `scale` is the size
/// of a typical element, for results that may cancel by chance. Infinite if the shapes differ or either side
/// holds a value that is not finite.
[[nodiscard]] double relative_error(const Array& actual, const Array& expected, double scale = 0.0);

/// relative_error is within `limit`, and no single element is off by more than 4 * limit of the largest.
[[nodiscard]] testing::AssertionResult near(const Array& actual, const Array& expected, double limit,
                                            double scale = 0.0);
[[nodiscard]] testing::AssertionResult near(const Arrays& actual, const Arrays& expected, double limit);

/// Each element is within absolute + relative * |expected|. NaN fails.
[[nodiscard]] testing::AssertionResult each_near(const Array& actual, const Array& expected, double relative,
                                                 double absolute = 0.0);

/// The same shape and values, with NaN exactly where it is expected.
[[nodiscard]] testing::AssertionResult equal(const Array& actual, const Array& expected);
[[nodiscard]] testing::AssertionResult equal(const Tensor& actual, const Array& expected);
/// The same shapes and values, and no NaN.
[[nodiscard]] testing::AssertionResult equal(const Arrays& actual, const Arrays& expected);

/// A packed tensor of that type on that device.
[[nodiscard]] testing::AssertionResult is_packed(const Tensor& tensor, DType dtype, Device device);

/// `text` holds every part. A number does not match part of a longer one, and "a|b" asks for either.
[[nodiscard]] testing::AssertionResult mentions(std::string_view text,
                                                std::initializer_list<std::string_view> parts);

[[nodiscard]] testing::AssertionResult throws(const std::function<void()>& action,
                                              bool (*is_expected)(const std::exception&),
                                              std::initializer_list<std::string_view> parts);

template <class E>
[[nodiscard]] bool is_a(const std::exception& error) {
  return dynamic_cast<const E*>(&error) != nullptr;
}

}  // namespace hl::test

/// Expects the expression to throw that type, with a message that mentions each of `...` ("" for anything).
#define EXPECT_ERROR(type, expression, ...) \
  EXPECT_TRUE(::hl::test::throws([&] { (void)(expression); }, ::hl::test::is_a<type>, {__VA_ARGS__}))
