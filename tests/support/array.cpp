#include "support/array.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace hl::test {
namespace {

std::int64_t count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

Shape packed_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Collects `read(offset)` for each element of a strided view, in row-major order.
template <class Read>
Array collect(const Shape& shape, const Shape& strides, std::int64_t offset, Read read) {
  Array result = filled(shape, 0.0);
  Shape index(shape.size(), 0);
  for (double& value : result.values) {
    value = read(offset);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

Array view(const Array& x, const Shape& shape, const Shape& strides, std::int64_t offset = 0) {
  return collect(shape, strides, offset, [&](std::int64_t i) { return x.values[i]; });
}

double reduce_line(Reduction reduction, const double* first, std::int64_t length, std::int64_t stride) {
  double total = 0.0;
  std::int64_t best = 0;
  for (std::int64_t i = 0; i < length; ++i) {
    const double value = first[i * stride];
    const double leader = first[best * stride];
    total += value;
    if (!std::isnan(leader) && (std::isnan(value) || value > leader)) best = i;
  }
  if (reduction == Reduction::Sum) return total;
  if (reduction == Reduction::Mean) return total / static_cast<double>(length);
  return reduction == Reduction::Max ? first[best * stride] : static_cast<double>(best);
}

/// Keeps 8 of a double's 53 significant bits. A carry moves into the exponent, as it should.
double nearest_bf16(double value) {
  if (!std::isfinite(value)) return value;
  constexpr int kDropped = 53 - 8;
  constexpr std::uint64_t kUnit = std::uint64_t{1} << kDropped;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t rest = bits % kUnit;
  const bool odd = (bits / kUnit) % 2 == 1;
  const bool up = rest > kUnit / 2 || (rest == kUnit / 2 && odd);
  return static_cast<float>(std::bit_cast<double>(bits - rest + (up ? kUnit : 0)));
}

void store(void* data, std::int64_t i, DType dtype, double value) {
  switch (dtype) {
    case DType::F32:
      static_cast<float*>(data)[i] = static_cast<float>(value);
      break;
    case DType::BF16:
      static_cast<std::uint16_t*>(data)[i] = std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16U;
      break;
    case DType::I32:
      static_cast<std::int32_t*>(data)[i] = static_cast<std::int32_t>(value);
      break;
    case DType::U8:
      static_cast<std::uint8_t*>(data)[i] = static_cast<std::uint8_t>(value);
      break;
  }
}

double load(const void* data, std::int64_t i, DType dtype) {
  switch (dtype) {
    case DType::F32:
      return static_cast<const float*>(data)[i];
    case DType::BF16:
      return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(data)[i]} << 16U);
    case DType::I32:
      return static_cast<const std::int32_t*>(data)[i];
    case DType::U8:
      return static_cast<const std::uint8_t*>(data)[i];
  }
  return kNaN;
}

bool is_float(DType dtype) { return dtype == DType::F32 || dtype == DType::BF16; }

Tensor upload_packed(const Array& x, DType dtype, Device device) {
  const Tensor host = Tensor::empty(x.shape, dtype, Device::cpu());
  for (std::int64_t i = 0; i < x.numel(); ++i)
    store(host.raw_data(), i, dtype, converted(x.values[i], dtype));
  return host.to(device);
}

/// Surrounds the last axis with one gap before and two behind.
Tensor upload_padded(const Array& x, DType dtype, Device device) {
  const std::int64_t width = x.shape.back();
  Shape shape = x.shape;
  shape.back() += 3;
  Array whole = filled(shape, is_float(dtype) ? kNaN : kInfinity);
  for (std::int64_t i = 0; i < x.numel(); ++i) whole.values[i + 1 + 3 * (i / width)] = x.values[i];
  return upload_packed(whole, dtype, device).slice(-1, 1, 1 + width);
}

}  // namespace

Array filled(const Shape& shape, double value) { return {shape, std::vector<double>(count(shape), value)}; }

Array counting(const Shape& shape) {
  Array result = filled(shape, 0.0);
  std::iota(result.values.begin(), result.values.end(), 0.0);
  return result;
}

Array identity(std::int64_t size) {
  Array result = filled({size, size}, 0.0);
  for (std::int64_t i = 0; i < size; ++i) result.at(i, i) = 1.0;
  return result;
}

Array sliced(const Array& x, int axis, std::int64_t begin, std::int64_t end) {
  const Shape strides = packed_strides(x.shape);
  Shape shape = x.shape;
  shape[axis] = end - begin;
  return view(x, shape, strides, begin * strides[axis]);
}

Array transposed(const Array& x, int first, int second) {
  Shape shape = x.shape;
  Shape strides = packed_strides(shape);
  std::swap(shape[first], shape[second]);
  std::swap(strides[first], strides[second]);
  return view(x, shape, strides);
}

Array broadcast(const Array& x, const Shape& shape) {
  if (x.shape == shape) return x;
  const Shape own = packed_strides(x.shape);
  Shape strides(shape.size(), 0);
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    if (x.shape[axis] != 1) strides[shape.size() - own.size() + axis] = own[axis];
  }
  return view(x, shape, strides);
}

Array mapped(Array x, const std::function<double(double)>& function) {
  for (double& value : x.values) value = function(value);
  return x;
}

Array combined(const Array& a, const Array& b, const std::function<double(double, double)>& function) {
  Shape shape(std::max(a.shape.size(), b.shape.size()), 1);
  for (const Shape& own : {a.shape, b.shape}) {
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis] != 1) shape[shape.size() - own.size() + axis] = own[axis];
    }
  }
  Array result = broadcast(a, shape);
  const Array right = broadcast(b, shape);
  std::ranges::transform(result.values, right.values, result.values.begin(), std::cref(function));
  return result;
}

Array scaled(Array x, double factor) {
  for (double& value : x.values) value *= factor;
  return x;
}

Array difference(const Array& a, const Array& b) { return combined(a, b, std::minus<>()); }

Array reduced(Reduction reduction, const Array& x, int axis) {
  Shape shape = x.shape;
  Shape strides = packed_strides(shape);
  const std::int64_t length = shape[axis];
  const std::int64_t stride = strides[axis];
  shape.erase(shape.begin() + axis);
  strides.erase(strides.begin() + axis);
  return collect(shape, strides, 0, [&](std::int64_t first) {
    return reduce_line(reduction, length == 0 ? nullptr : &x.values[first], length, stride);
  });
}

Array reduced(Reduction reduction, const Array& x) {
  return filled({}, reduce_line(reduction, x.values.data(), x.numel(), 1));
}

double converted(double value, DType dtype) {
  if (dtype == DType::F32) return static_cast<float>(value);
  if (dtype == DType::BF16) return nearest_bf16(value);
  if (std::isnan(value)) return 0.0;
  return std::trunc(dtype == DType::U8 ? std::clamp(value, 0.0, 255.0)
                                       : std::clamp(value, -0x1p31, 0x1p31 - 1));
}

Array converted(Array x, DType dtype) {
  for (double& value : x.values) value = converted(value, dtype);
  return x;
}

Array wrapped(Array x, DType dtype) {
  if (is_float(dtype)) return converted(std::move(x), dtype);
  for (double& value : x.values) {
    const auto whole = static_cast<std::int64_t>(value);
    value = dtype == DType::U8 ? static_cast<std::uint8_t>(whole) : static_cast<std::int32_t>(whole);
  }
  return x;
}

double Random::real(double low, double high) {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  bits ^= bits >> 31U;
  return low + (high - low) * 0x1p-53 * static_cast<double>(static_cast<std::int64_t>(bits >> 11U));
}

std::int64_t Random::integer(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(real(0.0, static_cast<double>(high - low + 1)));
}

Array Random::reals(const Shape& shape, double low, double high, DType dtype) {
  Array result = filled(shape, 0.0);
  for (double& value : result.values) value = converted(real(low, high), dtype);
  return result;
}

Array Random::integers(const Shape& shape, std::int64_t low, std::int64_t high) {
  Array result = filled(shape, 0.0);
  for (double& value : result.values) value = static_cast<double>(integer(low, high));
  return result;
}

Array Random::elements(const Shape& shape, DType dtype) {
  if (is_float(dtype)) return reals(shape, -4.0, 4.0, dtype);
  return dtype == DType::U8 ? integers(shape, 0, 255) : integers(shape, -30'000'000, 30'000'000);
}

Tensor upload(const Array& x, DType dtype, Device device, Layout layout) {
  if (layout == Layout::Packed) return upload_packed(x, dtype, device);
  if (layout == Layout::Unaligned || x.rank() == 0) {
    return upload_padded({{x.numel()}, x.values}, dtype, device).reshape(x.shape);
  }
  if (layout == Layout::Padded || x.rank() == 1) return upload_padded(x, dtype, device);
  return upload_packed(transposed(x, 0, x.rank() - 1), dtype, device).transpose(0, -1);
}

Array download(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu());
  return collect(host.shape(), host.strides(), 0,
                 [&](std::int64_t i) { return load(host.raw_data(), i, host.dtype()); });
}

std::string describe(DType dtype, const Shape& shape, Layout layout) {
  constexpr std::array kNames{"packed", "unaligned", "padded", "transposed"};
  return to_string(dtype) + " " + to_string(shape) + " " + kNames[static_cast<std::size_t>(layout)];
}

}  // namespace hl::test
