// Prints a tensor. Only the elements that are shown leave the device.
#include <ostream>

#include "hotloop/tensor.hpp"
#include "tensor/checks.hpp"

namespace hl {
namespace {

constexpr std::int64_t kLongestWholeAxis = 10;
constexpr std::int64_t kShownAtEachEnd = 3;

/// Prints a view whose axes before `axis` have extent 1.
void print_axis(std::ostream& out, const Tensor& view, int axis) {
  if (axis == view.rank()) {
    if (is_float(view.dtype())) {
      out << view.item();
    } else {
      out << static_cast<std::int64_t>(view.item());
    }
    return;
  }
  const std::int64_t extent = view.size(axis);
  const std::string separator =
      axis + 1 == view.rank() ? ", " : ",\n" + std::string(static_cast<std::size_t>(axis) + 1, ' ');
  out << '[';
  for (std::int64_t i = 0; i < extent; ++i) {
    if (i > 0) out << separator;
    if (extent > kLongestWholeAxis && i == kShownAtEachEnd) {
      out << "..." << separator;
      i = extent - kShownAtEachEnd;
    }
    print_axis(out, view.slice(axis, i, i + 1), axis + 1);
  }
  out << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << "undefined tensor";
  print_axis(out, tensor, 0);
  return out << ' ' << to_string(tensor.dtype()) << ' ' << to_string(tensor.shape()) << ' '
             << to_string(tensor.device());
}

}  // namespace hl
