// The input stage of the fused kernels: hash grids, embeddings and concatenations.
#include <tuple>

#include "support/exact.hpp"
#include "support/members.hpp"
#include "support/reference_grid.hpp"
#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

/// The parameters are whether the portable path is forced, and the batch. The first two take the rows
/// schedule, and in the last a block holds small tables in shared memory.
class FusedStageTest : public testing::TestWithParam<std::tuple<bool, std::int64_t>> {
 protected:
  void SetUp() override { require(fused_trainers().front()); }

  static std::int64_t batch() { return std::get<1>(GetParam()); }
  static Tensor put(const Array& x) { return upload(x, DType::F32, Device::cuda()); }
  static TrainerOptions options(Executor executor = Executor::Fused) {
    return {.batch = batch(), .executor = executor, .precision = Precision::BF16};
  }
  static Sequential with_network(const AnyLayer& first, std::int64_t features) {
    const Sequential model{first, Linear(features, 20), Tanh(), Linear(20, 2)};
    model.initialize(1, Device::cuda());
    return model;
  }
  static Sequential field(const reference::Grid& grid) {
    return with_network(HashGrid(grid.dimensions, grid.options),
                        grid.options.n_levels * grid.options.n_features_per_level);
  }

  /// Twice, so that the sums must have been cleared.
  void expect_matches(const reference::Grid& grid, const Array& points, double size = 1) {
    const Sequential model = field(grid);
    Trainer trainer(model, GivenGradient(), SGD{}, options());
    model.parameters()[0].value.copy_from(put(random_.reals(grid.table_shape(), -1, 1)));
    const Arrays start = parameters_of(model);
    const auto at = [&](std::size_t i) { return exact::Value(start[i]); };
    const Array upstream = random_.reals({points.shape[0], 2}, 0, size);
    const exact::Value hidden = tanh(linear(exact::Value(grid.features(points, start[0])), at(1), at(2)));
    const exact::Value delta =
        linear(linear(exact::Value(upstream), at(3).transpose()) * (1 - square(hidden)), at(1).transpose());

    const double limit = 2 * tolerance(Precision::BF16);
    EXPECT_TRUE(near(download(trainer.predict(put(points))), linear(hidden, at(3), at(4)).array, limit));
    for (int i = 0; i < 2; ++i) trainer.backward(put(points), put(upstream));
    EXPECT_TRUE(near(download(trainer.gradients().at("0.weight")),
                     scaled(grid.table_gradient(points, delta.array), 2), limit));
  }

  Problem embedded(const Loss& loss, std::int64_t rows, const Shape& widths = {23, 33, 20, 3}) {
    Architecture layers = chain(widths, Kind::Tanh);
    layers.insert(layers.begin(), spec::embedding(14, {{1, 3, 5}, {2, 20'000, 2}, {12, 40, 5}}));
    if (batch() < 100) layers.insert(layers.begin() + 1, spec::of(Kind::Dropout, 0.25));
    return make_problem(layers, loss, rows);
  }

  ScopedVariable portable_{"HOTLOOP_PORTABLE", std::get<0>(GetParam()) ? "1" : nullptr};
  Random random_{3};
};
INSTANTIATE_TEST_SUITE_P(, FusedStageTest,
                         testing::Combine(testing::Bool(), testing::Values(37, 1001, 17'001)),
                         [](const auto& test) {
                           std::string name = std::get<0>(test.param) ? "cuda_portable_" : "cuda_";
                           return name.append(std::to_string(std::get<1>(test.param)));
                         });

TEST_P(FusedStageTest, AGridMatchesTheReferenceInEveryShape) {
  for (const reference::Grid& grid :
       {reference::Grid{1, {5, 1, 5, 4, 2.25}}, reference::Grid{2, {9, 2, 15, 4, 1.75}},
        reference::Grid{3, {3, 8, 7, 2, 2.25, Interpolation::Smoothstep}},
        reference::Grid{4, {3, 4, 16, 3, 2.5}}}) {
    SCOPED_TRACE(grid.dimensions);
    expect_matches(grid, random_.reals({batch(), grid.dimensions}, -0.1, 1.1, DType::F32));
  }
}

TEST_P(FusedStageTest, SumsHeavyCollisionsAndACrowdedCellAtAnyScale) {
  const reference::Grid grid{2, {4, 2, 3, 16, 2.0}};
  expect_matches(grid, random_.reals({batch(), 2}, 0, 1, DType::F32), 1e-20);
  expect_matches(grid, random_.reals({batch(), 2}, 0.3, 0.3001, DType::F32), 1e20);
  expect_matches(grid, filled({batch(), 2}, 0.5 / 15));  // On a vertex, whose entry gets all there is.
}

TEST_P(FusedStageTest, TheSameSeedGivesTheSameBitsAndANaNChangesNothing) {
  const reference::Grid grid{3, {4, 2, 10, 4, 2.0}};
  const Dataset data{put(random_.reals({5 * batch() / 2, 3}, 0, 1)),
                     put(random_.reals({5 * batch() / 2, 2}, 0, 1))};
  const Sequential model = field(grid);
  const Sequential twin = model.clone();
  Trainer(twin, MSE(), Adam{}, options()).fit(data, {.epochs = 3});
  Trainer trainer(model, MSE(), Adam{}, options());
  Array points = random_.reals({batch(), 3}, 0, 1);
  points.values.back() = kNaN;
  EXPECT_ERROR(NonFiniteLoss,
               (trainer.step(put(points), data.targets.slice(0, 0, batch())), trainer.last_loss()), "loss");
  trainer.fit(data, {.epochs = 3});
  EXPECT_TRUE(equal(parameters_of(model), parameters_of(twin)));
}

TEST_P(FusedStageTest, LeavesEntriesWithoutAGradientAlone) {
  const Sequential model = field({1, {1, 2, 8, 64}});
  Trainer trainer(model, MSE(), AdamW{.lr = 0.1, .weight_decay = 0.5}, options());
  model.parameters()[0].value.fill(1);
  const auto step_at = [&](double x) {
    trainer.step(put(filled({batch(), 1}, x)), put(filled({batch(), 2}, 2)));
    return parameters_of(model)[0];
  };
  const Array first = step_at(0);
  EXPECT_TRUE(each_near(mapped(sliced(first, 0, 0, 2), [](double x) { return std::abs(x - 0.95); }),
                        filled({2, 2}, 0.1), 1e-3));
  EXPECT_TRUE(equal(sliced(first, 0, 2, 64), filled({62, 2}, 1)));
  EXPECT_TRUE(equal(sliced(step_at(2.0 / 3), 0, 0, 2), sliced(first, 0, 0, 2)));
}

TEST_P(FusedStageTest, AnEmbeddingMatchesTheReference) {
  const SGD sgd{.lr = 0.5, .momentum = 0.5};
  expect_epochs_match(embedded(CrossEntropy(), batch() * 3 / 2), sgd, options());
  TrainerOptions clipped = options();
  clipped.clip_norm = 0.01;
  expect_epochs_match(embedded(MSE(), batch() * 3 / 2), SGD{.lr = 20}, clipped);
}

TEST_P(FusedStageTest, AnEmbeddingBeforeAWideNetworkMatchesTheReference) {
  expect_step_matches(embedded(MSE(), batch(), {23, 200, 170, 3}), options());
  expect_step_matches(embedded(MSE(), batch(), {23, 60, 300, 290, 3}), options());
}

TEST_P(FusedStageTest, AnEmbeddingTrainsInAPopulation) {
  const auto rows = static_cast<std::int32_t>(batch() * 5 / 2);
  expect_members_match_trainers(
      embedded(MSE(), rows), SGD{.lr = 0.2},
      {{.seed = 1},
       {.seed = 2, .rows = row_range(rows / 2, rows), .validation_rows = row_range(0, rows / 2)}},
      options(), 3);
}

/// Its columns are a point, a category, a direction and 11 numbers.
struct JoinedInputs : Module {
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return 16; }
  Var forward(Var x) override {
    return concat({x.slice(1, 5, 16), layer("place", HashGrid(2, {3, 2, 6, 4}), x.slice(1, 0, 2)),
                   layer("kind", Embedding(1, {{0, 7, 3}}), x.slice(1, 2, 3)),
                   layer("view", FourierFeatures(2, 5), x.slice(1, 3, 5)),
                   layer("fixed", HashGrid(1, {2, 1, 6, 4}), x.slice(1, 0, 1))});
  }
};

TEST_P(FusedStageTest, AConcatenationTrainsAsItDoesNodeByNode) {
  const std::int64_t rows = 2 * batch() + 5;
  Array x = random_.reals({rows, 16}, 0, 1);
  for (std::int64_t row = 0; row < rows; ++row) x.at(row, 2) = static_cast<double>(row % 7);
  const Dataset data{.inputs = put(x),
                     .targets = put(random_.reals({rows, 2}, 1, 2)),
                     .weights = put(random_.reals({rows, 1}, 1, 5))};
  const Sequential model = with_network(JoinedInputs(), 32);
  const Sequential twin = model.clone();
  const Arrays start = parameters_of(model);
  for (const Executor executor : {Executor::Fused, Executor::Graph}) {
    TrainerOptions own = options(executor);
    own.frozen = {"0.fixed"};
    Trainer(executor == Executor::Fused ? model : twin, MSE(), SGD{.lr = 0.1}, own).fit(data, {.epochs = 2});
  }
  for (std::size_t i = 0; i < start.size(); ++i) {
    EXPECT_TRUE(near(difference(parameters_of(model)[i], start[i]),
                     difference(parameters_of(twin)[i], start[i]), 2 * tolerance(Precision::BF16)))
        << model.parameters()[i].name;
  }
}

}  // namespace
}  // namespace hl::test
