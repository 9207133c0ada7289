// hotloop-bandwidth: how near each memory-bound kernel comes to the card's own device-to-device copy, on
// tensors of 2^28 elements. Bytes count each input read once and each output written once.
#include <cstdio>
#include <functional>
#include <hotloop/hotloop.hpp>

#include "kernels/ops.hpp"
#include "kernels/scratch.hpp"
#include "tensor/gpu.hpp"
#include "timing.hpp"

namespace {

using hl::DType;
using hl::Reduction;
using hl::Tensor;
namespace math = hl::math;
namespace ops = hl::ops;

constexpr std::int64_t kWidth = 1024;
constexpr std::int64_t kRows = std::int64_t{1} << 18U;

class Table {
 public:
  /// The first row is the one that the others are compared with.
  void row(const std::string& name, std::int64_t bytes_per_element, const std::function<void()>& enqueue) {
    const double seconds = bench::median_seconds(0.01, [&](std::int64_t repeats) {
      for (std::int64_t i = 0; i < repeats; ++i) enqueue();
      hl::Stream::current(hl::Device::cuda()).synchronize();
    });
    const double rate = static_cast<double>(bytes_per_element * kRows * kWidth) / seconds;
    if (copy_rate_ == 0) copy_rate_ = rate;
    std::printf("%-36s %6.0f GB/s %4.0f %%\n", name.c_str(), rate / 1e9, 100 * rate / copy_rate_);
  }

 private:
  double copy_rate_ = 0;
};

void time_tensor_kernels(Table& table, const Tensor& source, DType dtype) {
  const std::string type = ", " + hl::to_string(dtype);
  const std::int64_t size = hl::size_of(dtype);
  const Tensor a = source.to(dtype);
  const Tensor b = a.clone();
  const Tensor out = a.clone();
  const Tensor columns = Tensor::zeros({kWidth});
  const Tensor rows = Tensor::zeros({kRows});
  const Tensor indices = Tensor::zeros({kRows}, DType::I32);

  table.row("add" + type, 3 * size, [&] { ops::arithmetic(math::Add{}, a, b, out); });
  table.row("add a row" + type, 2 * size, [&] { ops::arithmetic(math::Add{}, a, b.slice(0, 0, 1), out); });
  table.row("scale" + type, 2 * size, [&] { ops::arithmetic(math::Multiply{}, a, 0.5, out); });
  table.row("relu" + type, 2 * size, [&] { ops::activate(math::ReLU{}, a, out); });
  table.row("sigmoid" + type, 2 * size, [&] { ops::activate(math::Sigmoid{}, a, out); });
  table.row("tanh" + type, 2 * size, [&] { ops::activate(math::Tanh{}, a, out); });
  table.row("relu backward, bias gradient" + type, 3 * size,
            [&] { ops::activation_backward(math::ReLU{}, a, a, b, out, columns); });
  table.row("sum of all" + type, size,
            [&] { ops::reduce(Reduction::Sum, a.reshape({-1}), 0, rows.slice(0, 0, 1)); });
  table.row("sum of rows" + type, size, [&] { ops::reduce(Reduction::Sum, a, 1, rows); });
  table.row("sum of columns" + type, size, [&] { ops::reduce(Reduction::Sum, a, 0, columns); });
  table.row("argmax of rows" + type, size, [&] { ops::reduce(Reduction::ArgMax, a, 1, indices); });
  table.row("softmax" + type, 2 * size, [&] { ops::softmax(a, out); });
  table.row("cross-entropy" + type, 4 + size,
            [&] { ops::loss(math::CrossEntropy{}, source, indices, rows, out); });
  const math::Batching shuffled{kRows, kRows, 1, true, 1, math::Shuffle(kRows)};
  table.row("shuffled gather" + type, 2 * size, [&] { ops::gather({a}, shuffled, nullptr, {out}); });
}

void time_all() {
  const hl::Device device = hl::Device::cuda();
  std::printf("%s\n", device.name().c_str());
  const Tensor scratch = Tensor::zeros({hl::kFullScratchBytes}, DType::U8);
  const hl::ScratchScope lend(scratch);
  const Tensor a = Tensor::normal({kRows, kWidth}, 1);
  const Tensor b = Tensor::normal({kRows, kWidth}, 2);
  const Tensor rounded = a.to(DType::BF16);
  Table table;
  table.row("cudaMemcpyAsync", 8,
            [&] { hl::gpu::copy(b.raw_data(), a.raw_data(), 4 * a.numel(), hl::Stream::current(device)); });
  time_tensor_kernels(table, a, DType::F32);
  time_tensor_kernels(table, a, DType::BF16);
  table.row("fp32 to bf16", 6, [&] { ops::copy(a, rounded); });
  table.row("uniform", 4, [&] { ops::random(math::Uniform{0, 1, 1}, 3, b); });
  table.row("normal", 4, [&] { ops::random(math::Normal{}, 3, b); });
  const Tensor rows = Tensor::zeros({kRows});
  table.row("MSE", 10, [&] { ops::loss(math::MSE{}, a, b, rows, rounded); });

  const Tensor slots = Tensor::zeros({2, a.numel()});
  const Tensor state = Tensor::zeros({sizeof(math::StepState)}, DType::U8);
  const auto update = [&](const hl::AnyRule& rule) {
    ops::update(rule,
                {static_cast<math::StepState*>(state.raw_data()), nullptr, a.numel(), a.data<float>(), false,
                 b.data<float>(), slots.data<float>(), a.numel(), nullptr,
                 static_cast<math::Bf16*>(rounded.raw_data())},
                a.device());
  };
  table.row("SGD", 22, [&] { update(math::SGD{{}, 0.9F, 0.0F}); });
  table.row("Adam", 30, [&] { update(math::Adam{0.1F, 0.001F, 1e-8F}); });
}

}  // namespace

int main() {
  try {
    time_all();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hotloop-bandwidth: %s\n", error.what());
    return 1;
  }
}
