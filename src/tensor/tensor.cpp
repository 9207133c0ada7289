// A tensor's memory and views. Members that touch the elements are in kernels/tensor_copy.cpp.
#include "hotloop/tensor.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "hotloop/error.hpp"
#include "math/scalar.hpp"
#include "tensor/checks.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

Shape packed_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

std::shared_ptr<void> allocate_host(std::int64_t bytes) {
  constexpr std::size_t kCacheLine = 64;
  void* memory = std::aligned_alloc(kCacheLine, math::round_up(static_cast<std::size_t>(bytes), kCacheLine));
  if (memory == nullptr) throw OutOfMemory(text("out of memory on cpu: asked for ", bytes, " bytes"));
  return {memory, [](void* pointer) noexcept { std::free(pointer); }};
}

}  // namespace

std::string to_string(const Shape& shape) {
  std::string extents;
  for (const std::int64_t extent : shape) extents += text(extents.empty() ? "" : ", ", extent);
  return text("[", extents, "]");
}

Tensor Tensor::wrap(void* data, Shape shape, DType dtype, Device device, Shape strides) {
  if (checked_count("wrap", shape) > 0 && data == nullptr) throw ValueError("wrap: the pointer is null");
  if (reinterpret_cast<std::uintptr_t>(data) % static_cast<std::uintptr_t>(size_of(dtype)) != 0) {
    throw ValueError(text("wrap: the pointer is not aligned for ", to_string(dtype)));
  }
  if (strides.empty()) strides = packed_strides(shape);
  if (strides.size() != shape.size() || std::ranges::any_of(strides, [](std::int64_t s) { return s < 0; })) {
    throw ShapeError(text("wrap: strides ", to_string(strides), " do not suit shape ", to_string(shape),
                          ": there is one an axis, and none is negative"));
  }
  Tensor tensor;
  tensor.data_ = data;
  tensor.shape_ = std::move(shape);
  tensor.strides_ = std::move(strides);
  tensor.device_ = device;
  tensor.dtype_ = dtype;
  tensor.defined_ = true;
  return tensor;
}

Tensor Tensor::empty(Shape shape, DType dtype, Device device) {
  const std::int64_t bytes = checked_count("empty", shape) * size_of(dtype);
  std::shared_ptr<void> owner;
  if (bytes > 0)
    owner = device.is_cpu() ? allocate_host(bytes) : gpu::allocate(bytes, Stream::current(device));
  Tensor tensor = wrap(owner.get(), std::move(shape), dtype, device);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::pinned(Shape shape, DType dtype) {
  const std::int64_t bytes = std::max<std::int64_t>(checked_count("pinned", shape) * size_of(dtype), 1);
  std::shared_ptr<void> owner = Device::gpu_count() > 0 ? gpu::allocate_pinned(bytes) : allocate_host(bytes);
  Tensor tensor = wrap(owner.get(), std::move(shape), dtype, Device::cpu());
  tensor.owner_ = std::move(owner);
  tensor.pinned_ = Device::gpu_count() > 0;
  return tensor;
}

std::int64_t Tensor::size(int axis) const { return shape_[checked_axis("size", *this, axis)]; }

std::int64_t Tensor::numel() const noexcept {
  std::int64_t count = defined_ ? 1 : 0;
  for (const std::int64_t extent : shape_) count *= extent;
  return count;
}

bool Tensor::is_contiguous() const noexcept {
  std::int64_t expected = 1;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return numel() == 0;
    expected *= shape_[axis];
  }
  return true;
}

void* Tensor::checked_data(DType expected) const {
  require_defined("data", *this);
  if (expected != dtype_) {
    throw TypeError(
        text("data: asked for ", to_string(expected), ", but the tensor holds ", to_string(dtype_)));
  }
  return data_;
}

Tensor Tensor::reshape(Shape shape) const {
  require_defined("reshape", *this);
  const auto mismatch = [this, asked = shape] {
    return ShapeError(text("reshape: cannot turn ", to_string(shape_), " into ", to_string(asked)));
  };
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) throw mismatch();
  if (open != shape.end()) {
    const std::int64_t known = checked_count("reshape", shape);
    if (known == 0) throw mismatch();
    *open = numel() / known;
  }
  if (checked_count("reshape", shape) != numel()) throw mismatch();
  Tensor view = contiguous();
  view.strides_ = packed_strides(shape);
  view.shape_ = std::move(shape);
  return view;
}

Tensor Tensor::slice(int axis, std::int64_t begin, std::int64_t end) const {
  const std::size_t at = checked_axis("slice", *this, axis);
  if (begin < 0 || begin > end || end > shape_[at]) {
    throw ShapeError(
        text("slice: [", begin, ", ", end, ") is not within axis ", axis, " of ", to_string(shape_)));
  }
  Tensor view = *this;
  view.shape_[at] = end - begin;
  if (view.numel() > 0) view.data_ = static_cast<char*>(data_) + begin * strides_[at] * size_of(dtype_);
  return view;
}

Tensor Tensor::transpose(int first, int second) const {
  const std::size_t a = checked_axis("transpose", *this, first);
  const std::size_t b = checked_axis("transpose", *this, second);
  Tensor view = *this;
  std::swap(view.shape_[a], view.shape_[b]);
  std::swap(view.strides_[a], view.strides_[b]);
  return view;
}

}  // namespace hl
