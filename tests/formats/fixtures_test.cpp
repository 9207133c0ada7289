// Files that release 0.1 wrote. Every later release must open them, so they are never written again.
#include <nlohmann/json.hpp>

#include "helpers.hpp"

namespace hl::test {
namespace {

HL_SUITE(Version1, every_device());

HOTLOOP_FUNCTION(StoredRamp, float slope = 1.0F; float value(float x) const { return slope * x; } float derivative(float /*x*/, float /*y*/) const { return slope; });

TEST_P(Version1, AModelGivesWhatPyTorchComputesFromIt) {
  const auto expected = nlohmann::json::parse(contents_of(fixture_path("version1-layers.json")));
  const std::vector<float> inputs = expected["inputs"];
  const std::vector<float> outputs = expected["outputs"];
  Trainer trainer(load_model(fixture_path("version1-layers.safetensors"), device()), MSE(), SGD(),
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
  load_checkpoint(trainer, fixture_path("version1-layers.safetensors"));
  EXPECT_EQ(trainer.epochs(), 3);
  EXPECT_EQ(trainer.steps(), 12);
  EXPECT_EQ(values_of(model), values_of(load_model(fixture_path("version1-layers.safetensors"), device())));
}

TEST_P(Version1, AUsersActivationKeepsItsSetting) {
  register_activation<StoredRamp>();
  Trainer trainer(load_model(fixture_path("version1-function.safetensors"), device()), MSE(), SGD(),
                  {.device = device(), .precision = Precision::FP32});
  EXPECT_EQ(trainer.predict(Tensor::full({1, 1}, 3, DType::F32, device())).item(), -2.5 * (2 * 3 + 1));
}

}  // namespace
}  // namespace hl::test
