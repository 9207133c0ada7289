// A convolution unfolds its images into patches, so that it and both its gradients are one product each. In
// bf16 a GPU has kernels for the purpose instead, and in fp32 the CPU has.
#include <algorithm>
#include <array>

#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/cpu/images.hpp"
#include "kernels/images/kernels.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "tensor/gpu.hpp"

namespace hl::detail::graph {
namespace {

enum ConvolutionOutput : std::uint8_t { Patches = 1, ByStop };

Shape images_of(const rows::Window& window, std::int64_t count) {
  return {count, window.channels, window.down.pixels, window.across.pixels};
}
Shape stops_of(const rows::Window& window, std::int64_t count, std::int64_t channels) {
  return {count, channels, window.down.stops(), window.across.stops()};
}

bool has_kernels(const rows::Window& window, const Frame& frame, DType dtype, Device device) {
  if constexpr (gpu::kCompiled) return frame.generates_kernels && images::has_kernels(window, dtype, device);
  return false;
}

bool is_fp32_on_cpu(DType dtype, Device device) { return dtype == DType::F32 && !device.is_cuda(); }
bool is_fp32_on_cpu(const Call& call) {
  return std::ranges::all_of(
      std::array{&call.output(0), &call.input(0), &call.input(1)},
      [](const Tensor* own) { return !own->defined() || is_fp32_on_cpu(own->dtype(), own->device()); });
}
float* data_of(const Tensor& tensor) { return static_cast<float*>(tensor.raw_data()); }

/// Null if the node does without.
const images::Kernels* kernels_of([[maybe_unused]] const Call& call) {
  if constexpr (gpu::kCompiled) {
    const auto* convolution = call.node().as<Convolution>();
    const auto* pool = call.node().as<Pool>();
    if (convolution == nullptr && pool == nullptr) return nullptr;
    const rows::Window& window = pool != nullptr ? pool->window : convolution->window;
    const Tensor& first = call.input(0);
    const Tensor& second = call.input(1);
    if (has_kernels(window, call.frame(), first.dtype(), first.device()) &&
        (!second.defined() || second.dtype() == first.dtype()))
      return &images::Kernels::of(window, pool != nullptr ? 0 : static_cast<math::i32>(convolution->filters),
                                  first.device());
  }
  return nullptr;
}

}  // namespace

void compile_image_kernels(const Call& call) { static_cast<void>(kernels_of(call)); }

bool Convolution::unfolds(const Frame& frame, DType dtype, Device device) const {
  if (is_fp32_on_cpu(dtype, device)) return !cpu::ConvolutionJob::serves(window, filters);
  return !has_kernels(window, frame, dtype, device);
}

Types Convolution::types(const Types& inputs) const {
  const std::int64_t count = inputs[0].shape[0];
  return {{gives == Features ? stops_of(window, count, filters)
           : gives == Images ? images_of(window, count)
                             : Shape{filters, window.channels, window.down.taps, window.across.taps}},
          {{count, window.stops(), window.channels * window.taps()}},
          {{count, window.stops(), filters}}};
}

void Convolution::run(const Call& call) const {
  const Tensor& result = call.output(0);
  if (!result.defined()) return;
  const Tensor& first = call.input(0);
  if (first.numel() == 0) return ops::copy(0.0, result);
  if constexpr (gpu::kCompiled) {
    if (const images::Kernels* kernels = kernels_of(call)) {
      return kernels->convolve(gives, {static_cast<const math::u16*>(first.raw_data()),
                                       static_cast<const math::u16*>(call.input(1).raw_data()),
                                       static_cast<const math::Bf16*>(call.input(2).raw_data()),
                                       rows::floats(result), first.size(0), relu, 1, nullptr});
    }
  }
  const Tensor& images = gives == Images ? result : call.input(0);
  const Tensor weight = (gives == Weight ? result : call.input(1)).reshape({filters, -1});
  const Tensor features = (gives == Features ? result : call.input(gives == Images ? 0 : 1))
                              .reshape({-1, filters, window.stops()});
  if (is_fp32_on_cpu(call) && cpu::ConvolutionJob::serves(window, filters)) {
    return cpu::run(cpu::ConvolutionJob{window, gives, images.size(0), filters, data_of(images),
                                        data_of(weight), data_of(features), data_of(call.input(2)), relu});
  }
  const Tensor patches = as_matrix(call.output(Patches));
  const Tensor by_stop = as_matrix(call.output(ByStop));
  const Precision precision = call.frame().precision;

  if (gives != Images)
    rows::run(result.device(), patches.size(0), window.channels,
              rows::Unfold{window, rows::floats(images), rows::floats(patches)});
  if (gives == Features) {
    ops::matmul(patches, weight.transpose(), by_stop, {precision, call.input(2), relu});
    return ops::copy(call.output(ByStop).transpose(), features);
  }
  ops::copy(features.transpose(), call.output(ByStop));
  // For so long a sum with so few results, cuBLAS is several times slower in tf32 than in fp32.
  if (gives == Weight) return ops::matmul(by_stop.transpose(), patches, weight);
  ops::matmul(by_stop, weight, patches, {precision});
  rows::run(as_matrix(images), rows::Fold{window, rows::floats(images), rows::floats(patches)});
}

Term Convolution::forward(const Site& site, std::size_t input, const Term& tangent) const {
  return input == 2 ? reshaped(tangent, {filters, 1, 1}) : site.again(input, tangent);
}

Term Convolution::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  if (input == 2) {
    const Term by_image =
        reduced(Reduction::Sum, reshaped(upstream, {upstream.shape()[0], filters, window.stops()}), 2);
    return reshaped(by_image, {upstream.shape()[0], filters});
  }
  const auto of = [&](rows::Convolved wanted, const Term& a, const Term& b) {
    return make(Convolution{window, filters, wanted}, {a, b});
  };
  const Term other = site.input(1 - input);
  if (gives == Features) return input == 0 ? of(Images, upstream, other) : of(Weight, other, upstream);
  if (gives == Images) return input == 0 ? of(Features, upstream, other) : of(Weight, upstream, other);
  return of(input == 0 ? Images : Features, other, upstream);
}

Types Pool::types(const Types& inputs) const {
  const Shape stops = stops_of(window, inputs[0].shape[0], window.channels);
  if (!is_transposed) return {{stops, inputs[0].dtype}};
  Types result{{images_of(window, stops[0]), inputs[0].dtype}};
  if (inputs.size() > 1 && !window.covers_each_pixel_once()) result.push_back({stops, DType::I32});
  return result;
}

void Pool::run(const Call& call) const {
  const Tensor& result = call.output(0);
  if (!result.defined()) return;
  if (is_fp32_on_cpu(call) && result.numel() > 0) {
    return cpu::run(cpu::PoolJob{window, is_transposed, result.size(0) * window.channels,
                                 data_of(call.input(1)), data_of(is_transposed ? result : call.input(0)),
                                 data_of(is_transposed ? call.input(0) : result)});
  }
  const rows::Floats guide = rows::floats(call.input(1));
  const rows::Floats from = rows::floats(call.input(0));
  if (!is_transposed || window.covers_each_pixel_once()) {
    const Tensor& pooled = is_transposed ? call.input(0) : result;
    const rows::Pool work{window, guide, is_transposed ? rows::floats(result) : from, rows::floats(pooled),
                          nullptr};
    if constexpr (gpu::kCompiled) {
      const images::Kernels* kernels = result.numel() > 0 ? kernels_of(call) : nullptr;
      if (kernels != nullptr) return kernels->pool(work, is_transposed, result.size(0));
    }
    return is_transposed ? rows::run(as_matrix(pooled), rows::Spread{work})
                         : rows::run(as_matrix(pooled), work);
  }
  auto* choices = static_cast<math::i32*>(call.output(1).raw_data());
  if (choices != nullptr) rows::run(as_matrix(call.output(1)), rows::Pool{window, guide, {}, {}, choices});
  rows::run(as_matrix(result), rows::Unpool{window, choices, rows::floats(result), from});
}

Term Pool::forward(const Site& site, std::size_t input, const Term& tangent) {
  return input == 0 ? site.again(0, tangent) : Term();
}

Term Pool::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  if (input != 0) return {};
  const Pool back{window, !is_transposed};
  return site.input(1).is_value() ? make(back, {upstream, site.input(1)}) : make(back, {upstream});
}

}  // namespace hl::detail::graph
