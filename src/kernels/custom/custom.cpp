#include "kernels/custom/custom.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "kernels/cpu/parallel.hpp"
#include "kernels/jit/module.hpp"
#include "kernels/rows/work.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl::custom {
namespace {

using math::i64;

constexpr i64 kRun = 256;
using Run = std::array<float, kRun>;

/// Calls `body(first, count)` on short runs, which the user's loops take in fp32.
template <class Body>
void for_runs(i64 elements, Body body) {
  cpu::parallel_for(elements, cpu::kGrain, [&](i64 begin, i64 end) {
    for (; begin < end; begin += kRun) body(begin, std::min(kRun, end - begin));
  });
}

const float* widened(const Tensor& tensor, i64 first, i64 count, Run& buffer) {
  const rows::Floats from = rows::floats(tensor);
  if (!from.bf16) return static_cast<const float*>(from.data) + first;
  for (i64 i = 0; i < count; ++i) buffer[i] = from[first + i];
  return buffer.data();
}

struct LossOnCpu {
  static constexpr bool kTakesLabels = false;
  const detail::Function* function;

  [[nodiscard]] float call(detail::Function::Loop loop, float output, float target) const {
    float result = 0.0F;
    loop(*function, &output, &target, &result, 1);
    return result;
  }
  [[nodiscard]] float value(float output, float target) const {
    return call(function->value, output, target);
  }
  [[nodiscard]] float derivative(float output, float target) const {
    return call(function->derivative, output, target);
  }
};

template <class... Arguments>
void launch(const detail::Function& function, bool is_loss, const std::string& kernel, Device device,
            i64 blocks, Arguments... arguments) {
  if constexpr (gpu::kCompiled) {
    std::vector<std::uint32_t> settings = function.settings;
    settings.push_back(0);  // Even an empty struct has a byte.
    std::array<void*, 1 + sizeof...(Arguments)> addresses{settings.data(), static_cast<void*>(&arguments)...};
    // The kernel's name tells a loss from an activation, and the settings are an argument.
    using Key = std::tuple<int, std::string, std::string, std::string>;
    thread_local std::map<Key, jit::Kernel, std::less<>> kept;
    const int index = device.index();
    const auto key = std::tie(index, kernel, function.name, function.source);
    auto found = kept.find(key);
    if (found == kept.end()) {
      const jit::Kernel made(program_source(function, is_loss), kernel.c_str(), {rows::Grid::kThreads},
                             device, jit::Math::Exact);
      found = kept.emplace(Key(key), made).first;
    }
    found->second.launch(blocks, addresses.data(), gpu::properties(device).architecture >= 90,
                         Stream::current(device));
  }
}

template <class... Tensors>
void launch_on_packs(const detail::Function& function, const char* pass, const Tensor& x,
                     const Tensors&... others) {
  const auto is_aligned = [](const Tensor& tensor) {
    return reinterpret_cast<std::uintptr_t>(tensor.raw_data()) % 16 == 0;
  };
  const i64 count = x.numel();
  launch(function, false, text(pass, "_", to_string(x.dtype())), x.device(),
         math::ceil_div<i64>(count * size_of(x.dtype()), 16 * rows::Grid::kThreads), count,
         (is_aligned(x) && ... && is_aligned(others)), x.raw_data(), others.raw_data()...);
}

}  // namespace

void activate(const detail::Function& function, const Tensor& input, const Tensor& output) {
  if (input.device().is_cuda()) return launch_on_packs(function, "forward", input, output);
  const rows::Floats to = rows::floats(output);
  for_runs(input.numel(), [&](i64 first, i64 count) {
    Run x{};
    Run y;
    function.value(function, widened(input, first, count, x), nullptr, y.data(), count);
    for (i64 i = 0; i < count; ++i) to.set(first + i, y[i]);
  });
}

void activation_backward(const detail::Function& function, const Tensor& input, const Tensor& output,
                         const Tensor& output_gradient, const Tensor& input_gradient) {
  if (input.device().is_cuda())
    return launch_on_packs(function, "backward", input, output, output_gradient, input_gradient);
  const rows::Floats dy = rows::floats(output_gradient);
  const rows::Floats dx = rows::floats(input_gradient);
  for_runs(input.numel(), [&](i64 first, i64 count) {
    Run x{};
    Run y;
    Run slopes;
    function.derivative(function, widened(input, first, count, x), widened(output, first, count, y),
                        slopes.data(), count);
    for (i64 i = 0; i < count; ++i) dx.set(first + i, dy[first + i] * slopes[i]);
  });
}

void loss(const detail::Function& function, Device device, std::int64_t width,
          const rows::LossTensors& batch) {
  const rows::Grid grid = rows::Grid::of(batch.rows, width);
  if (device.is_cuda()) return launch(function, true, "custom_loss", device, grid.blocks(), grid, batch);
  const rows::Loss<LossOnCpu> work{{&function}, batch};
  cpu::parallel_rows(batch.rows, 8 * width, [&](i64 row) { work(row, {width, 0, 1}); });
}

void update(const detail::Function& function, const rows::FlatParameters& flat, Device device) {
  launch(function, false, "custom_update", device,
         math::ceil_div<i64>(flat.count, i64{4} * rows::Grid::kThreads), flat);
}

std::string definition(const detail::Function& function, const std::string& alias) {
  // It stands apart from the library's names, as it does on the host.
  return text(
      "#include \"kernels/custom/prelude.cuh\"\n#define pow signed_power\n#define powf signed_power\n",
      "namespace user_", alias, " { struct ", function.name, " {\n",
      "static constexpr bool kTakesLabels = false;\n", function.source, "\n}; }\n#undef pow\n#undef powf\n",
      "namespace hl::custom { using ", alias, " = user_", alias, "::", function.name, "; }\n");
}

std::string program_source(const detail::Function& function, bool is_loss) {
  return text(is_loss ? "#define HL_CUSTOM_LOSS\n" : "",
              function.update != nullptr ? "#define HL_CUSTOM_UPDATE\n" : "",
              definition(function, "Function"), "#include \"kernels/custom/kernels.cuh\"\n");
}

}  // namespace hl::custom
