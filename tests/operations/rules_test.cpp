// Every operation, and seeded random graphs of them, against float64: its values on tensors and in a graph,
// and both of its derivative rules to the second order.
#include "support/exact.hpp"
#include "support/modules.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

constexpr std::int64_t kCaseRows = 3;
constexpr std::int64_t kCaseWidth = 12;

/// A function of [rows, kCaseWidth], whose elements lie between -1.5 and 1.5.
struct Case {
  template <class Function>
  Case(std::string own, Function function)
      : name(std::move(own)), on_vars(function), on_tensors(function), in_float64(function) {}

  std::string name;
  int products = 1;
  std::function<Var(const Var&)> on_vars;
  std::function<Tensor(const Tensor&)> on_tensors;
  std::function<exact::Value(const exact::Value&)> in_float64;
};

template <class T>
T first_half(const T& x) {
  return x.slice(1, 0, 6);
}
template <class T>
T second_half(const T& x) {
  return x.slice(1, 6, 12);
}
template <class T>
T cube(const T& x) {
  return x.reshape({-1, 3, 4});
}
/// A value without rows, made from them.
template <class T>
T summed(const T& x, const Shape& shape) {
  return sum(sin(x), 0).reshape(shape);
}
/// Whole numbers from 0 to 2.
template <class T>
T indices_in(const T& x) {
  return floor(x + 1.5);
}
template <class T>
T joined(const T& a, const T& b, int axis) {
  return concat(std::vector{a, b}, axis);
}
/// [rows, 2, 4, 6].
template <class T>
T images_in(const T& x) {
  return joined(joined(x, sin(3 * x), 1), joined(cos(2 * x), x * x - 0.5, 1), 1).reshape({-1, 2, 4, 6});
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HL_CASE(...) Case(#__VA_ARGS__, [](const auto& x) { return __VA_ARGS__; })

std::vector<Case> cases() {
  return {
      HL_CASE(-x),
      HL_CASE(exp(x)),
      HL_CASE(expm1(x)),
      HL_CASE(log(x + 2)),
      HL_CASE(log1p(x * 0.5)),
      HL_CASE(sqrt(x + 2)),
      HL_CASE(sin(x)),
      HL_CASE(cos(x)),
      HL_CASE(tanh(x)),
      HL_CASE(erf(x)),
      HL_CASE(abs(x) * x),
      HL_CASE(sign(x) * x),
      HL_CASE(square(x)),
      HL_CASE(floor(x) * x),
      HL_CASE(round(x) * x),
      HL_CASE(relu(x) * x),
      HL_CASE(sigmoid(x)),
      HL_CASE(gelu(x)),
      HL_CASE(silu(x)),
      HL_CASE(softplus(x)),
      HL_CASE(first_half(x) * second_half(x) - x.slice(1, 3, 4)),
      HL_CASE(first_half(x) / (second_half(x) + 2)),
      HL_CASE(pow(first_half(x) + 2, second_half(x))),
      HL_CASE(pow(x, 3) + pow(2, x) + pow(x, 1)),
      HL_CASE(minimum(first_half(x), second_half(x)) * maximum(first_half(x), 0.25)),
      HL_CASE(square(clamp(first_half(x), -0.5, abs(second_half(x))))),
      HL_CASE(x * ((x < 0.5) + 2 * (x > -0.5) + 4 * (1 <= x) + 8 * (x >= -1) + 16 * equal(floor(x), 0) +
                   32 * not_equal(floor(x), -1))),
      HL_CASE(where(x.slice(1, 0, 1) > 0, sin(first_half(x)), exp(second_half(x)))),
      HL_CASE(binary_cross_entropy(3 * first_half(x), sigmoid(second_half(x)))),
      HL_CASE(square(sum(cube(x), 1))),
      HL_CASE(cube(x) * mean(cube(x), -1, true)),
      HL_CASE(square(max(cube(x), 2))),
      HL_CASE(cube(x) * min(cube(x), 1, true)),
      HL_CASE(logsumexp(cube(x), 1)),
      HL_CASE(x * mean(x, 0)),
      HL_CASE(x * max(x, 0, true)),
      HL_CASE(x * (sum(x) + mean(x * x) + max(x) + min(x) + logsumexp(x))),
      HL_CASE(softmax(x)),
      HL_CASE(softmax(cube(x), 1)),
      HL_CASE(log_softmax(x)),
      HL_CASE(log_softmax(cube(x))),
      HL_CASE(x * one_hot(argmax(x, 1), kCaseWidth)),
      HL_CASE(cross_entropy(cube(x), sum(indices_in(cube(x).slice(2, 0, 1)), 2))),
      HL_CASE(sin(cube(x).transpose(1, 2))),
      HL_CASE(joined(sin(cube(x)), square(cube(x).slice(1, 1, 3)), 1)),
      HL_CASE(square(gather(cube(x), 1, indices_in(x.slice(1, 2, 10)).reshape({-1, 2, 4})))),
      HL_CASE(gather(summed(x, {3, 4}), 0, indices_in(x.slice(1, 0, 4)))),
      HL_CASE(batched_matmul(x.slice(1, 0, 3), summed(x, {3, 4}))),
      HL_CASE(batched_matmul(x, batched_matmul(x.transpose(), first_half(x)))),
      HL_CASE(batched_matmul(softmax(batched_matmul(x, x.transpose()), 1), x)),
      HL_CASE(batched_matmul(cube(x), sin(x).reshape({-1, 4, 3}))),
      HL_CASE(batched_matmul(summed(x, {4, 3}), cube(x))),
      HL_CASE(linear(cube(x), summed(x, {3, 4}), summed(x.slice(1, 0, 3), {3}))),
      HL_CASE(conv2d(images_in(x), summed(joined(x, 2 * x, 1), {2, 2, 2, 3}), summed(x.slice(1, 0, 2), {2}))),
      HL_CASE(conv2d(images_in(x), summed(joined(x, first_half(2 * x), 1), {1, 2, 3, 3}),
                     summed(x.slice(1, 0, 1), {1}), 2, 1)),
      HL_CASE(max_pool2d(images_in(x), 2)),
      HL_CASE(max_pool2d(images_in(x), 3, 2, 1)),
      HL_CASE(max_pool2d(images_in(x), 2, 2, 1)),
      HL_CASE(avg_pool2d(images_in(x), 2, 2, 1)),
      HL_CASE(avg_pool2d(images_in(x), 3)),
      HL_CASE(avg_pool2d(images_in(x), 2, 1, 1)),
  };
}

/// Smooth operations on earlier values, of which many are used more than once.
template <class T>
T random_graph(const T& x, std::uint64_t seed, int& products) {
  products = 0;
  Random random(seed);
  std::vector<T> values{x};
  for (std::int64_t steps = random.integer(4, 40); steps > 0; --steps) {
    const T a = values.back();
    const T b = random.pick(values);
    const double number = random.real(-1, 1);
    const std::array<std::function<T()>, 12> choices{
        [&] { return 0.5 * (a + b); },
        [&] { return a * sin(b); },
        [&] { return tanh(a - number); },
        [&] { return a / (1 + square(b)); },
        [&] { return gelu(a) + number * b; },
        [&] { return a - mean(b, 1, true); },
        [&] { return a * sigmoid(mean(b, 0)); },
        [&] { return softmax(a) + b; },
        [&] { return joined(second_half(a), first_half(b), 1); },
        [&] { return cube(a).transpose().reshape({-1, kCaseWidth}); },
        [&] {
          products += 2;
          return tanh(batched_matmul(a, 0.1 * batched_matmul(b.transpose(), x)));
        },
        [&] {
          ++products;
          return cos(batched_matmul(cube(b).slice(2, 0, 3), cube(a))).reshape({-1, kCaseWidth});
        }};
    values.push_back(random.pick(choices)());
  }
  return values.back();
}

Case random_case(std::uint64_t seed) {
  Case own("random graph " + std::to_string(seed), [seed](const auto& x) {
    int products = 0;
    return random_graph(x, seed, products);
  });
  random_graph(exact::Value(filled({1, kCaseWidth}, 0)), seed, own.products);
  return own;
}

Array flat(Array x) {
  x.shape = {x.shape[0], x.numel() / x.shape[0]};
  return x;
}

class Rules : public TargetTest {
 protected:
  using Exact = std::function<Array(const Array&)>;
  /// fp32, through up to 40 steps and two derivatives.
  static constexpr double kLimit = 2e-5;

  /// As every row moves along that column.
  static Exact slope_of(const Exact& function, std::int64_t column) {
    return [=](const Array& x) {
      constexpr double kStep = 1e-4;
      const auto moved = [&](double by) {
        Array at = x;
        for (std::int64_t row = 0; row < kCaseRows; ++row) at.at(row, column) += by;
        return function(at);
      };
      return scaled(difference(moved(kStep), moved(-kStep)), 0.5 / kStep);
    };
  }

  static Array gradient_of(const Exact& function, const Array& x, const Array& upstream) {
    const auto total = [&](const Array& at) {
      return reduced(Reduction::Sum, combined(function(at), upstream, std::multiplies())).values[0];
    };
    return reference::finite_differences(total, x, 1e-4);
  }

  /// The function's values, and its gradient by the backward pass.
  void expect_both_passes(const char* what, const std::function<Var(Var)>& traced, const Exact& function,
                          const Array& x) {
    const Array expected = function(x);
    const Array upstream = random_.reals(expected.shape, -1, 1);
    Trainer trainer(Sequential{Lambda(kCaseWidth, traced)}, GivenGradient{}, SGD{}, options(kCaseRows));
    EXPECT_TRUE(near(download(trainer.predict(put(x))), expected, kLimit, 0.1)) << what;
    EXPECT_TRUE(near(download(trainer.backward(put(x), put(upstream), {.input_gradient = true})),
                     gradient_of(function, x, upstream), kLimit, 0.1))
        << what << ", backward";
  }

  void expect_right(const Case& own) {
    SCOPED_TRACE(own.name);
    const Array x = random_.reals({kCaseRows, kCaseWidth}, -1.5, 1.5);
    const Exact function = [&](const Array& at) { return flat(own.in_float64(exact::Value(at)).array); };
    EXPECT_TRUE(near(download(own.on_tensors(put(x))), own.in_float64(exact::Value(x)).array, kLimit, 0.1))
        << "on tensors";
    expect_both_passes("traced", own.on_vars, function, x);

    const auto by = [&](const std::vector<int>& columns) {
      return [&, columns](const Var& at) { return derivative(own.on_vars(at), at, columns); };
    };
    expect_both_passes("forward rule", by({2}), slope_of(function, 2), x);
    EXPECT_TRUE(near(download(Sequential{Lambda(kCaseWidth, by({2, 2}))}(put(x))),
                     slope_of(slope_of(function, 2), 2)(x), kLimit, 0.1))
        << "forward twice";

    const Array weights = random_.reals({function(x).shape[1]}, -1, 1);
    const auto weighted = [&](const Var& at) {
      return gradient(own.on_vars(at).reshape({kRows, -1}) * put(weights), at);
    };
    const Exact gradients = [&](const Array& at) { return gradient_of(function, at, weights); };
    EXPECT_TRUE(near(download(Sequential{Lambda(kCaseWidth, weighted)}(put(x))), gradients(x), kLimit, 0.1))
        << "reverse rule";
    const auto mixed = [&](const Var& at) { return derivative(weighted(at), at, {7}); };
    const Array second = slope_of(gradients, 7)(x);
    EXPECT_TRUE(near(download(Sequential{Lambda(kCaseWidth, mixed)}(put(x))), second, kLimit, 0.1))
        << "forward of reverse";
    // The Hessian is symmetric.
    const auto twice = [&](const Var& at) { return gradient(weighted(at).slice(1, 7, 8), at); };
    EXPECT_TRUE(near(download(Sequential{Lambda(kCaseWidth, twice)}(put(x))), second, kLimit, 0.1))
        << "reverse twice";
  }
};

Targets in_fp32() {
  return {{false, Executor::Eager, Precision::FP32}, {true, Executor::Graph, Precision::FP32}};
}
INSTANTIATE_TEST_SUITE_P(, Rules, testing::ValuesIn(in_fp32()), target_name);

TEST_P(Rules, OfEveryOperation) {
  for (const Case& own : cases()) expect_right(own);
}

TEST_P(Rules, OfRandomGraphs) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) expect_right(random_case(seed));
}

TEST_P(Rules, OfEveryBuiltInLayerThatHasThem) {
  Architecture layers{spec::norm(Kind::LayerNorm, kCaseWidth), spec::norm(Kind::RMSNorm, kCaseWidth),
                      spec::fourier(kCaseWidth, 3),
                      spec::residual({spec::linear(kCaseWidth, kCaseWidth), spec::of(Kind::Tanh)})};
  for (const Kind kind :
       {Kind::ReLU, Kind::Sigmoid, Kind::LeakyReLU, Kind::ELU, Kind::GELU, Kind::GELUTanh, Kind::SiLU,
        Kind::Softplus, Kind::Mish, Kind::Sine, Kind::Softmax, Kind::LogSoftmax})
    layers.push_back(spec::of(kind, 0.7));
  for (const LayerSpec& layer : layers) {
    const Problem problem = make_problem(
        {layer.kind == Kind::Fourier ? spec::of(Kind::Tanh) : spec::linear(kCaseWidth, kCaseWidth), layer},
        MSE{}, random_.reals({kCaseRows, kCaseWidth}, -1, 1));
    SCOPED_TRACE(problem.description());
    const Sequential model = problem.model(device());
    const Exact function = [&](const Array& at) { return problem.start.predict(at); };
    expect_both_passes(
        "forward rule", [&](const Var& at) { return derivative(model(at), at, {2}); }, slope_of(function, 2),
        problem.inputs);
    const Sequential slopes{
        Lambda(kCaseWidth, [&](const Var& at) { return gradient(model(at).slice(1, 0, 1), at); })};
    Array first = filled({model.output_width()}, 0);
    first.values[0] = 1;
    EXPECT_TRUE(near(download(slopes(put(problem.inputs))), gradient_of(function, problem.inputs, first),
                     kLimit, 0.1));
  }
}

TEST_P(Rules, OfJacobiansAndLaplacians) {
  const Array point = random_.reals({kCaseRows, kCaseWidth}, -1, 1);
  // The Jacobian of the first is made by rows, and that of the second by columns.
  for (const Case& own : {HL_CASE(tanh(first_half(x) * second_half(x)) * sum(x, 1, true)),
                          HL_CASE(joined(softmax(x), sin(x * x), 1))}) {
    const Exact function = [&](const Array& at) { return own.in_float64(exact::Value(at)).array; };
    const auto run = [&](const std::function<Var(const Var&, const Var&)>& derive) {
      return download(Sequential{
          Lambda(kCaseWidth, [&](const Var& at) { return derive(own.on_vars(at), at); })}(put(point)));
    };
    std::vector<exact::Value> slopes;
    std::vector<exact::Value> bends;
    for (std::int64_t column = 0; column < kCaseWidth; ++column) {
      slopes.push_back(exact::Value(slope_of(function, column)(point)).reshape({kCaseRows, -1, 1}));
      bends.push_back(
          exact::Value(slope_of(slope_of(function, column), column)(point)).reshape({kCaseRows, -1, 1}));
    }
    EXPECT_TRUE(near(run(jacobian), flat(concat(slopes).array), kLimit));
    EXPECT_TRUE(near(run([](const Var& y, const Var& at) { return laplacian(y, at); }),
                     sum(concat(bends), 2).array, kLimit));
    EXPECT_TRUE(near(run([](const Var& y, const Var& at) { return laplacian(y, at, {1, 4}); }),
                     flat((bends[1] + bends[4]).array), kLimit));
    EXPECT_TRUE(near(run([](const Var& y, const Var& at) { return derivative(y, at, {0, 6}); }),
                     slope_of(slope_of(function, 0), 6)(point), kLimit));
  }
}

HL_SUITE(RulesInBf16,
         (Targets{{false, Executor::Eager, Precision::BF16}, {true, Executor::Graph, Precision::BF16}}));

// The rules are the same, so this looks for a node that is handed the wrong type.
TEST_P(RulesInBf16, FollowThoseInFp32) {
  std::vector<Case> all = cases();
  for (std::uint64_t seed = 0; seed < 10; ++seed) all.push_back(random_case(seed));
  for (const Case& own : all) {
    SCOPED_TRACE(own.name);
    // A Dropout rounds what comes before it, and drops nothing.
    const Sequential model{Dropout(0), Lambda(kCaseWidth, own.on_vars), Dropout(0)};
    const Tensor x = put(random_.reals({kCaseRows, kCaseWidth}, -1.5, 1.5, DType::BF16));
    const Tensor upstream = put(random_.reals({kCaseRows, model.output_width()}, -1, 1, DType::BF16));
    Trainer trainer(model, GivenGradient{}, SGD{}, options(kCaseRows));
    const double limit = (own.products + 1) * tolerance(Precision::BF16);  // One more for the Dropouts.
    EXPECT_TRUE(near(download(trainer.predict(x)), download(model(x)), limit));
    EXPECT_TRUE(near(download(trainer.backward(x, upstream, {.input_gradient = true})),
                     download(trainer.input_gradient(x, upstream)), limit));
  }
}

}  // namespace
}  // namespace hl::test
