// Float64 arrays on the host: what tests put into tensors, and what they expect to get back.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "hotloop/tensor.hpp"

namespace hl::test {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr std::array kDTypes{DType::F32, DType::BF16, DType::I32, DType::U8};
inline constexpr std::array kFloatTypes{DType::F32, DType::BF16};
/// Lengths around the widths of vectors, warps and blocks.
inline constexpr std::array<std::int64_t, 14> kLengths{0, 1, 2, 3, 7, 8, 9, 31, 32, 33, 127, 256, 1031, 4104};
/// A prime above 2^20: many blocks, and a tail.
inline constexpr std::int64_t kMillion = 1'048'583;

/// Packed, row-major.
struct Array {
  Shape shape{};
  std::vector<double> values{};

  [[nodiscard]] std::int64_t numel() const { return static_cast<std::int64_t>(values.size()); }
  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] double& at(std::int64_t row, std::int64_t column) { return values[row * shape[1] + column]; }
  [[nodiscard]] double at(std::int64_t row, std::int64_t column) const {
    return values[row * shape[1] + column];
  }
};
using Arrays = std::vector<Array>;

[[nodiscard]] Array filled(const Shape& shape, double value);
/// 0, 1, 2 and so on, in row-major order.
[[nodiscard]] Array counting(const Shape& shape);
[[nodiscard]] Array identity(std::int64_t size);

// Axes are not negative here.
[[nodiscard]] Array sliced(const Array& x, int axis, std::int64_t begin, std::int64_t end);
[[nodiscard]] Array transposed(const Array& x, int first = 0, int second = 1);
[[nodiscard]] Array broadcast(const Array& x, const Shape& shape);

[[nodiscard]] Array mapped(Array x, const std::function<double(double)>& function);
/// Applies `function` to pairs of elements, broadcasting as NumPy does.
[[nodiscard]] Array combined(const Array& a, const Array& b,
                             const std::function<double(double, double)>& function);
[[nodiscard]] Array scaled(Array x, double factor);
[[nodiscard]] Array difference(const Array& a, const Array& b);

enum class Reduction : std::uint8_t { Sum, Mean, Max, Argmax };
[[nodiscard]] Array reduced(Reduction reduction, const Array& x, int axis);
[[nodiscard]] Array reduced(Reduction reduction, const Array& x);

/// What a conversion stores: floats round to nearest even, integers truncate and saturate.
[[nodiscard]] double converted(double value, DType dtype);
[[nodiscard]] Array converted(Array x, DType dtype);
/// What arithmetic stores: floats round to nearest even, integers wrap around.
[[nodiscard]] Array wrapped(Array x, DType dtype);

/// SplitMix64, so that a seed means the same with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// In [low, high).
  double real(double low = 0.0, double high = 1.0);
  /// In [low, high].
  std::int64_t integer(std::int64_t low, std::int64_t high);
  template <class Container>
  auto pick(const Container& choices) {
    return choices[integer(0, static_cast<std::int64_t>(choices.size()) - 1)];
  }

  /// Values between low and high that `dtype` holds exactly.
  Array reals(const Shape& shape, double low, double high, DType dtype = DType::F32);
  Array integers(const Shape& shape, std::int64_t low, std::int64_t high);
  /// Values that `dtype` holds exactly. Products of the integers overflow it.
  Array elements(const Shape& shape, DType dtype);

 private:
  std::uint64_t state_;
};

/// How an array is laid out in a tensor. Gaps hold NaN, or the largest integer.
enum class Layout : std::uint8_t {
  Packed,
  Unaligned,   ///< Packed, one element past an aligned address.
  Padded,      ///< A slice of the last axis.
  Transposed,  ///< The first and last axes are exchanged in memory.
};
inline constexpr std::array kLayouts{Layout::Packed, Layout::Unaligned, Layout::Padded, Layout::Transposed};

// These two encode and decode on their own, so the library only moves bytes.
[[nodiscard]] Tensor upload(const Array& x, DType dtype, Device device, Layout layout = Layout::Packed);
[[nodiscard]] Array download(const Tensor& tensor);

/// For SCOPED_TRACE, as in "bf16 [3, 5] padded".
[[nodiscard]] std::string describe(DType dtype, const Shape& shape, Layout layout = Layout::Packed);

}  // namespace hl::test
