#include "exact.hpp"

#include <algorithm>
#include <numeric>

#include "reference.hpp"

namespace hl::test::exact {
namespace {

std::int64_t elements_in(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

double element(const Array& x, const Shape& index) {
  std::int64_t at = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) at = at * x.shape[axis] + index[axis];
  return x.values[at];
}

Value tabulated(const Shape& shape, const std::function<double(Shape)>& at_index) {
  Array result = filled(shape, 0);
  for (std::int64_t at = 0; at < result.numel(); ++at) {
    Shape index = shape;
    std::int64_t rest = at;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) index[axis] = rest % shape[axis];
    result.values[at] = at_index(index);
  }
  return Value(result);
}

/// [count, channels, stops down, stops across, taps].
Value windows(const Value& images, std::int64_t height, std::int64_t width, std::int64_t stride,
              std::int64_t padding, double outside) {
  const Shape& in = images.array.shape;
  return tabulated({in[0], in[1], (in[2] + 2 * padding - height) / stride + 1,
                    (in[3] + 2 * padding - width) / stride + 1, height * width},
                   [&](const Shape& i) {
                     const std::int64_t y = i[2] * stride + i[4] / width - padding;
                     const std::int64_t x = i[3] * stride + i[4] % width - padding;
                     return y < 0 || y >= in[2] || x < 0 || x >= in[3]
                                ? outside
                                : element(images.array, {i[0], i[1], y, x});
                   });
}

}  // namespace

Value Value::reshape(Shape shape) const {
  std::ranges::replace(shape, -1, -array.numel() / elements_in(shape));
  return Value(Array{shape, array.values});
}

Value along(Reduction reduction, const Value& x, int axis, bool keep) {
  Shape kept = x.array.shape;
  kept[x.at(axis)] = 1;
  const Value result(reduced(reduction, x.array, x.at(axis)));
  return keep ? result.reshape(kept) : result;
}

Value concat(const std::vector<Value>& parts, int axis) {
  axis = parts[0].at(axis);
  Shape shape = parts[0].array.shape;
  for (std::size_t i = 1; i < parts.size(); ++i) shape[axis] += parts[i].size(axis);
  return tabulated(shape, [&](Shape index) {
    auto part = parts.begin();
    while (index[axis] >= part->size(axis)) index[axis] -= part++->size(axis);
    return element(part->array, index);
  });
}

Value gather(const Value& x, int axis, const Value& indices) {
  return tabulated(indices.array.shape, [&](Shape index) {
    index[x.at(axis)] = std::llround(element(indices.array, index));
    return element(x.array, index);
  });
}

Value one_hot(const Value& indices, std::int64_t classes) {
  Shape shape = indices.array.shape;
  shape.push_back(1);
  return equal(indices.reshape(shape), Value(counting({classes})));
}

Value batched_matmul(const Value& a, const Value& b) {
  const auto batch_of = [](const Value& x) {
    return Value(filled({x.array.shape.begin(), x.array.shape.end() - 2}, 0));
  };
  const Shape batch = (batch_of(a) + batch_of(b)).array.shape;
  const auto in_batch = [&](std::int64_t rows, std::int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const auto matrix = [&](const Value& x, std::int64_t i) {
    const Value all = Value(broadcast(x.array, in_batch(x.size(-2), x.size(-1)))).reshape({-1, x.size(-1)});
    return sliced(all.array, 0, i * x.size(-2), (i + 1) * x.size(-2));
  };
  Array result{in_batch(a.size(-2), b.size(-1)), {}};
  for (std::int64_t i = 0; i < elements_in(batch); ++i)
    std::ranges::copy(reference::matmul(matrix(a, i), matrix(b, i)).values,
                      std::back_inserter(result.values));
  return Value(result);
}

Value conv2d(const Value& images, const Value& weight, const Value& bias, std::int64_t stride,
             std::int64_t padding) {
  const Value all = windows(images, weight.size(2), weight.size(3), stride, padding, 0);
  const Value terms = all.reshape({all.size(0), 1, all.size(1), all.size(2), all.size(3), -1}) *
                      weight.reshape({weight.size(0), weight.size(1), 1, 1, -1});
  return sum(sum(terms, 5), 2) + bias.reshape({-1, 1, 1});
}

Value max_pool2d(const Value& images, std::int64_t size, std::int64_t stride, std::int64_t padding) {
  return max(windows(images, size, size, stride > 0 ? stride : size, padding, -kInfinity), -1);
}

Value avg_pool2d(const Value& images, std::int64_t size, std::int64_t stride, std::int64_t padding) {
  return mean(windows(images, size, size, stride > 0 ? stride : size, padding, 0), -1);
}

}  // namespace hl::test::exact
