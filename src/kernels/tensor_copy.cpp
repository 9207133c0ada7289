// The members of Tensor that fill, copy, convert or transfer elements.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "tensor/checks.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// Queues a copy between packed tensors of one size on two devices, and returns the stream that has it.
Stream transfer(const Tensor& from, const Tensor& to) {
  Stream stream = Stream::current(to.device().is_cuda() ? to.device() : from.device());
  if (from.device().is_cuda() && to.device().is_cuda()) stream.wait_for(Stream::current(from.device()));
  if (to.numel() > 0) gpu::copy(to.raw_data(), from.raw_data(), to.numel() * size_of(to.dtype()), stream);
  return stream;
}

}  // namespace

Tensor Tensor::zeros(Shape shape, DType dtype, Device device) {
  return full(std::move(shape), 0.0, dtype, device);
}

Tensor Tensor::full(Shape shape, double value, DType dtype, Device device) {
  Tensor tensor = empty(std::move(shape), dtype, device);
  tensor.fill(value);
  return tensor;
}

Tensor Tensor::uniform(Shape shape, float low, float high, std::uint64_t seed, Device device) {
  if (!(low <= high) || !std::isfinite(high - low)) {
    throw ValueError(text("uniform: [", low, ", ", high, ") is not a finite range"));
  }
  Tensor tensor = empty(std::move(shape), DType::F32, device);
  ops::random(math::Uniform{low, high - low, std::nextafter(high, low)}, seed, tensor);
  return tensor;
}

Tensor Tensor::normal(Shape shape, std::uint64_t seed, Device device) {
  Tensor tensor = empty(std::move(shape), DType::F32, device);
  ops::random(math::Normal{}, seed, tensor);
  return tensor;
}

Tensor Tensor::from_host(const void* values, std::int64_t count, const Shape& shape, DType dtype,
                         Device device) {
  Tensor tensor = empty(shape, dtype, device);
  if (tensor.numel() != count) {
    throw ShapeError(text("from: ", count, " values do not fill shape ", to_string(shape)));
  }
  tensor.copy_from(wrap(const_cast<void*>(values), shape, dtype, Device::cpu()));
  return tensor;
}

void Tensor::to_host(void* values, DType dtype) const {
  require_defined("to_vector", *this);
  wrap(values, shape_, dtype, Device::cpu()).copy_from(*this);
}

double Tensor::item() const {
  require_defined("item", *this);
  if (numel() != 1) throw ShapeError(text("item: needs one element, but the shape is ", to_string(shape_)));
  if (is_float(dtype_)) return to_vector<float>().front();
  return to_vector<std::int32_t>().front();
}

Tensor Tensor::clone() const {
  require_defined("clone", *this);
  Tensor copy = empty(shape_, dtype_, device_);
  ops::copy(*this, copy);
  return copy;
}

Tensor Tensor::contiguous() const {
  require_defined("contiguous", *this);
  return is_contiguous() ? *this : clone();
}

Tensor Tensor::to(Device device) const {
  require_defined("to", *this);
  if (device == device_) return *this;
  Tensor copy = empty(shape_, dtype_, device);
  transfer(contiguous(), copy).synchronize();
  return copy;
}

Tensor Tensor::to(DType dtype) const {
  require_defined("to", *this);
  if (dtype == dtype_) return *this;
  Tensor copy = empty(shape_, dtype, device_);
  ops::copy(*this, copy);
  return copy;
}

void Tensor::copy_from(const Tensor& source) const {
  require_defined("copy_from", *this);
  require_defined("copy_from", source);
  if (broadcast_shape("copy_from", shape_, source.shape_) != shape_) {
    throw ShapeError(
        text("copy_from: ", to_string(source.shape_), " does not broadcast to ", to_string(shape_)));
  }
  if (numel() == 0) return;
  if (source.device_ == device_)
    return ops::copy(may_overlap(*this, source) ? source.clone() : source, *this);
  if (is_contiguous() && source.dtype_ == dtype_ && source.numel() == numel()) {
    return transfer(source.contiguous(), *this).synchronize();
  }
  ops::copy(source.to(device_), *this);
}

void Tensor::copy_from_async(const Tensor& source) const {
  constexpr std::string_view kName = "copy_from_async";
  require_defined(kName, *this);
  require_packed(kName, "source", source, shape_, dtype_, source.device_);
  require_packed(kName, "destination", *this, shape_, dtype_, device_);
  if (source.device_ == device_) return copy_from(source);
  const auto describe = [](const Tensor& tensor) {
    return tensor.pinned_ ? "pinned cpu" : to_string(tensor.device_);
  };
  if (!pinned_ && !source.pinned_) {
    throw DeviceError(
        text(kName, ": needs pinned host memory, but got ", describe(source), " and ", describe(*this)));
  }
  transfer(source, *this);
}

void Tensor::fill(double value) const {
  require_defined("fill", *this);
  if (!is_float(dtype_)) {  // Converts as `to` does, which a float could not do for large integers.
    using Limits = std::numeric_limits<std::int32_t>;
    value = std::isnan(value) ? 0.0 : std::clamp<double>(value, Limits::min(), Limits::max());
  }
  ops::copy(value, *this);
}

}  // namespace hl
