// Files that release 0.1 wrote. Every later release must open them, so they are never written again.
#include "formats/helpers.hpp"

namespace hl::test {
namespace {

HL_SUITE(Version1, every_device());

/// The first two rows of a classifier's three outputs.
void expect_outputs(const Tensor& outputs, const std::vector<float>& expected, double tolerance) {
  const std::vector<float> actual = outputs.to_vector();
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(actual.at(i), expected[i], tolerance) << i;
}

TEST_P(Version1, ATableModelPredictsFromRawCells) {
  const TableModel model = TableModel::load(fixture_path("version1-table.safetensors"));
  const Table table = model.encoder().read(fixture_path("version1-table.csv"));
  const std::vector<std::string> predictions = model.predict(table, {.device = device()});
  ASSERT_EQ(predictions.size(), 6);
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    const double expected = table.column("price").number(row);
    EXPECT_NEAR(std::stod(predictions[row]), expected, 1e-5 * expected);
  }
}

TEST_P(Version1, AnEnsembleGivesItsMeanAndSpread) {
  const TableModel model = TableModel::load(fixture_path("version1-ensemble.safetensors"));
  const Table table = model.encoder().read(fixture_path("version1-table.csv"));
  const Table expected = read_table(fixture_path("version1-ensemble.csv"));
  const std::vector<std::string> predictions = model.predict(table, {.device = device()});
  const std::vector<float> spread = model.spread(table, {.device = device()}).to_vector();
  ASSERT_EQ(predictions.size(), 6);
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    const double mean = expected.column("prediction").number(row);
    EXPECT_NEAR(std::stod(predictions[row]), mean, 1e-5 * mean);
    EXPECT_NEAR(spread[row], expected.column("spread").number(row), 1e-5 * mean);
  }
}

TEST_P(Version1, AStoppedRunPredictsAndEndsAsIfItHadNotStopped) {
  const ScratchFolder folder;
  const fs::path out = folder.path() / "m";
  write_file(out, contents_of(fixture_path("version1-run.safetensors")));
  const Table table = read_table(fixture_path("version1-rows.csv"));
  const TableModel stopped = TableModel::load(out);
  expect_outputs(stopped.outputs(table, {.device = device()}),
                 {-0.5142879F, -0.008505344F, 0.5793558F, 0.8040087F, -0.8299427F, 0.429438F}, 1e-5);
  EXPECT_EQ(stopped.predict(table, {.device = device()})[1], "high");

  const TableTraining training =
      train_table(table, {}, {.device = device(), .precision = Precision::FP32, .out = out, .resume = true});
  ASSERT_EQ(training.epochs.size(), 10);
  EXPECT_NEAR(training.epochs.back().loss, 0.5451506, 1e-4);
  expect_outputs(training.model.outputs(table, {.device = device()}),
                 {-0.4758654F, -0.02218676F, 0.5702084F, 0.8801167F, -0.8642017F, 0.4207214F}, 1e-4);
}

TEST_P(Version1, ASweepsModelAndJournalKeepTheirTrials) {
  const Table table = read_table(fixture_path("version1-rows.csv"));
  expect_outputs(
      softmax(
          TableModel::load(fixture_path("version1-sweep.safetensors")).outputs(table, {.device = device()})),
      {0.3566039F, 0.2972734F, 0.3461228F, 0.5685F, 0.177311F, 0.254189F}, 1e-5);
  const auto resumed_from = [&](const char* stored, const char* name) {
    const ScratchFolder folder;
    write_file(folder.path() / name, contents_of(fixture_path(stored)));
    return sweep_table(
               table, {.target = "grade", .hidden = Shape{4}, .epochs = 5},
               {.search = {"lr=0.01,0.03,0.1"}, .folds = 2},
               {.device = device(), .precision = Precision::FP32, .out = folder.path() / "m", .resume = true})
        .resumed;
  };
  EXPECT_EQ(resumed_from("version1-sweep.safetensors", "m"), 3);
  EXPECT_EQ(resumed_from("version1-stopped.trials", "m.trials"), 1);
}

}  // namespace
}  // namespace hl::test
