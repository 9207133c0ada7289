#include "tensor/checks.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <typeinfo>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

template <class... Kinds>
void throw_if_one_of(const std::exception& error, const std::string& message) {
  ((typeid(error) == typeid(Kinds) ? throw Kinds(message) : void()), ...);
}

}  // namespace

void require_defined(std::string_view operation, const Tensor& tensor) {
  if (!tensor.defined()) throw ValueError(text(operation, ": the tensor is undefined"));
}

void require_float(std::string_view operation, const Tensor& tensor) {
  require_defined(operation, tensor);
  if (!is_float(tensor.dtype())) {
    throw TypeError(text(operation, ": needs fp32 or bf16, but got ", to_string(tensor.dtype())));
  }
}

void require_same_device(std::string_view operation, const Tensor& a, const Tensor& b) {
  require_defined(operation, a);
  require_defined(operation, b);
  if (a.device() != b.device()) {
    throw DeviceError(
        text(operation, ": devices ", to_string(a.device()), " and ", to_string(b.device()), " differ"));
  }
}

void require_alike(std::string_view operation, const Tensor& a, const Tensor& b) {
  require_same_device(operation, a, b);
  if (a.dtype() != b.dtype()) {
    throw TypeError(
        text(operation, ": types ", to_string(a.dtype()), " and ", to_string(b.dtype()), " differ"));
  }
}

void require_packed(std::string_view operation, std::string_view role, const Tensor& tensor,
                    const Shape& shape, DType dtype, Device device) {
  const auto message = [&](const std::string& needed, const std::string& found) {
    return text(operation, ": the ", role, " must be ", needed, ", but is ", found);
  };
  if (!tensor.defined()) throw ValueError(message(to_string(shape), "undefined"));
  if (tensor.device() != device) {
    throw DeviceError(message("on " + to_string(device), "on " + to_string(tensor.device())));
  }
  if (tensor.dtype() != dtype) throw TypeError(message(to_string(dtype), to_string(tensor.dtype())));
  if (tensor.shape() != shape) throw ShapeError(message(to_string(shape), to_string(tensor.shape())));
  if (!tensor.is_contiguous())
    throw ShapeError(message("contiguous", "strided " + to_string(tensor.strides())));
}

void rethrow_after(const std::string& prefix) {
  try {
    throw;
  } catch (const std::exception& error) {
    throw_if_one_of<Error, ShapeError, TypeError, DeviceError, ValueError, DataError, OutOfMemory,
                    std::runtime_error, std::logic_error, std::invalid_argument, std::out_of_range>(
        error, prefix + error.what());
    throw;
  }
}

void require_setting(bool holds, std::string_view owner, std::string_view setting, std::string_view rule,
                     double value) {
  if (!holds) throw ValueError(text(owner, ": ", setting, " must be ", rule, ", but is ", value));
}

float checked_setting(std::string_view owner, math::Setting setting, double value) {
  using Limits = std::numeric_limits<float>;
  const auto require = [&](bool holds, const char* rule) {
    require_setting(holds, owner, setting.name, rule, value);
  };
  if (setting.kind == math::Setting::Positive) {
    require(value >= Limits::min() && value <= Limits::max(), "finite and at least 1.2e-38");
  } else if (setting.kind == math::Setting::NotNegative) {
    require(value >= 0.0 && value <= Limits::max(), "finite and not negative");
  } else {
    require(value >= 0.0 && value < 1.0, "at least 0 and below 1");
  }
  return static_cast<float>(setting.kind == math::Setting::Complement ? 1.0 - value : value);
}

std::int64_t checked_count(std::string_view operation, const Shape& shape) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 60U;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) throw ShapeError(text(operation, ": shape ", to_string(shape), " has a negative extent"));
    if (extent > kLimit / count)
      throw ShapeError(text(operation, ": shape ", to_string(shape), " is too large"));
    count *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

std::size_t checked_axis(std::string_view operation, const Tensor& tensor, int axis) {
  require_defined(operation, tensor);
  if (axis < -tensor.rank() || axis >= tensor.rank()) {
    throw ShapeError(text(operation, ": shape ", to_string(tensor.shape()), " has no axis ", axis));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + tensor.rank() : axis);
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto range = [](const Tensor& tensor) {
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < tensor.shape().size(); ++axis) {
      last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    }
    const auto begin = reinterpret_cast<std::intptr_t>(tensor.raw_data());
    return std::pair(begin, begin + (last + 1) * size_of(tensor.dtype()));
  };
  return range(a).first < range(b).second && range(b).first < range(a).second;
}

Shape broadcast_shape(std::string_view operation, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const std::size_t offset = result.size() - shorter.size();
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = result[offset + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent) {
      throw ShapeError(
          text(operation, ": shapes ", to_string(a), " and ", to_string(b), " do not broadcast"));
    }
  }
  return result;
}

}  // namespace hl
