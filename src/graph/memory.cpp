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

namespace graph {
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

struct Lifetime {
  std::size_t birth;  ///< The first node that uses the value, and the last.
  std::size_t death;
  bool is_fed;  ///< The caller writes it before the first node.
  Shape shape;
  DType dtype;
  std::int64_t offset = 0;
};

std::map<Value, Lifetime> lifetimes(const Graph& graph, const Frame& frame, const MemoryOptions& options) {
  std::map<Value, Lifetime> result;
  const auto touch = [&](Value value, std::size_t now, bool reads) {
    if (value == 0 || frame.tensors[value].defined()) return;
    Type type = graph.types[value];
    std::ranges::replace(type.shape, kRows, options.rows);
    result
        .try_emplace(value, Lifetime{now, now, reads, type.shape, type.dtype.value_or(options.compute_type)})
        .first->second.death = now;
  };
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const Value value : graph.nodes[i].inputs) touch(value, i, /*reads=*/true);
    for (const Value value : graph.nodes[i].outputs) touch(value, i, /*reads=*/false);
  }
  for (const Value value : options.results) touch(value, graph.nodes.size(), /*reads=*/true);
  return result;
}

}  // namespace

void allocate(const Graph& graph, Frame& frame, const MemoryOptions& options) {
  std::map<Value, Lifetime> values = lifetimes(graph, frame, options);
  std::vector<std::vector<Lifetime*>> born(graph.nodes.size() + 1);
  std::vector<std::vector<Lifetime*>> dying(born.size());
  for (auto& [value, own] : values) {
    born[own.birth].push_back(&own);
    if (options.reuses) dying[own.death].push_back(&own);
  }
  Arena arena;
  for (std::size_t now = 0; now < born.size(); ++now) {
    for (Lifetime* own : born[now])
      own->offset = arena.take(checked_count("Trainer", own->shape) * size_of(own->dtype), own->is_fed);
    for (const Lifetime* own : dying[now]) arena.release(own->offset);
  }

  frame.memory = (options.lasts ? lasting_zeros : Tensor::empty)({arena.bytes()}, DType::U8, options.device);
  for (const auto& [value, own] : values)
    frame.tensors[value] =
        Tensor::wrap(frame.memory.data<std::uint8_t>() + own.offset, own.shape, own.dtype, options.device);
}

}  // namespace graph
}  // namespace hl
