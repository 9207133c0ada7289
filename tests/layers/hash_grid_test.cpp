// HashGrid, and the sums that make its table's gradient and Embedding's.
#include <algorithm>
#include <cmath>

#include "support/exact.hpp"
#include "support/reference_grid.hpp"
#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

constexpr double kGridTolerance = tolerance(DType::F32);

/// Its first level is dense, and with the default size and more than one dimension, its last is hashed.
reference::Grid small_grid(std::int64_t dimensions, Interpolation interpolation = Interpolation::Linear,
                           std::int64_t features = 2, std::int64_t log2_size = 5) {
  return {dimensions, {3, features, log2_size, 2, 2.25, interpolation}};
}

HashGrid grid_layer(const reference::Grid& grid) { return HashGrid(grid.dimensions, grid.options); }

/// The derivative of each row of `function` along an axis of that row's point.
using OfPoints = std::function<Array(const Array&)>;
OfPoints along_axis(const OfPoints& function, int axis) {
  return [=](const Array& points) {
    constexpr double kStep = 2e-5;
    const auto moved = [&](double by) {
      Array own = points;
      for (std::int64_t row = 0; row < own.shape[0]; ++row) own.at(row, axis) += by;
      return function(own);
    };
    return scaled(difference(moved(kStep), moved(-kStep)), 0.5 / kStep);
  };
}

class HashGridLayer : public TargetTest {
 protected:
  static LayerRun run(const reference::Grid& grid, const Array& points, const Array& table,
                      const Array& upstream) {
    return run_layer(grid_layer(grid), put(points), put(upstream), {.parameters = {put(table)}});
  }

  Array upstream_for(const reference::Grid& grid, const Array& points, double low = -1) {
    return random_.reals({points.shape[0], grid.options.n_levels * grid.options.n_features_per_level}, low,
                         1);
  }

  void expect_matches(const reference::Grid& grid, const Array& points) {
    const Array table = random_.reals(grid.table_shape(), -1, 1);
    const Array upstream = upstream_for(grid, points, -0.5);
    const LayerRun found = run(grid, points, table, upstream);
    EXPECT_TRUE(near(download(found.output), grid.features(points, table), kGridTolerance));
    EXPECT_TRUE(near(download(found.gradients[0]), grid.table_gradient(points, upstream), kGridTolerance));
    for (int axis = 0; axis < grid.dimensions; ++axis) {
      const Array slopes =
          along_axis([&](const Array& at) { return grid.features(at, table); }, axis)(points);
      const Array expected = reduced(Reduction::Sum, combined(slopes, upstream, std::multiplies()), 1);
      EXPECT_TRUE(near({expected.shape, sliced(download(found.input_gradient), 1, axis, axis + 1).values},
                       expected, kGridTolerance));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, HashGridLayer, testing::ValuesIn(every_device()), target_name);

TEST_P(HashGridLayer, MatchesTheReferenceInEveryShape) {
  for (const std::int64_t dimensions : {1, 2, 3, 4}) {
    for (const Interpolation interpolation : {Interpolation::Linear, Interpolation::Smoothstep}) {
      for (const std::int64_t features : {1, 2, 4, 8}) {
        const reference::Grid grid = small_grid(dimensions, interpolation, features);
        SCOPED_TRACE(grid_layer(grid).name());
        expect_matches(grid, grid.points(random_, 131));
      }
    }
  }
}

TEST_P(HashGridLayer, TakesAFewPointsInALargeTable) {
  for (const std::int64_t dimensions : {2, 3, 4}) {
    const reference::Grid grid{dimensions, {4, 2, 12, 8, 2}};
    expect_matches(grid, grid.points(random_, 9));
  }
}

TEST_P(HashGridLayer, SumsHeavyCollisionsAndACrowdedCell) {
  const reference::Grid grid = small_grid(3, Interpolation::Linear, 2, 3);
  expect_matches(grid, grid.points(random_, 5000));
  expect_matches(grid, grid.points(random_, 5000, 0.30, 0.34));
}

TEST_P(HashGridLayer, ClampsPointsToTheUnitCube) {
  for (const std::int64_t log2_size : {5, 12}) {
    const reference::Grid grid = small_grid(3, Interpolation::Linear, 2, log2_size);
    Array points = grid.points(random_, 200, -0.5, 1.5);
    points.at(0, 0) = 0x1p100;
    points.at(1, 2) = -0x1p100;
    expect_matches(grid, points);
  }
}

TEST_P(HashGridLayer, GivesNaNForAPointThatIsNotFinite) {
  const reference::Grid grid = small_grid(2);
  const Array table = random_.reals(grid.table_shape(), -1, 1);
  Array points = grid.points(random_, 4);
  const Array last = grid.features(sliced(points, 0, 3, 4), table);
  points.at(0, 0) = kNaN;
  points.at(1, 1) = kInfinity;
  points.at(2, 0) = -kInfinity;
  const Array found = download(run(grid, points, table, upstream_for(grid, points)).output);
  EXPECT_TRUE(equal(sliced(found, 0, 0, 3), filled({3, 6}, kNaN)));
  EXPECT_TRUE(near(sliced(found, 0, 3, 4), last, kGridTolerance));
}

TEST_P(HashGridLayer, SumsGradientsOfAnySizeInEachLevel) {
  const reference::Grid grid = small_grid(2);
  const Array points = broadcast(grid.points(random_, 1), {4096, 2});
  const Array table = filled(grid.table_shape(), 0);
  const double nearly_two = 2 - 0x1p-23;
  const Array sizes{{6}, {nearly_two * 0x1p110, -0x1p110, 0x1p-90, -0x1p-90, 0, 0}};
  const Array upstream = broadcast(sizes, {4096, 6});
  EXPECT_TRUE(each_near(download(run(grid, points, table, upstream).gradients[0]),
                        grid.table_gradient(points, upstream), kGridTolerance));
}

TEST_P(HashGridLayer, GivesTheSameBitsForRowsInAnyOrder) {
  const reference::Grid grid = small_grid(1);
  const Array table = filled(grid.table_shape(), 0);
  Array points = grid.points(random_, 3000);
  Array upstream = upstream_for(grid, points);
  const Tensor first = run(grid, points, table, upstream).gradients[0];
  for (std::int64_t row = 0; row < 1500; ++row) {
    std::swap(points.at(row, 0), points.at(2999 - row, 0));
    for (int column = 0; column < 6; ++column)
      std::swap(upstream.at(row, column), upstream.at(2999 - row, column));
  }
  EXPECT_TRUE(equal(first, download(run(grid, points, table, upstream).gradients[0])));
}

TEST_P(HashGridLayer, PassesCheckLayer) {
  const reference::Grid grid = small_grid(2, Interpolation::Smoothstep);
  EXPECT_NO_THROW(check_layer(grid_layer(grid), {.inputs = put(grid.points(random_, 7))}));
}

TEST_P(HashGridLayer, SharesItsSumsWithEmbedding) {
  for (const std::int64_t categories : {3, 5000}) {
    const Embedding layer(1, {{0, categories, 37}});
    const Array codes = combined(random_.integers({700, 1}, 0, 2),
                                 filled({1}, static_cast<double>(categories - 3)), std::plus());
    const Array upstream = random_.reals({700, 37}, -1, 1);
    Array expected = filled({categories, 37}, 0);
    for (std::int64_t row = 0; row < 700; ++row) {
      for (int i = 0; i < 37; ++i) expected.at(std::llround(codes.values[row]), i) += upstream.at(row, i);
    }
    EXPECT_TRUE(
        each_near(download(run_layer(layer, put(codes), put(upstream)).gradients[0]), expected, 0x1p-23));
    EXPECT_TRUE(layer.scratch(1).empty());
  }
}

TEST(HashGridSettings, AreTinyCudaNNs) {
  // Levels of 16^2 to 512^2 vertices are dense, and the other ten have 2^19 entries.
  EXPECT_EQ(HashGrid(2).parameters()[0].shape, (Shape{349'440 + 10 * 524'288, 2}));
  const Sequential model{HashGrid(2, {.log2_hashmap_size = 8})};
  model.initialize(1, Device::cpu());
  EXPECT_EQ(model.output_width(), 32);
  const Array table = parameters_of(model)[0];
  EXPECT_NEAR(std::ranges::max(table.values), 1e-4, 1e-6);
  EXPECT_NEAR(std::ranges::min(table.values), -1e-4, 1e-6);
}

TEST(HashGridSettings, AreChecked) {
  EXPECT_ERROR(ValueError, HashGrid(0), "dimensions");
  EXPECT_ERROR(ValueError, HashGrid(5), "dimensions", "5");
  EXPECT_ERROR(ValueError, HashGrid(2, {.n_levels = 33}), "n_levels", "33");
  EXPECT_ERROR(ValueError, HashGrid(2, {.n_features_per_level = 3}), "n_features_per_level");
  EXPECT_ERROR(ValueError, HashGrid(2, {.log2_hashmap_size = 64}), "log2_hashmap_size");
  EXPECT_ERROR(ValueError, HashGrid(2, {.base_resolution = 0}), "base_resolution");
  EXPECT_ERROR(ValueError, HashGrid(2, {.per_level_scale = kNaN}), "per_level_scale");
  EXPECT_ERROR(ValueError, HashGrid(2, {.n_levels = 32}), "level 27", "resolution");
  EXPECT_ERROR(ValueError, HashGrid(3, {.log2_hashmap_size = 30}), "parameters", "log2_hashmap_size");
  EXPECT_ERROR(ValueError, hl::make_layer({"HashGrid", {2, 16, 2, 19, 16, 2, 256}}), "interpolation", "256");
}

class HashGridTraining : public TargetTest {
 protected:
  /// The table's numbers are far from 0, and exact in bf16.
  Sequential field(const reference::Grid& grid) {
    const Sequential model{grid_layer(grid), Linear(6, 5), Tanh(), Linear(5, 1)};
    model.initialize(1, device());
    for (const Parameter& own : model.parameters())
      own.value.copy_from(put(random_.reals(own.value.shape(), -1, 1, DType::BF16)));
    return model;
  }

  static Array field_at(const reference::Grid& grid, const Arrays& parameters, const Array& points) {
    const auto at = [&](std::size_t i) { return exact::Value(parameters[i]); };
    const exact::Value features(grid.features(points, parameters[0]));
    return linear(tanh(linear(features, at(1), at(2))), at(3), at(4)).array;
  }

  /// `rows` gives each row's loss from the field as a function of the points.
  static void expect_gradients(Trainer trainer, const Sequential& model, const reference::Grid& grid,
                               const Dataset& data,
                               const std::function<exact::Value(const OfPoints&)>& rows) {
    const Arrays start = parameters_of(model);
    const auto loss = [&](const Arrays& at) {
      return mean(rows([&](const Array& points) { return field_at(grid, at, points); })).array.values[0];
    };
    // That of one product for each Linear and for the grid, and one more for the loss.
    const double limit = 4 * tolerance(precision());
    trainer.backward(data);
    EXPECT_NEAR(trainer.last_loss(), loss(start), limit * loss(start));
    const std::map<std::string, Tensor> gradients = trainer.gradients();
    for (const std::size_t i : {0U, 1U}) {
      const auto moved = [&](const Array& own) {
        Arrays at = start;
        at[i] = own;
        return loss(at);
      };
      const std::string name = model.parameters()[i].name;
      const Tensor& found = gradients.at(gradients.contains(name) ? name : "0." + name);
      EXPECT_TRUE(near(download(found), reference::finite_differences(moved, start[i], 1e-3), limit)) << name;
    }
  }

  Dataset rows_for(const reference::Grid& grid, std::int64_t rows) {
    return {put(grid.points(random_, rows)), put(random_.reals({rows, 1}, 0, 1))};
  }
};
INSTANTIATE_TEST_SUITE_P(, HashGridTraining, testing::ValuesIn(layerwise_trainers()), target_name);

TEST_P(HashGridTraining, GivesAChainItsGradients) {
  const reference::Grid grid = small_grid(3);
  const Sequential model = field(grid);
  const Array points = grid.points(random_, 23);
  expect_gradients(Trainer(model, MSE(), SGD{}, options(32)), model, grid,
                   {put(points), put(filled({23, 1}, 5))},
                   [&](const OfPoints& u) { return square(exact::Value(u(points)) - 5); });
}

TEST_P(HashGridTraining, TrainsOnAnEikonalTerm) {
  for (const Interpolation interpolation : {Interpolation::Linear, Interpolation::Smoothstep}) {
    const reference::Grid grid = small_grid(2, interpolation);
    const Sequential model = field(grid);
    const Objective objective(
        {2}, [&](const Var& x) { return square(sum(square(gradient(model(x), x)), 1) + 1); });
    const Array points = grid.points(random_, 11);
    expect_gradients(Trainer(objective, SGD{}, options(16)), model, grid, {put(points)},
                     [&](const OfPoints& u) {
                       return square(square(exact::Value(along_axis(u, 0)(points))) +
                                     square(exact::Value(along_axis(u, 1)(points))) + 1);
                     });
  }
}

TEST_P(HashGridTraining, TrainsOnSecondDerivatives) {
  for (const Interpolation interpolation : {Interpolation::Linear, Interpolation::Smoothstep}) {
    const reference::Grid grid = small_grid(2, interpolation);
    const Sequential model = field(grid);
    const Objective objective({2}, [&](const Var& x) {
      const Var u = model(x);
      return square(laplacian(u, x)) + square(derivative(u, x, {0, 1})) +
             square(gradient(gradient(u, x).slice(1, 1, 2), x).slice(1, 0, 1));
    });
    const Array points = grid.points(random_, 11);
    expect_gradients(
        Trainer(objective, SGD{}, options(16)), model, grid, {put(points)}, [&](const OfPoints& u) {
          const auto second = [&](int a, int b) {
            return exact::Value(along_axis(along_axis(u, a), b)(points));
          };
          return square(second(0, 0) + second(1, 1)) + square(second(0, 1)) + square(second(1, 0));
        });
  }
}

/// The last two columns are a point.
struct GridBesideColumn : Module {
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return 3; }
  Var forward(Var x) override {
    return concat({x.slice(1, 0, 1), layer("grid", grid_layer(small_grid(2)), x.slice(1, 1, 3))});
  }
};

TEST_P(HashGridTraining, ReadsASliceOfTheInputUnrounded) {
  const reference::Grid grid = small_grid(2);
  const Sequential model{GridBesideColumn()};
  Trainer trainer(model, GivenGradient(), SGD{}, options(64));
  const Array table = random_.reals(grid.table_shape(), -1, 1);
  model.parameters()[0].value.copy_from(put(table));
  const Array x = random_.reals({40, 3}, 0, 1);
  const Array upstream = random_.reals({40, 7}, -1, 1, DType::BF16);
  const Array outputs = download(trainer.predict(put(x)));
  EXPECT_TRUE(equal(sliced(outputs, 1, 0, 1), sliced(x, 1, 0, 1)));
  EXPECT_TRUE(
      near(sliced(outputs, 1, 1, 7), grid.features(sliced(x, 1, 1, 3), table), tolerance(precision())));
  trainer.backward(put(x), put(upstream));
  EXPECT_TRUE(near(download(trainer.gradients().at("0.grid.weight")),
                   grid.table_gradient(sliced(x, 1, 1, 3), sliced(upstream, 1, 1, 7)), kGridTolerance));
}

TEST_P(HashGridTraining, ReadsTheInputUnroundedInAResidual) {
  const reference::Grid grid{1, {1, 1, 12, 4096}};
  const Sequential model{Residual{Sequential{grid_layer(grid)}}};
  Trainer trainer(model, GivenGradient(), SGD{}, options(64));
  const Array x = random_.reals({40, 1}, 0, 1);
  const Array upstream = random_.reals({40, 1}, -1, 1, DType::BF16);
  trainer.backward(put(x), put(upstream));
  EXPECT_TRUE(near(download(trainer.gradients().begin()->second), grid.table_gradient(x, upstream), 1e-3));
}

TEST_P(HashGridTraining, LeavesEntriesWithoutAGradientAlone) {
  const reference::Grid grid{1, {1, 2, 8, 64}};
  const Sequential model{grid_layer(grid)};
  const AdamW adam{.lr = 0.1, .weight_decay = 0.5};
  Trainer trainer(model, GivenGradient(), adam, options(4));
  model.parameters()[0].value.fill(1);
  // Each point lies midway between two vertices of its own.
  const auto step_at = [&](double x) {
    trainer.step(put(filled({1, 1}, x)), put(filled({1, 2}, 2)));
    return parameters_of(model)[0];
  };
  const Array first = step_at(0);
  const double after_one = 0.95 - 0.1;
  EXPECT_TRUE(each_near(sliced(first, 0, 0, 2), filled({2, 2}, after_one), kGridTolerance));
  EXPECT_TRUE(equal(sliced(first, 0, 2, 64), filled({62, 2}, 1)));
  EXPECT_TRUE(equal(sliced(step_at(2.0 / 3), 0, 0, 2), sliced(first, 0, 0, 2)));
  // The moments have seen two gradients of 1, and are corrected for three steps.
  const double mean = (1 - 0.9 * 0.9) / (1 - std::pow(0.9, 3));
  const double variance = (1 - 0.999 * 0.999) / (1 - std::pow(0.999, 3));
  EXPECT_TRUE(each_near(sliced(step_at(0), 0, 0, 2),
                        filled({2, 2}, 0.95 * after_one - 0.1 * mean / std::sqrt(variance)), kGridTolerance));
}

TEST_P(HashGridTraining, ReportsWhatIsNotFinite) {
  const Sequential model = field(small_grid(2));
  const Arrays start = parameters_of(model);
  Trainer trainer(model, MSE(), Adam{}, options(4));
  EXPECT_ERROR(NonFiniteLoss, (trainer.step(put(filled({4, 2}, kNaN)), zeros({4, 1})), trainer.last_loss()),
               "loss");
  EXPECT_TRUE(equal(parameters_of(model), start));

  // The square root of 0 is finite, but its slope is not.
  for (const std::int64_t log2_size : {3, 12}) {
    const Sequential grid{HashGrid(2, {.n_levels = 2, .log2_hashmap_size = log2_size})};
    Trainer steep(Objective({2}, [&](const Var& x) { return sqrt(grid(x)); }), SGD{}, options(4));
    grid.parameters()[0].value.fill(0);
    steep.backward({put(filled({4, 2}, 0.3))});
    EXPECT_ERROR(NonFiniteLoss, (steep.apply(), steep.last_loss()), "gradient");
  }
}

TEST_P(HashGridTraining, ResumesToTheSameBitsAndLoads) {
  const ScratchFolder folder;
  const reference::Grid grid = small_grid(3, Interpolation::Smoothstep);
  const Dataset data = rows_for(grid, 1000);
  const Sequential whole = field(grid);
  const Sequential stopped = whole.clone();
  const Sequential resumed = field(grid);
  Trainer(whole, MSE(), Adam{}, options(300)).fit(data, {.epochs = 4});
  Trainer first(stopped, MSE(), Adam{}, options(300));
  first.fit(data, {.epochs = 2});
  save_checkpoint(first, folder.path() / "run");
  Trainer second(resumed, MSE(), Adam{}, options(300));
  load_checkpoint(second, folder.path() / "run");
  second.fit(data, {.epochs = 2});
  EXPECT_TRUE(equal(parameters_of(resumed), parameters_of(whole)));

  save_model(whole, folder.path() / "model");
  EXPECT_TRUE(
      equal(load_model(folder.path() / "model", device())(data.inputs), download(whole(data.inputs))));
  EXPECT_ERROR(ValueError, export_onnx(whole, folder.path() / "onnx"), "HashGrid", "exported");
  EXPECT_ERROR(ValueError, export_c_header(whole, folder.path() / "c"), "HashGrid", "exported");
}

// With more than 2^23 parameters, a step applies each gradient as soon as it is made.
TEST_P(HashGridTraining, GoesBackThroughAHugeTableBeforeUpdatingIt) {
  const auto start = [&] {
    const Sequential model{Linear(1, 1), Sigmoid(), HashGrid(1, {1, 8, 21, 1'100'000})};
    model.initialize(1, device());
    return model;
  };
  const Sequential at_once = start();
  const Sequential in_halves = start();
  const Tensor x = put(random_.reals({8, 1}, -1, 1));
  const Tensor y = put(random_.reals({8, 8}, 1, 2));
  Trainer(at_once, MSE(), SGD{.lr = 0.1}, options(8)).step(x, y);
  Trainer halves(in_halves, MSE(), SGD{.lr = 0.1}, options(8));
  halves.backward(x, y);
  halves.apply();
  EXPECT_TRUE(near(download(at_once.parameters()[0].value), download(in_halves.parameters()[0].value),
                   kGridTolerance));
}

}  // namespace
}  // namespace hl::test
