// Files that release 0.1 wrote. Every later release must open them, so they are never written again.
#include <nlohmann/json.hpp>

#include "helpers.hpp"

namespace hl::test {
namespace {

HL_SUITE(Version1, every_device());

fs::path fixture(const char* name) { return fs::path(HOTLOOP_FIXTURES) / name; }

/// The first two rows of a classifier's three outputs.
void expect_outputs(const Tensor& outputs, const std::vector<float>& expected, double tolerance) {
  const std::vector<float> actual = outputs.to_vector();
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(actual.at(i), expected[i], tolerance) << i;
}

HOTLOOP_FUNCTION(StoredRamp, float slope = 1.0F; float value(float x) const { return slope * x; } float derivative(float /*x*/, float /*y*/) const { return slope; });

TEST_P(Version1, AModelGivesWhatPyTorchComputesFromIt) {
  const auto expected = nlohmann::json::parse(contents_of(fixture("version1-layers.json")));
  const std::vector<float> inputs = expected["inputs"];
  const std::vector<float> outputs = expected["outputs"];
  Trainer trainer(load_model(fixture("version1-layers.safetensors"), device()), MSE(), SGD(),
                  {.device = device(), .precision = Precision::FP32});
  const std::vector<float> actual =
      trainer.predict(Tensor::from(inputs, {std::ssize(inputs) / 3, 3}, device())).to_vector();
  ASSERT_EQ(actual.size(), outputs.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_NEAR(actual[i], outputs[i], 1e-5 * std::abs(outputs[i]));
}

TEST_P(Version1, ACheckpointLoads) {
  const Sequential model = every_layer();
  Trainer trainer(model, MSE(), Adam(),
                  {.batch = 8, .schedule = Cosine(), .device = device(), .average_decay = 0.9});
  load_checkpoint(trainer, fixture("version1-layers.safetensors"));
  EXPECT_EQ(trainer.epochs(), 3);
  EXPECT_EQ(trainer.steps(), 12);
  EXPECT_EQ(values_of(model), values_of(load_model(fixture("version1-layers.safetensors"), device())));
}

TEST_P(Version1, ATableModelPredictsFromRawCells) {
  const TableModel model = TableModel::load(fixture("version1-table.safetensors"));
  const Table table = model.encoder().read(fixture("version1-table.csv"));
  const std::vector<std::string> predictions = model.predict(table, {.device = device()});
  ASSERT_EQ(predictions.size(), 6);
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    const double expected = table.column("price").number(row);
    EXPECT_NEAR(std::stod(predictions[row]), expected, 1e-5 * expected);
  }
}

TEST_P(Version1, AnEnsembleGivesItsMeanAndSpread) {
  const TableModel model = TableModel::load(fixture("version1-ensemble.safetensors"));
  const Table table = model.encoder().read(fixture("version1-table.csv"));
  const Table expected = read_table(fixture("version1-ensemble.csv"));
  const std::vector<std::string> predictions = model.predict(table, {.device = device()});
  const std::vector<float> spread = model.spread(table, {.device = device()}).to_vector();
  ASSERT_EQ(predictions.size(), 6);
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    const double mean = expected.column("prediction").number(row);
    EXPECT_NEAR(std::stod(predictions[row]), mean, 1e-5 * mean);
    EXPECT_NEAR(spread[row], expected.column("spread").number(row), 1e-5 * mean);
  }
}

TEST_P(Version1, AUsersActivationKeepsItsSetting) {
  register_activation<StoredRamp>();
  Trainer trainer(load_model(fixture("version1-function.safetensors"), device()), MSE(), SGD(),
                  {.device = device(), .precision = Precision::FP32});
  EXPECT_EQ(trainer.predict(Tensor::full({1, 1}, 3, DType::F32, device())).item(), -2.5 * (2 * 3 + 1));
}

TEST_P(Version1, AStoppedRunPredictsAndEndsAsIfItHadNotStopped) {
  const ScratchFolder folder;
  const fs::path out = folder.path() / "m";
  write_file(out, contents_of(fixture("version1-run.safetensors")));
  const Table table = read_table(fixture("version1-rows.csv"));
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
  const Table table = read_table(fixture("version1-rows.csv"));
  expect_outputs(
      softmax(TableModel::load(fixture("version1-sweep.safetensors")).outputs(table, {.device = device()})),
      {0.3566039F, 0.2972734F, 0.3461228F, 0.5685F, 0.177311F, 0.254189F}, 1e-5);
  const auto resumed_from = [&](const char* stored, const char* name) {
    const ScratchFolder folder;
    write_file(folder.path() / name, contents_of(fixture(stored)));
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
