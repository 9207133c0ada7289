#include "graph/memory.hpp"

#include <algorithm>
#include <map>

#include "tensor/checks.hpp"

namespace hl {

Tensor lasting_zeros(Shape shape, DType dtype, Device device) {
  const Stream default_stream = Stream::wrap(nullptr, device);
  const StreamScope scope(default_stream);
  Tensor zeros = Tensor::zeros(std::move(shape), dtype, device);
  default_stream.synchronize();
  return zeros;
}

namespace detail::graph {
namespace {

/// Hands out offsets: each is the first gap that is large enough.
class Arena {
 public:
  /// What is `untouched` shares with nothing that came before.
  std::int64_t take(std::int64_t bytes, bool untouched) {
    constexpr std::int64_t kAlignment = 256;
    bytes = math::round_up<std::int64_t>(std::max<std::int64_t>(bytes, 1), kAlignment);
    std::int64_t offset = 0;
    for (const auto& [begin, end] : alive_) {
      if (begin - offset >= bytes) break;
      offset = end;
    }
    if (untouched) offset = bytes_;
    alive_[offset] = checked_count("Trainer", {offset + bytes});
    bytes_ = std::max(bytes_, offset + bytes);
    return offset;
  }
  void release(std::int64_t offset) { alive_.erase(offset); }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

 private:
  std::map<std::int64_t, std::int64_t> alive_;
  std::int64_t bytes_ = 0;
};

/// What the plan knows of a value that needs memory.
struct Block {
  Shape shape{};
  DType dtype = DType::F32;
  std::int64_t offset = -1;  ///< Negative until it is placed.
  std::size_t last_use = 0;  ///< The number of the node.
};

}  // namespace

void allocate(const Graph& graph, Frame& frame, const MemoryOptions& options) {
  std::vector<Block> blocks(graph.types.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const Value value : graph.nodes[i].inputs) blocks[value].last_use = i;
    for (const Value value : graph.nodes[i].outputs) blocks[value].last_use = i;
  }
  for (const Value value : options.results) blocks[value].last_use = graph.nodes.size();

  Arena arena;
  const auto place = [&](Value value, bool is_fed) {
    Block& own = blocks[value];
    if (value == 0 || own.offset >= 0 || frame.tensors[value].defined()) return;
    own.shape = graph.types[value].shape;
    std::ranges::replace(own.shape, kRows, options.rows);
    own.dtype = graph.types[value].dtype.value_or(options.compute_type);
    own.offset = arena.take(checked_count("Trainer", own.shape) * size_of(own.dtype), is_fed);
  };
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const Value value : node.inputs) place(value, /*is_fed=*/true);
    for (const Value value : node.outputs) place(value, /*is_fed=*/false);
    for (const Values* used : {&node.inputs, &node.outputs}) {
      for (const Value value : *used) {
        if (options.reuses && blocks[value].last_use == i) arena.release(blocks[value].offset);
      }
    }
  }

  frame.memory = (options.lasts ? lasting_zeros : Tensor::empty)({arena.bytes()}, DType::U8, options.device);
  for (Value value = 1; value < blocks.size(); ++value) {
    Block& own = blocks[value];
    if (own.offset < 0) continue;
    frame.tensors[value] = Tensor::wrap(frame.memory.data<std::uint8_t>() + own.offset, std::move(own.shape),
                                        own.dtype, options.device);
  }
}

}  // namespace detail::graph
}  // namespace hl
