// Data that does not fit in device memory.
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(StreamingTest, every_executor());

TEST_P(StreamingTest, GivesTheBitsOfResidentData) {
  const Problem problem = make_problem(chain({16, 40, 24, 5}, Kind::Tanh), CrossEntropy(), 1003);
  Dataset data = problem.dataset(Device::cpu());
  data.inputs = upload(problem.inputs, DType::F32, Device::cpu(), Layout::Padded);
  data.weights = upload(random_.reals({1003}, 0.5, 2), DType::F32, Device::cpu());
  const auto trained = [&](std::int64_t budget) {
    const Sequential model = problem.model(device());
    Trainer trainer(model, problem.loss, Adam(), options(16, Cosine(), 3));
    trainer.fit(data, {.epochs = 2, .data_budget = budget});
    const Epoch last = trainer.fit(data, {.validation = data, .data_budget = budget}).epochs.back();
    Arrays result = parameters_of(model);
    result.push_back({{2}, {last.loss, last.validation.value_or(Metrics{}).loss}});
    return result;
  };
  constexpr std::int64_t kBatchBytes = 16 * (16 + 2) * 4;
  const Arrays resident = trained(0);
  for (const std::int64_t batches : {2, 7, 50}) EXPECT_TRUE(equal(trained(batches * kBatchBytes), resident));
}

HL_SUITE(DataBudgetTest, gpu_alone());

TEST_P(DataBudgetTest, IsKept) {
  constexpr std::int64_t kBudget = 1 << 20;
  const Dataset data{Tensor::normal({100000, 64}, 1, Device::cpu()),
                     Tensor::normal({100000}, 2, Device::cpu())};
  Trainer trainer({Linear(64, 1)}, MSE(), SGD(), options(256));
  Stream::current(device()).synchronize();
  const std::int64_t before = memory_usage(device()).current;
  std::int64_t during = 0;
  trainer.fit(data, {.on_epoch = [&](const Epoch&) { during = memory_usage(device()).current; },
                     .data_budget = kBudget});
  EXPECT_GT(during, before);
  EXPECT_LE(during - before, kBudget);
  EXPECT_ERROR(ValueError, trainer.fit(data, {.data_budget = 1000}), "data_budget", "two batches");
}

}  // namespace
}  // namespace hl::test
