// The CPU's own elementary functions, against the C library's in double.
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "support/test.hpp"

namespace hl::test {
namespace {

using FloatLimits = std::numeric_limits<float>;

/// Floats of every sign and exponent, and the neighbours of those at which a function changes its way.
std::vector<float> arguments_of_every_size() {
  std::vector<float> all;
  for (std::uint64_t bits = 0; bits <= 0xFFFFFFFFU; bits += 8191)
    all.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  std::vector<float> edges{0.0F,        FloatLimits::min(),
                           0x1p-24F,    0.34657359F,
                           0.70710678F, 1.0F,
                           4.0F,        10.0F,
                           20.0F,       87.336544F,
                           88.722839F,  103.97208F,
                           0x1p24F,     FloatLimits::infinity()};
  for (int quarters = 1; quarters < 1 << 24; quarters += 1 + quarters / 8)
    edges.push_back(static_cast<float>(quarters * std::numbers::pi / 2));
  for (const float edge : edges) {
    for (const float sign : {1.0F, -1.0F}) {
      all.insert(all.end(), {sign * std::nextafter(edge, 0.0F), sign * edge,
                             sign * std::nextafter(edge, FloatLimits::infinity())});
    }
  }
  return all;
}

/// Infinite for a wrong sign, infinity or NaN.
double units_in_the_last_place(float actual, double expected) {
  if (std::isnan(expected) || std::isnan(actual))
    return std::isnan(expected) == std::isnan(actual) ? 0 : kInfinity;
  if (std::signbit(actual) != std::signbit(expected)) return kInfinity;
  const auto rounded = static_cast<float>(expected);
  if (std::isinf(rounded)) return actual == rounded ? 0 : kInfinity;
  const int exponent = std::max(std::ilogb(expected), FloatLimits::min_exponent - 1);
  return std::abs(actual - expected) / std::ldexp(1.0, exponent - 23);
}

void expect_accurate(Tensor (*function)(const Tensor&), double (*exact)(double)) {
  static const std::vector<float> arguments = arguments_of_every_size();
  const Tensor x = Tensor::from(arguments, {std::ssize(arguments)}, Device::cpu());
  const std::vector<float> y = function(x).to_vector();
  for (std::size_t i = 0; i < y.size(); ++i) {
    ASSERT_LE(units_in_the_last_place(y[i], exact(arguments[i])), 3.0)
        << "of " << arguments[i] << " is " << y[i];
  }
  // One element alone takes no vector.
  for (std::int64_t i = 0; i < x.numel(); i += 997) {
    const float alone = function(x.slice(0, i, i + 1)).to_vector()[0];
    ASSERT_TRUE(alone == y[i] || (std::isnan(alone) && std::isnan(y[i]))) << "of " << arguments[i];
  }
}

#define HL_EXPECT_ACCURATE(name) \
  expect_accurate([](const Tensor& x) { return name(x); }, [](double x) { return std::name(x); })

TEST(ElementaryTest, Exp) { HL_EXPECT_ACCURATE(exp); }
TEST(ElementaryTest, Expm1) { HL_EXPECT_ACCURATE(expm1); }
TEST(ElementaryTest, Log) { HL_EXPECT_ACCURATE(log); }
TEST(ElementaryTest, Log1p) { HL_EXPECT_ACCURATE(log1p); }
TEST(ElementaryTest, Tanh) { HL_EXPECT_ACCURATE(tanh); }
TEST(ElementaryTest, Erf) { HL_EXPECT_ACCURATE(erf); }
TEST(ElementaryTest, Sin) { HL_EXPECT_ACCURATE(sin); }
TEST(ElementaryTest, Cos) { HL_EXPECT_ACCURATE(cos); }

}  // namespace
}  // namespace hl::test
