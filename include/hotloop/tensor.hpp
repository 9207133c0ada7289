// An n-dimensional array in host or device memory.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "hotloop/device.hpp"
#include "hotloop/dtype.hpp"

namespace hl {

/// Extents, outermost first. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// "[2, 3]".
[[nodiscard]] std::string to_string(const Shape& shape);

/// A handle to strided memory. Copies and views share the elements, as copies of a std::shared_ptr do, so
/// `const` guards the handle and not the elements. The last handle frees the memory.
///
/// GPU operations are queued on Stream::current() and return at once; those that hand values to the host
/// wait. GPU memory is allocated and freed in the order of the stream that was current at allocation: before
/// dropping a tensor that another stream still uses, make the first wait for it (Stream::wait_for).
///
/// A negative axis counts from the end.
class Tensor {
 public:
  /// No tensor: `defined()` is false, and operations on it throw.
  Tensor() = default;

  [[nodiscard]] static Tensor empty(Shape shape, DType dtype = DType::F32,
                                    Device device = Device::automatic());
  [[nodiscard]] static Tensor zeros(Shape shape, DType dtype = DType::F32,
                                    Device device = Device::automatic());
  [[nodiscard]] static Tensor full(Shape shape, double value, DType dtype = DType::F32,
                                   Device device = Device::automatic());
  /// fp32 in [low, high). A seed gives the same values on every device.
  [[nodiscard]] static Tensor uniform(Shape shape, float low, float high, std::uint64_t seed,
                                      Device device = Device::automatic());
  /// Standard normal fp32. A seed gives the same values on every device, up to rounding.
  [[nodiscard]] static Tensor normal(Shape shape, std::uint64_t seed, Device device = Device::automatic());
  /// Uninitialized host memory that a GPU can copy asynchronously. Ordinary memory where there is no GPU.
  [[nodiscard]] static Tensor pinned(Shape shape, DType dtype = DType::F32);
  /// A view of the caller's memory, which must outlive it. Strides count elements and are not negative;
  /// none means packed, row-major.
  [[nodiscard]] static Tensor wrap(void* data, Shape shape, DType dtype, Device device, Shape strides = {});

  /// A copy of `values`, in row-major order.
  template <class T = float>
  [[nodiscard]] static Tensor from(const std::vector<T>& values, const Shape& shape,
                                   Device device = Device::automatic()) {
    return from_host(values.data(), static_cast<std::int64_t>(values.size()), shape, dtype_of<T>(), device);
  }

  [[nodiscard]] bool defined() const noexcept { return defined_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] const Shape& strides() const noexcept { return strides_; }
  [[nodiscard]] int rank() const noexcept { return static_cast<int>(shape_.size()); }
  [[nodiscard]] std::int64_t size(int axis) const;
  [[nodiscard]] std::int64_t numel() const noexcept;
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] bool is_contiguous() const noexcept;
  [[nodiscard]] bool is_pinned() const noexcept { return pinned_; }

  /// The first element, in the memory of `device()`.
  [[nodiscard]] void* raw_data() const noexcept { return data_; }
  /// The same, after checking that T is the element type.
  template <class T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(checked_data(dtype_of<T>()));
  }

  /// The elements in another shape, of which one extent may be -1. A view if contiguous, otherwise a copy.
  [[nodiscard]] Tensor reshape(Shape shape) const;
  /// A view of indices [begin, end) along an axis, where 0 <= begin <= end <= size(axis).
  [[nodiscard]] Tensor slice(int axis, std::int64_t begin, std::int64_t end) const;
  /// A view with two axes exchanged.
  [[nodiscard]] Tensor transpose(int first = -2, int second = -1) const;

  /// A packed copy.
  [[nodiscard]] Tensor clone() const;
  // These three return the tensor itself where nothing has to change.
  [[nodiscard]] Tensor contiguous() const;
  [[nodiscard]] Tensor to(Device device) const;
  /// To bf16 rounds to nearest even. To an integer truncates and saturates, and NaN gives 0.
  [[nodiscard]] Tensor to(DType dtype) const;

  /// Overwrites the elements with those of `source`, which is broadcast, converted and transferred as needed
  /// and may overlap this tensor. A transfer between host and GPU has finished on return.
  void copy_from(const Tensor& source) const;
  /// Queues a transfer between a pinned tensor and a GPU tensor, both contiguous and of one shape and type.
  void copy_from_async(const Tensor& source) const;
  void fill(double value) const;

  /// The elements in row-major order, converted to T.
  template <class T = float>
  [[nodiscard]] std::vector<T> to_vector() const {
    std::vector<T> values(static_cast<std::size_t>(numel()));
    to_host(values.data(), dtype_of<T>());
    return values;
  }
  /// The value of a tensor with one element.
  [[nodiscard]] double item() const;

 private:
  static Tensor from_host(const void* values, std::int64_t count, const Shape& shape, DType dtype,
                          Device device);
  void to_host(void* values, DType dtype) const;
  [[nodiscard]] void* checked_data(DType expected) const;

  std::shared_ptr<void> owner_;
  void* data_ = nullptr;
  Shape shape_;
  Shape strides_;
  Device device_ = Device::cpu();
  DType dtype_ = DType::F32;
  bool pinned_ = false;
  bool defined_ = false;
};

/// Prints the values, with the middle of long axes left out, then type, shape and device.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace hl
