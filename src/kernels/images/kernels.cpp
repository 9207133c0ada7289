#include "kernels/images/kernels.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "kernels/scratch.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl::images {
namespace {

constexpr std::array kOfConvolution{"make_features", "make_images", "make_weight", "add_splits"};
constexpr std::array kOfPooling{"pool", "spread"};
constexpr int kPoolingThreads = 256;

}  // namespace

bool has_kernels(const rows::Window& window, DType dtype, Device device) {
  if (!device.is_cuda() || dtype != DType::BF16 || window.taps() > Patches::kWidestChunk) return false;
  const int architecture = gpu::properties(device).architecture;
  return architecture >= 80 && jit::compiler_problem(architecture).empty();
}

std::string program_source(const rows::Window& window, i32 filters, int architecture) {
  const auto slide = [](rows::Slide own) {
    return text("{", own.pixels, ", ", own.taps, ", ", own.stride, ", ", own.padding, "}");
  };
  return text("#include \"kernels/images/plan.hpp\"\n", "constexpr bool kHopper = ", architecture >= 90,
              ";\nconstexpr hl::rows::Window kWindow{", window.channels, ", ", slide(window.down), ", ",
              slide(window.across), "};\nconstexpr int kFilters = ", filters, ";\n#include \"kernels/images/",
              filters > 0 ? "convolution" : "pooling", ".cuh\"\n");
}

Kernels::Kernels(const rows::Window& window, i32 filters, Device device)
    : window_(window), filters_(filters), device_(device) {
  const std::string source = program_source(window, filters, gpu::properties(device).architecture);
  const auto load = [&](const auto& names, int threads) {
    for (std::size_t i = 0; i < names.size(); ++i)
      kernels_[i] = jit::Kernel(source, names[i], {threads}, device, jit::Math::Exact);
  };
  filters > 0 ? load(kOfConvolution, kThreads) : load(kOfPooling, kPoolingThreads);
}

const Kernels& Kernels::of(const rows::Window& window, i32 filters, Device device) {
  using Words = std::array<i32, sizeof(window) / sizeof(i32)>;
  static std::mutex mutex;
  static std::map<std::tuple<Words, i32, int>, Kernels> all;
  const std::tuple key{std::bit_cast<Words>(window), filters, device.index()};
  const std::scoped_lock lock(mutex);
  const auto found = all.find(key);
  return found != all.end() ? found->second
                            : all.emplace(key, Kernels(window, filters, device)).first->second;
}

void Kernels::launch(std::size_t kernel, i64 blocks, void* first, void* second) const {
  std::array parameters{first, second};
  kernels_[kernel].launch(blocks, parameters.data(), gpu::properties(device_).architecture >= 90,
                          Stream::current(device_));
}

void Kernels::convolve(rows::Convolved gives, Arguments arguments) const {
  const auto kernel = static_cast<std::size_t>(gives);
  const Patches patches{window_, filters_, gives == rows::Convolved::Images};
  const i64 turns = math::ceil_div<i64>(arguments.images * patches.positions(), kThreads);
  if (gives != rows::Convolved::Weight) return launch(kernel, turns * patches.groups(), &arguments);

  // As few splits as give each the same, least, number of turns.
  constexpr i64 kBlocksWanted = 264;
  const i64 pieces = i64{patches.groups()} * patches.chunks();
  const i64 weights = i64{filters_} * window_.channels * window_.taps();
  const i64 splits = math::ceil_div(turns, math::ceil_div(turns, std::max<i64>(kBlocksWanted / pieces, 1)));
  const Tensor parts = scratch(splits > 1 ? splits * weights * size_of(DType::F32) : 0, device_);
  arguments.splits = static_cast<i32>(splits);
  arguments.parts = static_cast<float*>(parts.raw_data());
  launch(kernel, pieces * splits, &arguments);
  if (splits > 1) launch(kernel + 1, math::ceil_div<i64>(weights, kAddedTogether), &arguments);
}

void Kernels::pool(rows::Pool work, bool spreads, i64 images) const {
  i64 stops = images * window_.channels * window_.stops();
  launch(spreads ? 1 : 0, math::ceil_div<i64>(stops, kPoolingThreads), &work, &stops);
}

}  // namespace hl::images
