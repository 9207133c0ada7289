#include "tensors.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/tensor_math.hpp"
#include "streams.hpp"

namespace hl::python {
namespace {

nb::dlpack::dtype dlpack_type(DType dtype) {
  if (dtype == DType::BF16) return {static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
  if (dtype == DType::F32) return nb::dtype<float>();
  return dtype == DType::I32 ? nb::dtype<std::int32_t>() : nb::dtype<std::uint8_t>();
}

DType dtype_of(const nb::ndarray<nb::ro>& array) {
  for (const DType dtype : {DType::F32, DType::BF16, DType::I32, DType::U8}) {
    if (array.dtype() == dlpack_type(dtype)) return dtype;
  }
  throw TypeError("the array's elements must be float32, bfloat16, int32 or uint8");
}

Device device_of(const nb::ndarray<nb::ro>& array) {
  const int type = array.device_type();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Device::cpu();
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value)
    return Device::cuda(array.device_id());
  throw DeviceError("the array is on DLPack device type " + std::to_string(type) +
                    ", which is not the CPU or CUDA");
}

/// An object of the framework that shares the tensor's memory.
template <class Framework>
nb::object shared(const Tensor& tensor) {
  auto own = std::make_unique<Tensor>(tensor);
  const nb::capsule owner(own.get(), [](void* pointer) noexcept {
    retire(std::unique_ptr<Tensor>(static_cast<Tensor*>(pointer)));
  });
  const Tensor& kept = *own.release();
  const std::vector<std::size_t> shape(kept.shape().begin(), kept.shape().end());
  const Device device = kept.device();
  return nb::cast(nb::ndarray<Framework>(kept.raw_data(), shape.size(), shape.data(), owner,
                                         kept.strides().data(), dlpack_type(kept.dtype()),
                                         device.is_cpu() ? nb::device::cpu::value : nb::device::cuda::value,
                                         std::max(device.index(), 0)),
                  nb::rv_policy::reference);
}

}  // namespace

Borrowed::Borrowed(nb::handle source) {
  if (source.is_none()) return;
  if (!nb::try_cast(source, array, /*convert=*/false)) throw TypeError("the array cannot be shared");
  const auto rank = static_cast<std::ptrdiff_t>(array.ndim());
  tensor =
      Tensor::wrap(const_cast<void*>(array.data()), Shape(array.shape_ptr(), array.shape_ptr() + rank),
                   dtype_of(array), device_of(array), Shape(array.stride_ptr(), array.stride_ptr() + rank));
}

BorrowedRows::BorrowedRows(const nb::tuple& parts)
    : inputs(parts[0]),
      targets(parts[1]),
      weights(parts[3]),
      rows{inputs.tensor, targets.tensor, convert<float>(parts[2], "input_scale"), weights.tensor} {
  for (const nb::handle extra : nb::borrow<nb::tuple>(parts[4]))
    rows.extras.push_back(extras.emplace_back(extra).tensor);
}

void require_finite(const Tensor& tensor, std::string_view role) {
  if (!tensor.defined() || tensor.numel() == 0 || tensor.rank() == 0) return;
  if (tensor.dtype() != DType::F32 && tensor.dtype() != DType::BF16) return;
  if (std::isfinite(sum(tensor).item())) return;

  // The sum may also have overflowed.
  constexpr std::int64_t kPiece = std::int64_t{1} << 22U;
  const std::int64_t width = tensor.numel() / tensor.size(0);
  const std::int64_t rows = std::max<std::int64_t>(kPiece / width, 1);
  for (std::int64_t begin = 0; begin < tensor.size(0); begin += rows) {
    const std::vector<float> values =
        tensor.slice(0, begin, std::min(begin + rows, tensor.size(0))).to_vector();
    const auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
    if (bad == values.end()) continue;
    const std::int64_t at = bad - values.begin();
    throw DataError("row " + std::to_string(begin + at / width) + ", column " + std::to_string(at % width) +
                    " of the " + std::string(role) + " is " +
                    (std::isnan(*bad) ? "NaN" : "infinite, or too large for float32"));
  }
}

void require_finite(const Dataset& rows, std::string_view prefix) {
  require_finite(rows.inputs, std::string(prefix) + "inputs");
  require_finite(rows.targets, std::string(prefix) + "targets");
  for (std::size_t i = 0; i < rows.extras.size(); ++i)
    require_finite(rows.extras[i], std::string(prefix) + "extras[" + std::to_string(i) + "]");
}

nb::object tensor_object(Tensor tensor) { return make("Tensor", std::move(tensor)); }

nb::object numpy_object(const Tensor& tensor) { return shared<nb::numpy>(tensor); }

Stream stream_of(std::uintptr_t handle, Device device) {
  return Stream::wrap(reinterpret_cast<CUstream_st*>(handle), device);  // NOLINT(performance-no-int-to-ptr)
}

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("gpu", [](const Tensor& self) { return self.device().index(); })
      .def("numpy",
           [](const Tensor& self) {
             return numpy_object(finished(self.device(), [&] { return self.to(Device::cpu()); }));
           })
      .def("copy",
           [](const Tensor& self, bool to_cpu) {
             const bool moves = to_cpu && self.device().is_cuda();
             return finished(self.device(), [&] { return moves ? self.to(Device::cpu()) : self.clone(); });
           })
      .def("part", [](const Tensor& self, int axis, std::int64_t begin,
                      std::int64_t end) { return self.slice(axis, begin, end); })
      .def("copy_from",
           [](const Tensor& self, nb::handle source) {
             const Borrowed values(source);
             finished(self.device(), [&] {
               self.copy_from(values.tensor);
               return true;
             });
           })
      .def("order_before",
           [](const Tensor& self, std::uintptr_t stream) {
             stream_of(stream, self.device()).wait_for(Stream::current(self.device()));
           })
      .def("shared", &shared<nb::array_api>);
  module.def("tensor_from", [](nb::handle source) { return Borrowed(source).tensor.clone(); });
}

}  // namespace hl::python
