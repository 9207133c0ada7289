// The kinds of node that traced operations and derivative rules are made of. nodes.hpp says what a kind has.
// Axes count from 0.
#pragma once

#include <bit>
#include <map>
#include <memory>

#include "graph/type.hpp"
#include "kernels/formula/formula.hpp"
#include "kernels/jobs.hpp"
#include "kernels/rows/images.hpp"

namespace hl::detail::graph {

class Call;
struct Frame;
class Site;
struct Term;

/// The same fp32 number everywhere.
struct Constant {
  float number;
  Shape shape{};

  bool operator==(const Constant& other) const {
    return std::bit_cast<math::u32>(number) == std::bit_cast<math::u32>(other.number) && shape == other.shape;
  }
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
};

/// An fp32 scalar: 1 if the pass trains, and otherwise 0.
struct Training {
  static Types types(const Types& inputs);
  static void run(const Call& call);
};

/// New fp32 numbers in each pass: standard normal ones, or uniform in [0, 1).
struct Random {
  bool is_normal;
  Shape shape;
  std::uint64_t purpose;  ///< Tells the nodes of one layer apart.

  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
};

/// Its inputs broadcast to each other and to `shape`. It gives fp32.
struct Elementwise {
  math::Step step;
  Shape shape{};

  bool operator==(const Elementwise&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  [[nodiscard]] Term forward(const Site& site, std::size_t input, const Term& tangent) const;
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

// These two cost nothing where the memory plan lets the result share the input's memory.

struct Convert {
  std::optional<DType> dtype;
  bool stops_gradient = false;

  bool operator==(const Convert&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  static void run(const Call& call);
  [[nodiscard]] Term forward(const Site& site, std::size_t input, const Term& tangent) const;
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

struct Reshape {
  Shape shape;

  bool operator==(const Reshape&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  static void run(const Call& call);
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  static Term reverse(const Site& site, std::size_t input, const Term& upstream);
};

struct Transpose {
  int first, second;

  bool operator==(const Transpose&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  static Term reverse(const Site& site, std::size_t input, const Term& upstream);
};

struct Slice {
  int axis;
  std::int64_t begin, end;

  bool operator==(const Slice&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// What fuse_elementwise leaves of a run of nodes. All its outputs are results.
struct ElementwiseRun {
  std::shared_ptr<const formula::Formula> formula;
  std::map<std::size_t, Slice> slices;  ///< For the inputs of which it reads a part.

  void run(const Call& call) const;
};

/// Lays each input at its offset along the axis, in rising order. What they leave of `length` is zero.
struct Concat {
  int axis;
  Shape offsets;
  std::int64_t length;

  bool operator==(const Concat&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  [[nodiscard]] Term forward(const Site& site, std::size_t input, const Term& tangent) const;
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// It keeps the axis, and gives fp32, or int32 for ArgMax.
struct Reduce {
  Reduction reduction;
  int axis;

  bool operator==(const Reduce&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  [[nodiscard]] Term forward(const Site& site, std::size_t input, const Term& tangent) const;
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// Picks along an axis of x by fp32 indices, whose shape is that of x on the other axes.
struct Gather {
  int axis;

  bool operator==(const Gather&) const = default;
  static Types types(const Types& inputs);
  void run(const Call& call) const;
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// The transpose of Gather: adds each element of x to zeros, at its index along an axis of that length.
struct Scatter {
  int axis;
  std::int64_t length;

  bool operator==(const Scatter&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// A product of the last two axes, for each index of the others, which both inputs share.
struct BatchedProduct {
  bool transposes_a = false;
  bool transposes_b = false;

  bool operator==(const BatchedProduct&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// Relates images, a weight of [filters, channels, height, width], and the features that those make.
struct Convolution {
  using enum rows::Convolved;
  rows::Window window;
  std::int64_t filters;
  rows::Convolved gives = Features;
  bool relu = false;  ///< As for a Product.

  bool operator==(const Convolution&) const = default;
  /// Otherwise it has kernels of its own, and needs no working memory.
  [[nodiscard]] bool unfolds(const Frame& frame, DType dtype, Device device) const;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  [[nodiscard]] Term forward(const Site& site, std::size_t input, const Term& tangent) const;
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// The mean of x over each window; or, given a second input, x where that is largest.
struct Pool {
  rows::Window window;
  bool is_transposed = false;  ///< It goes from the windows back to the image.

  bool operator==(const Pool&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

}  // namespace hl::detail::graph
