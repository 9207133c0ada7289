// Files that release 0.1 wrote. Every later release must open them, so they are never written again.
#include <nlohmann/json.hpp>

#include "helpers.hpp"

namespace hl::test {
namespace {

HL_SUITE(Version1, every_device());

fs::path fixture(const char* name) { return fs::path(HOTLOOP_FIXTURES) / name; }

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

}  // namespace
}  // namespace hl::test
