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

/// What the plan knows of a value.
struct Block {
  Value owner = 0;  ///< The value whose memory it has: itself, unless it is another in a new shape.
  DType dtype = DType::F32;
  std::int64_t offset = -1;  ///< Negative until it is placed.
  std::size_t last_use = 0;  ///< The number of the node.
};

std::vector<Block> blocks_of(const Graph& graph, const Frame& frame, const MemoryOptions& options) {
  std::vector<Block> blocks;
  for (Value value = 0; value < graph.types.size(); ++value) {
    const Tensor& given = frame.tensors[value];
    blocks.push_back(
        {value, given.defined() ? given.dtype() : graph.types[value].dtype.value_or(options.compute_type)});
  }
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.may_share_memory() && !frame.tensors[node.outputs[0]].defined()) {
      const Value source = node.inputs[0];
      Block& own = blocks[node.outputs[0]];
      if (own.dtype == blocks[source].dtype || (own.dtype == DType::F32 && frame.exact[source].defined()))
        own.owner = blocks[source].owner;
    }
    for (const Value value : node.inputs) blocks[blocks[value].owner].last_use = i;
    for (const Value value : node.outputs) blocks[blocks[value].owner].last_use = i;
  }
  for (const Value value : options.results) blocks[blocks[value].owner].last_use = graph.nodes.size();
  return blocks;
}

}  // namespace

void allocate(const Graph& graph, Frame& frame, const MemoryOptions& options) {
  std::vector<Block> blocks = blocks_of(graph, frame, options);
  const auto shape_of = [&](Value value) { return with_rows(graph.types[value].shape, options.rows); };
  Arena arena;
  const auto place = [&](Value value, bool is_fed) {
    Block& own = blocks[value];
    if (value == 0 || own.owner != value || own.offset >= 0 || frame.tensors[value].defined()) return;
    own.offset = arena.take(checked_count("Trainer", shape_of(value)) * size_of(own.dtype), is_fed);
  };
  for (const Value value : options.fed) place(value, /*is_fed=*/true);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const Value value : node.inputs) place(value, /*is_fed=*/true);
    const auto* convolution = node.as<Convolution>();
    const bool needs_result_alone =
        convolution != nullptr && !convolution->unfolds(frame, options.compute_type, options.device);
    for (const Value value : std::span(node.outputs).first(needs_result_alone ? 1 : node.outputs.size()))
      place(value, /*is_fed=*/false);
    for (const Values* used : {&node.inputs, &node.outputs}) {
      for (const Value value : *used) {
        const Block& owner = blocks[blocks[value].owner];
        if (options.reuses && owner.last_use == i) arena.release(owner.offset);
      }
    }
  }

  frame.memory = (options.lasts ? lasting_zeros : Tensor::empty)({arena.bytes()}, DType::U8, options.device);
  for (Value value = 1; value < blocks.size(); ++value) {
    const Block& own = blocks[value];
    const std::int64_t offset = blocks[own.owner].offset;
    if (offset < 0 && own.owner == value) continue;
    const bool is_exact = own.dtype == DType::F32 && frame.exact[own.owner].defined();
    void* data = offset >= 0 ? frame.memory.data<std::uint8_t>() + offset
                             : (is_exact ? frame.exact : frame.tensors)[own.owner].raw_data();
    frame.tensors[value] = Tensor::wrap(data, shape_of(value), own.dtype, options.device);
  }
}

}  // namespace detail::graph
}  // namespace hl
