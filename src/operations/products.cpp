// Matrix products, convolution and pooling.
#include <algorithm>

#include "operations/operation.hpp"
#include "tensor/text.hpp"

namespace hl::operations {
namespace {

/// Pixels and taps are counted in 32 bits.
constexpr std::int64_t kLongestSide = 1 << 14;

Term product(const Term& a, const Term& b) {
  const Shape left = a.shape();
  const Shape right = b.shape();
  require_shape(left.size() >= 2 && right.size() >= 2 && left.back() == right.end()[-2],
                "needs [..., m, k] and [..., k, n]");
  if (right.size() == 2) return graph::make(graph::Product{}, {rounded(a), rounded(b)});
  const Shape batch = common_shape({{left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}});
  const auto repeated = [&](const Term& x, const Shape& own) {
    Shape shape = batch;
    shape.insert(shape.end(), own.end() - 2, own.end());
    return rounded(conformed(x, shape));
  };
  return graph::make(graph::BatchedProduct{}, {repeated(a, left), repeated(b, right)});
}

Term linear(const Given& given) {
  const Shape weight = given[1].shape();
  require_shape(given[0].rank() >= 2 && weight.size() == 2 && weight[1] == given[0].shape().back(),
                "needs [..., inputs] and a weight of [outputs, inputs]");
  const Term y = graph::make(graph::Product{.transposes_b = true}, {rounded(given[0]), rounded(given[1])});
  if (given.operands.size() == 2) return y;
  require_shape(given[2].shape() == Shape{weight[0]}, "the bias must be [outputs]");
  return y + given[2];
}

rows::Window window_on(const Term& images, std::int64_t height, std::int64_t width, std::int64_t stride,
                       std::int64_t padding) {
  const Shape shape = images.shape();
  require_shape(
      shape.size() == 4 &&
          std::all_of(shape.begin() + 1, shape.end(), [](std::int64_t extent) { return extent >= 1; }),
      "needs images of [count, channels, height, width]; Unflatten or reshape gives flat rows that shape");
  require_shape(std::max({shape[1], shape[2], shape[3]}) <= kLongestSide,
                text("an extent is past the limit of ", kLongestSide));
  const auto slide = [&](std::int64_t pixels, std::int64_t taps) {
    require_shape(taps >= 1 && taps <= std::min(pixels + 2 * padding, kLongestSide),
                  text("a window of ", height, " by ", width, " does not fit the image"));
    return rows::Slide{static_cast<int>(pixels), static_cast<int>(taps), static_cast<int>(stride),
                       static_cast<int>(padding)};
  };
  return {static_cast<int>(shape[1]), slide(shape[2], height), slide(shape[3], width)};
}

Term convolution(const Given& given) {
  const Shape weight = given[1].shape();
  require_shape(weight.size() == 4 && weight[0] >= 1,
                "the weight must be [filters, channels, height, width]");
  const rows::Window window =
      window_on(given[0], weight[2], weight[3], given.whole(0, "the stride", 1, kLongestSide),
                given.whole(1, "the padding", 0, kLongestSide / 2));
  require_shape(weight[1] == window.channels, "the images and the weight differ in their channels");
  require_shape(given.operands.size() == 2 || given[2].shape() == Shape{weight[0]},
                "the bias must be [filters]");
  Terms inputs;
  for (const Term& operand : given.operands) inputs.push_back(rounded(operand));
  return graph::make(graph::Convolution{window, weight[0]}, inputs);
}

graph::Pool pool_of(const Given& given) {
  const std::int64_t size = given.whole(0, "the size", 1, kLongestSide);
  const std::int64_t stride = given.whole(1, "the stride", 0, kLongestSide);
  return {window_on(given[0], size, size, stride > 0 ? stride : size,
                    given.whole(2, "the padding", 0, size / 2))};
}

}  // namespace

Definitions products() {
  return {
      {"avg_pool2d", {[](const Given& x) { return graph::make(pool_of(x), {x[0]}); }}},
      {"conv2d", {.build = convolution, .fewest = 2, .most = 3}},
      {"linear", {.build = linear, .fewest = 2, .most = 3}},
      {"matmul", {.build = [](const Given& x) { return product(x[0], x[1]); }, .fewest = 2}},
      {"max_pool2d", {[](const Given& x) { return graph::make(pool_of(x), {x[0], x[0]}); }}},
  };
}

}  // namespace hl::operations
