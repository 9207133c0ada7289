// Lays out a pass's values in one allocation. Those that are never alive together may share memory.
#pragma once

#include "graph/frame.hpp"

namespace hl::detail::graph {

struct MemoryOptions {
  std::int64_t rows;
  DType compute_type;
  Device device;
  /// The nodes run one after another, so a value dies with the last node that reads it.
  bool reuses = true;
  /// The memory serves many calls, on any stream.
  bool lasts = false;
  Values fed{};      ///< These get memory even if no node reads them.
  Values results{};  ///< These are read after the last node.
};

/// Gives a tensor to each value that a node uses and the frame lacks. Those that no node makes are alive from
/// the start, for the caller to fill.
void allocate(const Graph& graph, Frame& frame, const MemoryOptions& options);

}  // namespace hl::detail::graph

namespace hl {

/// Zeros that any stream may use, and that outlive the stream that is current now.
[[nodiscard]] Tensor lasting_zeros(Shape shape, DType dtype, Device device);

}  // namespace hl
