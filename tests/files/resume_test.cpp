// A run that is cut short, or goes on for longer, loses no model.
#include <cmath>

#include "helpers.hpp"

namespace hl::test {
namespace {

class ResumeTest : public TargetTest {
 protected:
  ResumeTest() {
    // Nothing can be learned, so the validation loss is lowest early on.
    std::ostringstream csv;
    csv << "a,b,c,y\n";
    int cell = 0;
    for (const float value : Tensor::normal({80, 4}, 1, Device::cpu()).to_vector())
      csv << value << (++cell % 4 == 0 ? '\n' : ',');
    write_file(data_, csv.str());
  }

  /// Stops after the epoch `last`, if that is not 0.
  TableTraining train(const TableSettings& settings, bool resume, std::int64_t last = 0) {
    std::atomic<bool> stop = false;
    TableRun run{.device = device(), .out = out_, .resume = resume, .stop = &stop};
    run.on_epoch = [&](const Epoch& epoch) { stop = epoch.number == last; };
    return train_table(read_table(data_), settings, run);
  }

  ScratchFolder folder_;
  fs::path data_ = folder_.path() / "noise.csv";
  fs::path out_ = folder_.path() / "m";
  fs::path previous_ = folder_.path() / "m.previous";
  TableSettings settings_{.target = "y",
                          .hidden = Shape{32, 32},
                          .dropout = 0.0,
                          .lr = 0.02,
                          .weight_decay = 0.0,
                          .average_decay = 0.0,
                          .epochs = 60,
                          .patience = 1000,
                          .validation = 0.5};
};
INSTANTIATE_TEST_SUITE_P(, ResumeTest, testing::ValuesIn(every_device()), target_name);

TEST_P(ResumeTest, AReplacedModelStaysUntilTheRunFinishes) {
  train(settings_, /*resume=*/false);
  for (const std::uint64_t seed : {1, 2}) {
    const std::string before = contents_of(out_);
    settings_.seed = seed;
    EXPECT_TRUE(mentions(train(settings_, /*resume=*/false, 3).notes.back(), {"m.previous"}));
    EXPECT_TRUE(train({}, /*resume=*/true, 5).stopped);
    EXPECT_EQ(contents_of(previous_), before);
    train({}, /*resume=*/true);
    EXPECT_FALSE(fs::exists(previous_));
  }
}

TEST_P(ResumeTest, OtherFilesOfTheCopysNameAreLeftAlone) {
  const fs::path second = folder_.path() / "m.previous.1";
  write_file(out_, "model");
  write_file(previous_, "notes");
  train(settings_, /*resume=*/false, 3);
  EXPECT_EQ(contents_of(second), "model");
  write_file(second, "edited");
  train({}, /*resume=*/true);
  EXPECT_EQ(contents_of(previous_), "notes");
  EXPECT_EQ(contents_of(second), "edited");
}

TEST_P(ResumeTest, MoreEpochsKeepABetterModelFromBefore) {
  const TableTraining first = train(settings_, /*resume=*/false);
  ASSERT_LT(first.best_epoch, 30);
  const std::string finished = contents_of(out_);
  const TableTraining longer = train({.epochs = 70}, /*resume=*/true);
  EXPECT_EQ(longer.best_epoch, first.best_epoch);
  EXPECT_EQ(values_of(longer.model.network()), values_of(first.model.network()));
  const std::string uninterrupted = contents_of(out_);

  write_file(out_, finished);
  train({.epochs = 70}, /*resume=*/true, 65);
  EXPECT_EQ(contents_of(previous_), finished);
  train({}, /*resume=*/true);
  EXPECT_EQ(contents_of(out_), uninterrupted);

  train(settings_, /*resume=*/false, 50);
  EXPECT_EQ(values_of(train({.epochs = 70}, /*resume=*/true).model.network()),
            values_of(first.model.network()));
}

TEST_P(ResumeTest, MoreEpochsReplaceAWorseModel) {
  settings_.lr = 1e-4;
  settings_.epochs = 2;
  settings_.drop = {"b", "c"};
  std::ostringstream csv;
  csv << "a,b,c,y\n";
  for (int i = 0; i < 80; ++i) csv << std::sin(i) << ",0,0," << 3 * std::sin(i) << '\n';
  write_file(data_, csv.str());
  train(settings_, /*resume=*/false);
  EXPECT_GT(train({.epochs = 20}, /*resume=*/true).best_epoch, 2);
}

}  // namespace
}  // namespace hl::test
