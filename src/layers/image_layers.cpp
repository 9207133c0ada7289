#include "hotloop/image_layers.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

Unflatten::Unflatten(Shape shape) : shape_(std::move(shape)) {
  if (shape_.empty() || std::ranges::min(shape_) < 1)
    throw ValueError(text(name(), ": needs extents of at least 1"));
}

Var Unflatten::forward(Var x) {
  Shape shape = shape_;
  shape.insert(shape.begin(), kRows);
  return x.reshape(shape);
}

std::string Unflatten::name() const { return text("Unflatten(", to_string(shape_), ")"); }
std::optional<std::int64_t> Unflatten::input_width() const { return checked_count("Unflatten", shape_); }

Conv2d::Conv2d(std::int64_t channels, std::int64_t filters, std::int64_t size, Conv2dOptions options)
    : channels_(channels), filters_(filters), size_(size), options_(options) {
  if (std::min({channels, filters, size}) < 1)
    throw ValueError(text(name(), ": the channels, the filters and the size must be at least 1"));
}

Var Conv2d::forward(Var x) {
  const Initializer usual = init::uniform(1.0 / std::sqrt(checked_count(name(), {channels_, size_, size_})));
  const Var weight = parameter("weight", {filters_, channels_, size_, size_}, usual);
  return options_.bias
             ? conv2d(x, weight, parameter("bias", {filters_}, usual), options_.stride, options_.padding)
             : conv2d(x, weight, options_.stride, options_.padding);
}

std::string Conv2d::name() const { return text("Conv2d(", channels_, ", ", filters_, ", ", size_, ")"); }

Var detail::Pool2d::forward(Var x) {
  return takes_maximum_ ? max_pool2d(x, size_, options_.stride, options_.padding)
                        : avg_pool2d(x, size_, options_.stride, options_.padding);
}

std::string detail::Pool2d::name() const {
  return text(takes_maximum_ ? "Max" : "Avg", "Pool2d(", size_, ")");
}

}  // namespace hl
