// Laws of tensor operations, over seeded random shapes, types and chains of views.
#include <functional>
#include <string>

#include "support/test.hpp"

namespace hl::test {
namespace {

constexpr int kSeeds = 100;

/// A tensor and the values that it should hold.
struct Sample {
  Tensor tensor;
  Array values;
};

int draw_axis(Random& random, const Array& x) { return static_cast<int>(random.integer(0, x.rank() - 1)); }

/// Whole numbers from 0 to 15, so that every type holds their products and fp32 their sums.
Sample draw(Random& random, const Shape& shape, DType dtype) {
  const Array values = random.integers(shape, 0, 15);
  return {TargetTest::put(values, dtype, random.pick(kLayouts)), values};
}

Shape draw_shape(Random& random) {
  Shape shape(random.integer(1, 5));
  for (std::int64_t& extent : shape) extent = random.integer(1, shape.size() < 3 ? 70 : 8);
  return shape;
}

/// Slices and transposes at random. The result is never empty.
Sample draw_view(Random& random, Sample x) {
  for (std::int64_t left = random.integer(0, 4); left > 0; --left) {
    const int axis = draw_axis(random, x.values);
    if (random.integer(0, 1) == 0) {
      const int other = draw_axis(random, x.values);
      x = {x.tensor.transpose(axis, other), transposed(x.values, axis, other)};
    } else {
      const std::int64_t begin = random.integer(0, x.values.shape[axis] / 2);
      const std::int64_t end = random.integer(begin + 1, x.values.shape[axis]);
      x = {x.tensor.slice(axis, begin, end), sliced(x.values, axis, begin, end)};
    }
  }
  return x;
}

Sample draw_view(Random& random, DType dtype) {
  return draw_view(random, draw(random, draw_shape(random), dtype));
}

void for_each_seed(const std::function<void(Random&)>& check) {
  for (int seed = 0; seed < kSeeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    check(random);
  }
}

HL_SUITE(PropertyTest, every_device());

TEST_P(PropertyTest, CopiesOfAViewHoldItsElements) {
  for_each_seed([](Random& random) {
    const auto [x, values] = draw_view(random, random.pick(kDTypes));
    EXPECT_TRUE(equal(x.clone(), values));
    EXPECT_TRUE(equal(x.to(random.pick(kDTypes)), values));
    EXPECT_TRUE(equal(x.reshape({-1}).reshape(x.shape()), values));
  });
}

TEST_P(PropertyTest, WritingToAViewChangesItsElementsAlone) {
  for_each_seed([](Random& random) {
    // The view's values are the positions of its elements in the whole.
    const Shape shape = draw_shape(random);
    auto [whole, expected] = draw(random, shape, random.pick(kDTypes));
    const auto [view, positions] = draw_view(random, {whole, counting(shape)});
    const Sample source = draw(random, positions.shape, random.pick(kDTypes));
    view.copy_from(source.tensor);
    for (std::int64_t i = 0; i < positions.numel(); ++i) {
      expected.values[static_cast<std::size_t>(positions.values[i])] = source.values.values[i];
    }
    EXPECT_TRUE(equal(whole, expected));
  });
}

TEST_P(PropertyTest, ArithmeticBroadcastsAndInverts) {
  for_each_seed([](Random& random) {
    const DType dtype = random.pick(kDTypes);
    const Sample a = draw_view(random, dtype);
    Shape shape(a.values.shape.begin() + random.integer(0, a.values.rank()), a.values.shape.end());
    for (std::int64_t& extent : shape) {
      if (random.integer(0, 2) == 0) extent = extent == 1 ? 3 : 1;
    }
    const Sample b = draw(random, shape, dtype);
    const Array product = combined(a.values, b.values, std::multiplies<>());
    EXPECT_TRUE(equal(a.tensor * b.tensor, product));
    EXPECT_TRUE(equal(b.tensor * a.tensor, product));
    EXPECT_TRUE(equal(a.tensor - b.tensor + b.tensor, broadcast(a.values, product.shape)));
  });
}

TEST_P(PropertyTest, ReductionsOfAViewMatchAndCompose) {
  for_each_seed([](Random& random) {
    const auto [x, values] = draw_view(random, random.pick(kDTypes));
    const int axis = draw_axis(random, values);
    EXPECT_TRUE(equal(sum(x, axis), reduced(Reduction::Sum, values, axis)));
    EXPECT_TRUE(equal(argmax(x, axis), reduced(Reduction::Argmax, values, axis)));
    EXPECT_TRUE(equal(argmax(x), reduced(Reduction::Argmax, values)));
    EXPECT_EQ(sum(sum(x, axis)).item(), sum(x).item());
    EXPECT_EQ(max(max(x, axis)).item(), max(x).item());
  });
}

TEST_P(PropertyTest, SoftmaxSumsToOneAndIgnoresAShift) {
  for_each_seed([](Random& random) {
    const Tensor x = draw_view(random, DType::F32).tensor;
    const Array sums = download(sum(softmax(x), -1));
    EXPECT_TRUE(each_near(sums, filled(sums.shape, 1), tolerance(DType::F32)));
    EXPECT_TRUE(each_near(download(softmax(x + 1000)), download(softmax(x)), 2 * tolerance(DType::F32)));
  });
}

TEST_P(PropertyTest, ProductsOfViewsMatchAndTranspose) {
  for_each_seed([](Random& random) {
    const DType dtype = random.pick(kFloatTypes);
    const Sample a = draw_view(random, draw(random, {random.integer(1, 70), random.integer(1, 70)}, dtype));
    const Sample b = draw(random, {a.values.shape[1], random.integer(1, 70)}, dtype);
    const Array product = converted(reference::matmul(a.values, b.values), dtype);
    EXPECT_TRUE(equal(matmul(a.tensor, b.tensor), product));
    EXPECT_TRUE(equal(matmul(b.tensor.transpose(), a.tensor.transpose()), transposed(product)));
  });
}

}  // namespace
}  // namespace hl::test
