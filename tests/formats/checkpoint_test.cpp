#include <atomic>

#include "helpers.hpp"
#include "support/rules.hpp"

namespace hl::test {
namespace {

HL_SUITE(Checkpoint, every_trainer());
HL_SUITE(CheckpointOfAnyModel, layerwise_trainers());

Sequential plain_model() { return {Linear(3, 16), Tanh(), Linear(16, 2)}; }

/// Nothing to learn, so that the validation loss soon rises.
Dataset noise(std::int64_t rows, std::uint64_t seed) {
  const Tensor inputs = Tensor::uniform({rows, 3}, 0, 4, seed, Device::cpu());
  return {inputs.to(DType::I32).to(DType::F32), Tensor::normal({rows, 2}, seed + 1, Device::cpu())};
}

void expect_same_epochs(const std::vector<Epoch>& actual, const std::vector<Epoch>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].number, expected[i].number);
    EXPECT_EQ(actual[i].loss, expected[i].loss);
    EXPECT_EQ(actual[i].validation.value_or(Metrics()).loss, expected[i].validation.value_or(Metrics()).loss);
  }
}

/// Stops at every chance, within epochs and at their ends, and goes on with a new model and trainer.
void expect_resumes_exactly(Sequential (*make)(), const AnyOptimizer& optimizer,
                            const TrainerOptions& options) {
  constexpr std::int64_t kEpochs = 6;
  const ScratchFolder folder;
  const fs::path path = folder.path() / "checkpoint";
  const Dataset data = noise(203, 1);
  FitOptions fitting{.epochs = kEpochs, .validation = noise(40, 3), .patience = 3};
  const Sequential whole = make();
  const FitResult expected = Trainer(whole, MSE(), optimizer, options).fit(data, fitting);

  std::atomic<bool> stop = false;
  fitting.stop = &stop;
  fitting.on_epoch = [&](const Epoch&) { stop = true; };
  fitting.on_progress = [&](const Progress&) { stop = true; };
  std::vector<Epoch> epochs;
  for (int resumes = 0;; ++resumes) {
    const Sequential model = make();
    Trainer trainer(model, MSE(), optimizer, options);
    if (resumes > 0) load_checkpoint(trainer, path);
    stop = false;
    fitting.epochs = kEpochs - trainer.epochs();
    const FitResult part = trainer.fit(data, fitting);
    epochs.insert(epochs.end(), part.epochs.begin(), part.epochs.end());
    save_checkpoint(trainer, path);
    EXPECT_EQ(values_of(load_model(path, options.device)), values_of(model));
    if (part.stopped) continue;
    EXPECT_GE(resumes, 3);
    EXPECT_EQ(values_of(model), values_of(whole));
    EXPECT_EQ(part.best.value_or(Epoch()).number, expected.best.value_or(Epoch()).number);
    return expect_same_epochs(epochs, expected.epochs);
  }
}

TEST_P(Checkpoint, ResumingGivesTheSameBitsAsNeverStopping) {
  TrainerOptions own = options(16, Cosine(), 5);
  own.warmup = 20;
  expect_resumes_exactly(plain_model, Adam{.lr = 0.02}, own);
}

TEST_P(Checkpoint, KeepsTheStateOfUsersOptimizers) {
  expect_resumes_exactly(plain_model, own_adamw(), options(16));
  expect_resumes_exactly(plain_model, Muon({.lr = 0.02}), options(16));
}

TEST_P(Checkpoint, KeepsSetRatesAndTheCountOfPassesInANestedModel) {
  const ScratchFolder folder;
  const fs::path path = folder.path() / "checkpoint";
  const Dataset rows = noise(16, 1).to(device());
  const auto make = [] { return Sequential{Sequential{Linear(3, 16), Dropout(0.5)}, Linear(16, 2)}; };
  TrainerOptions own = options(16);
  own.groups = {{{"0"}}, {{"1.bias"}, 0.5}};
  const Sequential whole = make();
  const Sequential resumed = make();
  Trainer first(whole, MSE(), SGD(), own);
  first.set_lr(0.03);
  first.backward(rows);
  EXPECT_ERROR(ValueError, save_checkpoint(first, path), "save_checkpoint", "apply");
  first.step(rows);
  save_checkpoint(first, path);
  EXPECT_EQ(values_of(load_model(path, device())), values_of(whole));

  Trainer second(resumed, MSE(), SGD(), own);
  second.set_lr(7.0, 0);
  load_checkpoint(second, path);
  EXPECT_EQ(second.lr(0), 0.03);
  for (Trainer* trainer : {&first, &second}) trainer->step(rows);
  EXPECT_EQ(values_of(resumed), values_of(whole));
  Trainer ungrouped(make(), MSE(), SGD(), options(16));
  EXPECT_ERROR(DataError, load_checkpoint(ungrouped, path), "2 groups");
  Trainer other(make(), MSE(), Muon(), own);
  EXPECT_ERROR(DataError, load_checkpoint(other, path), "optimizer", "Muon");
  save_checkpoint(other, path);
  Trainer fewer(make(), MSE(), Muon({.except = {"1"}}), own);
  EXPECT_ERROR(DataError, load_checkpoint(fewer, path), "1.weight");
}

TEST_P(CheckpointOfAnyModel, KeepsNoiseStatisticsAndTheAverage) {
  TrainerOptions own = options(16, OneCycle(), 5);
  own.average_decay = 0.9;
  expect_resumes_exactly(every_layer, SGD{.momentum = 0.9}, own);
}

TEST_P(Checkpoint, KeepsAPositionWithinAnEpoch) {
  const ScratchFolder folder;
  const Dataset data = noise(20'000, 1);
  const Sequential model = plain_model();
  Trainer first(model, MSE(), Adam(), options(1, Cosine()));
  std::atomic<bool> stop = false;
  first.fit(data, {.on_progress = [&](const Progress&) { stop = true; }, .stop = &stop});
  save_checkpoint(first, folder.path() / "c");

  const Sequential again = plain_model();
  Trainer second(again, MSE(), Adam(), options(1, Cosine()));
  load_checkpoint(second, folder.path() / "c");
  EXPECT_EQ(second.steps(), first.steps());
  EXPECT_EQ(second.last_loss(), first.last_loss());
  expect_same_epochs(second.fit(data).epochs, first.fit(data).epochs);
  EXPECT_EQ(values_of(again), values_of(model));
}

TEST(LongValidation, StopsAndResumesWithTheSameBits) {
  const ScratchFolder folder;
  const auto make = [] { return Sequential{Linear(3, 4096), ReLU(), Linear(4096, 2)}; };
  const TrainerOptions options{.schedule = Cosine(), .device = Device::cpu(), .average_decay = 0.5};
  const Dataset data = noise(20, 1);
  FitOptions fitting{.epochs = 3, .validation = noise(1100, 3), .patience = 3};
  const Sequential whole = make();
  const FitResult expected = Trainer(whole, MSE(), Adam(), options).fit(data, fitting);

  std::atomic<bool> stop = false;
  fitting.stop = &stop;
  fitting.on_progress = [&](const Progress& progress) { stop = progress.steps_done == progress.steps; };
  Trainer first(make(), MSE(), Adam(), options);
  FitResult begun = first.fit(data, fitting);
  EXPECT_TRUE(begun.stopped);
  EXPECT_EQ(first.steps(), 3);
  EXPECT_EQ(first.epochs(), 2);
  save_checkpoint(first, folder.path() / "c");

  const Sequential model = make();
  Trainer second(model, MSE(), Adam(), options);
  load_checkpoint(second, folder.path() / "c");
  stop = false;
  fitting.epochs = 1;
  const FitResult rest = second.fit(data, fitting);
  begun.epochs.insert(begun.epochs.end(), rest.epochs.begin(), rest.epochs.end());
  expect_same_epochs(begun.epochs, expected.epochs);
  EXPECT_EQ(second.epochs(), 3);
  EXPECT_EQ(values_of(model), values_of(whole));
}

TEST_P(Checkpoint, PassesThroughTheCpuUnchanged) {
  const ScratchFolder folder;
  const Dataset data = noise(50, 1);
  const Sequential model = plain_model();
  Trainer first(model, MSE(), Adam(), options(16));
  first.fit(data, {.epochs = 2});
  save_checkpoint(first, folder.path() / "there");
  Trainer on_cpu(plain_model(), MSE(), Adam(), {.batch = 16, .device = Device::cpu()});
  load_checkpoint(on_cpu, folder.path() / "there");
  save_checkpoint(on_cpu, folder.path() / "back");
  EXPECT_EQ(contents_of(folder.path() / "back"), contents_of(folder.path() / "there"));

  // This one has trained before, so its executor holds other weights.
  const Sequential again = plain_model();
  Trainer second(again, MSE(), Adam(), options(16));
  second.fit(data, {.epochs = 5});
  load_checkpoint(second, folder.path() / "back");
  expect_same_epochs(second.fit(data).epochs, first.fit(data).epochs);
  EXPECT_EQ(values_of(again), values_of(model));
}

TEST(CheckpointErrors, NameWhatDoesNotFitAndChangeNothing) {
  const ScratchFolder folder;
  const fs::path path = folder.path() / "c";
  const Device cpu = Device::cpu();
  Trainer saved(plain_model(), MSE(), Adam(), {.device = cpu});
  saved.fit(noise(10, 1));
  save_checkpoint(saved, path);

  const auto expect_refused = [&](const Sequential& model, const Optimizer& optimizer,
                                  const TrainerOptions& options, const char* name) {
    Trainer trainer(model, MSE(), optimizer, options);
    const auto before = values_of(model);
    EXPECT_ERROR(DataError, load_checkpoint(trainer, path), name);
    EXPECT_EQ(values_of(model), before);
    EXPECT_EQ(trainer.steps(), 0);
  };
  expect_refused({Linear(3, 16), ReLU(), Linear(16, 2)}, Adam(), {.device = cpu}, "layer 1");
  expect_refused({Linear(3, 16)}, Adam(), {.device = cpu}, "number of layers");
  expect_refused(plain_model(), RMSprop(), {.device = cpu}, "optimizer");
  expect_refused(plain_model(), Adam(), {.batch = 8, .device = cpu}, "batch");
  expect_refused(plain_model(), Adam(), {.schedule = Cosine(), .device = cpu}, "schedule");
  expect_refused(plain_model(), Adam(), {.seed = 1, .device = cpu}, "seed");
  expect_refused(plain_model(), Adam(), {.device = cpu, .average_decay = 0.9}, "average_decay");
  save_model(plain_model(), path);
  expect_refused(plain_model(), Adam(), {.device = cpu}, "not a checkpoint");

  const auto save = [&](const Epoch&) { save_checkpoint(saved, path); };
  EXPECT_ERROR(ValueError, saved.fit(noise(10, 1), {.on_epoch = save}), "callback");
}

}  // namespace
}  // namespace hl::test
