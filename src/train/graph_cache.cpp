#include "train/graph_cache.hpp"

#include <algorithm>

#include "kernels/dataset_parts.hpp"

namespace hl {

StepGraphs::StepGraphs(Device device, std::int64_t longest, const std::function<void(std::int64_t)>& enqueue)
    : device_(device) {
  for (std::int64_t steps = 1; steps <= longest; steps *= 4) {
    runs_.push_back({steps, gpu::Graph(device, [&] { enqueue(steps); })});
  }
  std::ranges::reverse(runs_);
}

void StepGraphs::launch(std::int64_t steps) const {
  const Stream stream = Stream::current(device_);
  for (const Run& run : runs_) {
    for (; steps >= run.steps; steps -= run.steps) run.graph.launch(stream);
  }
}

DataKey::DataKey(const Dataset& data, const math::Batching& batching)
    : words_{batching.rows,
             batching.window,
             batching.shuffled ? 1 : 0,
             math::bit_cast<math::i32>(data.input_scale),
             reinterpret_cast<std::intptr_t>(expansion_of(data).features),
             reinterpret_cast<std::intptr_t>(expansion_of(data).table)} {
  for (const Tensor* matrix : parts_of(data)) {
    if (!matrix->defined()) continue;
    words_.insert(words_.end(),
                  {reinterpret_cast<std::intptr_t>(matrix->raw_data()),
                   static_cast<std::int64_t>(matrix->dtype()), matrix->strides()[0], matrix->strides()[1]});
  }
}

}  // namespace hl
