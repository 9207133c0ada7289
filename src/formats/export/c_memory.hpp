// Where a C function keeps the values of one row: parameters in static arrays, and the rest in buffers on the
// stack, which serve again once their value has been read for the last time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/export/frozen.hpp"

namespace hl::io::c {

/// An expression for each axis.
using Indices = std::vector<std::string>;

class Memory {
 public:
  /// The names of static arrays begin with `stem`.
  Memory(const FrozenModel& model, std::string stem);

  /// With one row.
  [[nodiscard]] Shape shape(graph::Value value) const { return graph::with_rows(model_.shape(value), 1); }
  [[nodiscard]] std::int64_t count(graph::Value value) const { return graph::count_of(model_.shape(value)); }

  /// The array that holds a value. A node's result gets its buffer when it is first named.
  std::string name(graph::Value value);
  /// One element, by the last of the indices. Axes of extent 1 ignore theirs, and so broadcast.
  std::string at(graph::Value value, const Indices& indices) { return at(value, shape(value), indices); }
  /// The same, as if the value had that shape.
  std::string at(graph::Value value, const Shape& view, const Indices& indices);

  /// Counts one node's reading of a value.
  void release(graph::Value value);
  [[nodiscard]] bool will_be_read(graph::Value value) const { return reads_[owners_[value]] > 0; }

  [[nodiscard]] const std::string& static_arrays() const { return arrays_; }
  /// The declarations of the buffers, as lines of the function.
  [[nodiscard]] std::string buffers() const;

 private:
  struct Buffer {
    std::int64_t count;
    graph::Value holds;  ///< 0 if it is free.
  };
  std::string take_buffer(graph::Value value);

  const FrozenModel& model_;
  std::string stem_;
  graph::Values owners_;    ///< A Reshape's result lies where its input does.
  std::vector<int> reads_;  ///< Those still to come, by owner.
  std::map<graph::Value, std::string> names_;
  std::vector<Buffer> buffers_;
  std::string arrays_;
  int array_count_ = 0;
};

}  // namespace hl::io::c
