// A run that is cut short, or goes on for longer, loses no model.
#include <cmath>
#include <set>

#include "formats/helpers.hpp"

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

  [[nodiscard]] std::set<std::string> files() const {
    std::set<std::string> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_.path()))
      names.insert(entry.path().filename());
    return names;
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

TEST_P(ResumeTest, StoppedRunsKeepTheModelAndOneCheckpoint) {
  write_file(out_, "model");
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    settings_.seed = seed;
    train(settings_, /*resume=*/false, 3);
  }
  EXPECT_EQ(contents_of(previous_), "model");
  int copies = 0;
  for (const auto& entry : fs::directory_iterator(folder_.path()))
    copies += entry.path().filename().string().starts_with("m.previous") ? 1 : 0;
  EXPECT_EQ(copies, 2);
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

TEST_P(ResumeTest, ARunThatIsStartedAgainKeepsOneCopyAndItsFurthestCheckpoint) {
  write_file(out_, "model");
  train(settings_, /*resume=*/false, 5);
  const std::string furthest = contents_of(out_);
  train(settings_, /*resume=*/false, 2);
  EXPECT_EQ(contents_of(out_), furthest);
  train(settings_, /*resume=*/false, 8);
  EXPECT_NE(contents_of(out_), furthest);
  EXPECT_EQ(files(), (std::set<std::string>{"m", "m.previous", "noise.csv"}));
  EXPECT_EQ(contents_of(previous_), "model");
  train(settings_, /*resume=*/false);
  EXPECT_EQ(files(), (std::set<std::string>{"m", "noise.csv"}));
}

TEST_P(ResumeTest, WhicheverRunFinishesRemovesTheCopiesOfAll) {
  for (const bool by_sweep : {false, true}) {
    write_file(out_, "model");
    train(settings_, /*resume=*/false, 3);
    const std::string checkpoint = contents_of(out_);
    settings_.seed = settings_.seed.value_or(0) + 1;
    train(settings_, /*resume=*/false, 3);
    EXPECT_EQ(contents_of(previous_), "model");
    EXPECT_EQ(contents_of(folder_.path() / "m.previous.1"), checkpoint);
    if (by_sweep) {
      static_cast<void>(sweep_table(read_table(data_), {.target = "y", .hidden = Shape{4}, .epochs = 1},
                                    {.trials = 1}, {.device = device(), .out = out_}));
    } else {
      train({}, /*resume=*/true);
    }
    EXPECT_EQ(files(), (std::set<std::string>{"m", "noise.csv"}));
  }
}

TEST_P(ResumeTest, AKillBeforeTheFirstCheckpointLeavesNoCopyForLong) {
  write_file(out_, "model");
  fs::create_hard_link(out_, previous_);
  train(settings_, /*resume=*/false);
  EXPECT_EQ(files(), (std::set<std::string>{"m", "noise.csv"}));

  // Here that name is the file's only one.
  fs::rename(out_, previous_);
  fs::create_symlink(previous_, out_);
  EXPECT_EQ(train({}, /*resume=*/true).seconds, 0.0);
  EXPECT_TRUE(fs::exists(out_));
}

TEST_P(ResumeTest, ASecondRunIsRefusedUnderAnyNameOfTheFile) {
  const Table table = read_table(data_);
  const TableSettings quick{.target = "y", .hidden = Shape{4}, .epochs = 1};
  const fs::path link = folder_.path() / "link";
  fs::create_symlink("m", link);
  int refusals = 0;
  const auto start_others = [&](const auto&... /*unused*/) {
    for (const fs::path& out : {out_, link}) {
      EXPECT_ERROR(DataError, train_table(table, quick, {.out = out}), "another run");
      EXPECT_ERROR(DataError, sweep_table(table, quick, {.trials = 1}, {.out = out}), "another run");
      ++refusals;
    }
  };
  static_cast<void>(train_table(table, quick, {.device = device(), .out = out_, .on_start = start_others}));
  static_cast<void>(
      sweep_table(table, quick, {.trials = 1}, {.device = device(), .out = out_, .on_start = start_others}));
  EXPECT_EQ(refusals, 4);
  EXPECT_EQ(files(), (std::set<std::string>{"link", "m", "noise.csv"}));
}

TEST_P(ResumeTest, AModelThatCouldNotBeSavedIsRefusedBeforeTraining) {
  struct Started {};
  const Table table = read_table(data_);
  const auto start = [](const auto&... /*unused*/) { throw Started(); };
  const TableRun run{.device = device(), .out = out_, .on_start = start};
  const SweepRun sweep{.device = device(), .out = out_, .on_start = start};
  // Each width makes three layers, and the output one more.
  TableSettings deep{.target = "y", .hidden = Shape(1365, 1), .dropout = 0.1};
  EXPECT_THROW(static_cast<void>(train_table(table, deep, run)), Started);
  EXPECT_ERROR(ValueError,
               sweep_table(table, deep, {.search = {"lr=0.1..1"}, .trials = 220, .ensemble = 220}, sweep),
               "header", "--ensemble");
  EXPECT_ERROR(ValueError, sweep_table(table, deep, {.search = {"residual=no,yes"}}, sweep), "--hidden",
               "4096");
  deep.hidden = Shape(1366, 1);
  EXPECT_ERROR(ValueError, train_table(table, deep, run), "--hidden", "4099", "4096");
  EXPECT_ERROR(ValueError, save_model(Sequential(std::vector<AnyLayer>(4097, Linear(1, 1))), out_), "4096");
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
