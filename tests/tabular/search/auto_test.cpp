#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "formats/helpers.hpp"

namespace hl::test {
namespace {

/// `amount` is 10 x plus noise of deviation 1, `twice` is twice that, and `sign` is its sign. `coin` is
/// noise. Each of the 40 owners has an `x` of its own, and a `luck` that nothing explains. `weight` is 0
/// where `dirty` differs from `amount`.
Table owners_table(const fs::path& path, int rows, unsigned seed = 0) {
  std::mt19937 random(seed);
  const auto normal = [&] {
    double sum = -6.0;
    for (int i = 0; i < 12; ++i) sum += static_cast<double>(random()) / 0x1p32;
    return sum;
  };
  std::vector<std::pair<double, double>> owners(40);
  for (auto& [x, luck] : owners) std::tie(x, luck) = std::pair{normal(), normal()};
  std::ostringstream csv;
  csv << "x,z,own_x,owner,day,amount,twice,sign,coin,luck,dirty,weight\n";
  for (int i = 0; i < rows; ++i) {
    const double x = normal();
    const double amount = 10 * x + normal();
    csv << x << ',' << normal() << ',' << owners[i % 40].first << ",o" << i % 40 << ',' << i / 4 << ','
        << amount << ',' << 2 * amount << ',' << (amount > 0 ? "up" : "down") << ',' << "ht"[random() % 2]
        << ',' << owners[i % 40].second << ',' << (i % 3 == 0 ? -amount : amount) << ','
        << (i % 3 == 0 ? 0 : 1) << '\n';
  }
  write_file(path, csv.str());
  return read_table(path);
}

class AutoTest : public TargetTest {
 protected:
  /// Small networks, which read only `inputs`.
  [[nodiscard]] TableSettings small(const std::string& target,
                                    const std::set<std::string>& inputs = {"x", "z"}) const {
    TableSettings settings{.target = target,
                           .numeric_bins = 4,
                           .hidden = Shape{16},
                           .activation = "relu",
                           .lr = 0.02,
                           .epochs = 20};
    for (const Column& column : table_.columns()) {
      if (column.name() != target && !inputs.contains(column.name())) settings.drop.push_back(column.name());
    }
    return settings;
  }
  [[nodiscard]] Sweep automate(const TableSettings& fixed,
                               const AutoSettings& settings = {.trials = 8, .ensemble = 4},
                               SweepRun run = {}) const {
    run.device = device();
    return auto_table(table_, fixed, settings, run);
  }
  [[nodiscard]] static TableModel model_of(const Sweep& sweep) {
    if (!sweep.training) throw std::logic_error("the sweep has no model");
    return sweep.training->model;
  }
  [[nodiscard]] static bool has_note(const Sweep& sweep, const std::string& words) {
    return std::ranges::any_of(
        sweep.notes, [&](const std::string& note) { return note.find(words) != std::string::npos; });
  }

  ScratchFolder folder_;
  fs::path out_ = folder_.path() / "model";
  Table table_ = owners_table(folder_.path() / "rows.csv", 400);
  Table fresh_ = owners_table(folder_.path() / "fresh.csv", 1000, 1);
  PredictOptions cpu_{.device = Device::cpu()};
};
INSTANTIATE_TEST_SUITE_P(, AutoTest, testing::ValuesIn(every_device()), target_name);

TEST_P(AutoTest, ItsScoreAndIntervalsHoldOnNewRows) {
  const Sweep sweep = automate(small("amount"), {.trials = 8, .ensemble = 4}, {.out = out_});
  const TableModel model = TableModel::load(out_);
  EXPECT_EQ(model.members(), 4);
  EXPECT_EQ(model.weights(), model_of(sweep).weights());
  const Answers answers = model.answers(fresh_, model.encoder().target_rows(fresh_).usable, cpu_);
  const double rmse = score_of(Metric::Rmse, answers);
  EXPECT_LT(rmse, 1.4);
  EXPECT_NEAR(sweep.validation, rmse, 0.25);
  EXPECT_EQ(sweep.score.value_or(Score()).rows, 400);
  int covered = 0;
  for (std::size_t row = 0; row < 1000; ++row)
    covered += std::abs(answers.given[row] - answers.right[row]) <= model.margins(0.9)[0] ? 1 : 0;
  EXPECT_NEAR(covered, 910, 50);
}

TEST_P(AutoTest, OnNoiseItsScoreIsAtChance) {
  constexpr int kTables = 8;
  double best = 0.0;
  double reported = 0.0;
  for (int seed = 0; seed < kTables; ++seed) {
    table_ = owners_table(folder_.path() / "noise.csv", 200, 10 + seed);
    TableSettings settings = small("coin", {"x", "z", "own_x", "day"});
    settings.epochs = 1;
    const Sweep sweep = automate(settings, {.trials = 40, .ensemble = 4});
    ASSERT_EQ(sweep.measure, "auc");
    best += sweep.trials[0].score / kTables;
    reported += sweep.validation / kTables;
  }
  EXPECT_GT(best, 0.56);
  EXPECT_NEAR(reported, 0.5, 0.04);
}

TEST_P(AutoTest, ResumesToTheSameBytes) {
  const TableSettings settings = small("sign");
  static_cast<void>(automate(settings, {.trials = 6, .ensemble = 3}, {.out = folder_.path() / "whole"}));
  std::atomic<bool> stop = false;
  int ended = 0;
  SweepRun run{.out = out_, .stop = &stop, .on_trial = [&](const Trial&) { stop = ++ended == 3; }};
  EXPECT_TRUE(automate(settings, {.trials = 6, .ensemble = 3}, run).stopped);
  EXPECT_ERROR(
      ValueError,
      sweep_table(table_, settings, {.trials = 2}, {.device = device(), .out = out_, .resume = true}),
      "the command auto");
  run.stop = nullptr;
  EXPECT_EQ(automate(settings, {.trials = 6, .ensemble = 3}, run).resumed, 3);
  EXPECT_EQ(ended, 6);
  EXPECT_EQ(contents_of(out_), contents_of(folder_.path() / "whole"));
}

TEST_P(AutoTest, ATimeLimitThatIsPastStillLeavesAModel) {
  const Sweep sweep =
      automate(small("amount"), {.trials = 8, .ensemble = 4, .time_limit = 1e-9}, {.out = out_});
  EXPECT_FALSE(sweep.stopped);
  EXPECT_EQ(sweep.trials.size(), 1);
  EXPECT_TRUE(has_note(sweep, "after 1 of 8 trials"));
  EXPECT_TRUE(has_note(sweep, "left out 3 of"));
  EXPECT_LT(TableModel::load(out_).evaluate(fresh_, cpu_).rmse, 6);

  static_cast<void>(
      automate(small("amount"), {.trials = 2, .ensemble = 2, .time_limit = 1e9}, {.out = out_}));
  static_cast<void>(
      automate(small("amount"), {.trials = 2, .ensemble = 2}, {.out = folder_.path() / "free"}));
  EXPECT_EQ(contents_of(out_), contents_of(folder_.path() / "free"));
}

TEST_P(AutoTest, ATimeLimitLeavesANetworkToExplain) {
  const Sweep sweep =
      automate(small("amount"), {.trials = 2, .ensemble = 4, .time_limit = 1e-9}, {.explain = true});
  if (!sweep.fold_training) FAIL() << "nothing to explain";
  EXPECT_LT(sweep.fold_training->model.evaluate(table_, sweep.fold_training->validation_rows, cpu_).rmse, 6);
}

TEST_P(AutoTest, NamesTheFoldThatHasNoWeight) {
  const SweepRun run{.on_start = [](const Sweep&, const Encoder&) { FAIL() << "it started"; }};
  // Rows of weight 0 fill the first, the last or all of the six periods.
  for (const auto& [begin, end, words] : {std::tuple(0, 10, "row that fold 1 trains on"),
                                          {50, 60, "row that fold 5 holds out"},
                                          {0, 60, "training row"}}) {
    std::ostringstream csv;
    csv << "x,day,y,w\n";
    for (int i = 0; i < 60; ++i)
      csv << std::sin(i) << ',' << i << ',' << std::cos(i) << ',' << (i >= begin && i < end ? 0 : 1) << '\n';
    write_file(folder_.path() / "weighted.csv", csv.str());
    table_ = read_table(folder_.path() / "weighted.csv");
    EXPECT_ERROR(DataError, automate({.target = "y", .weight = "w", .time = "day"}, {}, run),
                 "the weight 'w' is 0 in every", words);
  }
}

TEST_P(AutoTest, TrainingRowsInAValidationFileAreNoted) {
  // The owners come in another order, and so have other codes.
  std::istringstream lines(contents_of(folder_.path() / "rows.csv"));
  std::string again = contents_of(folder_.path() / "fresh.csv");
  std::string line;
  for (int row = 0; row <= 100 && std::getline(lines, line); ++row) {
    if (row > 0) again.insert(again.find('\n') + 1, line + '\n');
  }
  write_file(folder_.path() / "again.csv", again);
  TableSettings settings = small("amount", {"x", "owner"});
  settings.epochs = 1;
  for (const auto& [name, count] : {std::pair("again.csv", 1), {"fresh.csv", 0}}) {
    const fs::path path = folder_.path() / name;
    settings.validation_table = [&](const Encoder& encoder) { return encoder.read(path); };
    for (const auto& notes : {automate(settings, {.trials = 1, .ensemble = 1}).notes,
                              train_table(table_, settings, {.device = device()}).notes}) {
      EXPECT_THAT(notes, testing::Contains(testing::HasSubstr("duplicates")).Times(count));
      EXPECT_THAT(notes, testing::Contains(testing::StartsWith("100 of 1100 held-out rows")).Times(count));
    }
  }
}

TEST_P(AutoTest, PicksTheTrialsWithTheLeastLogLoss) {
  for (const char* weight : {"", "weight"}) {
    TableSettings settings = small("sign", {"x", weight});
    settings.weight = weight;
    settings.metric = Metric::LogLoss;
    settings.lr.reset();
    settings.epochs = 2;
    const Sweep sweep = automate(settings, {.trials = 8, .ensemble = 1});
    EXPECT_THAT(sweep.chosen, testing::ElementsAre(sweep.trials[0].number));
  }
}

TEST_P(AutoTest, GroupsKeepItFromLearningTheirLuck) {
  TableSettings settings = small("luck", {"own_x", "owner"});
  settings.metric = Metric::R2;
  EXPECT_GT(automate(settings).validation, 0.9);
  settings.group = "owner";
  EXPECT_LT(automate(settings).validation, 0.2);
}

TEST_P(AutoTest, ValidatesByTimeOrOnAFile) {
  TableSettings settings = small("amount", {"x", "day"});
  settings.time = "day";
  const Sweep by_time = automate(settings, {.trials = 2, .folds = 3, .ensemble = 1}, {.explain = true});
  EXPECT_EQ(by_time.held_out.rows(), 300);
  if (!by_time.fold_training) FAIL() << "nothing to explain";
  EXPECT_LT(by_time.fold_training->training_rows.back(), by_time.fold_training->validation_rows.front());
  const Score explained =
      by_time.fold_training->model.evaluate(table_, by_time.fold_training->validation_rows, cpu_);
  EXPECT_LT(explained.rmse, 5);

  settings = small("amount");
  settings.validation_table = [&](const Encoder& encoder) {
    return encoder.read(folder_.path() / "fresh.csv");
  };
  const Sweep swept = sweep_table(table_, settings, {.search = {"dropout=0,0.01"}}, {.device = device()});
  for (const Sweep& sweep : {automate(settings), swept}) {
    EXPECT_EQ(sweep.held_out.rows(), 1000);
    EXPECT_NEAR(sweep.validation, model_of(sweep).evaluate(fresh_, cpu_).rmse, 0.15);
  }
}

TEST_P(AutoTest, TakesWeightsAndSeveralTargets) {
  TableSettings settings = small("dirty", {"x", "weight"});
  settings.weight = "weight";
  const Sweep weighted = automate(settings);
  EXPECT_LT(weighted.validation, 1.6);
  EXPECT_LT(model_of(weighted).evaluate(fresh_, cpu_).rmse, 1.6);

  settings = small("amount", {"x", "twice"});
  settings.more_targets = {"twice"};
  const Sweep both = automate(settings);
  EXPECT_EQ(both.measure, "r2");
  EXPECT_GT(both.validation, 0.97);
  const std::vector<double> margins = model_of(both).margins(0.9);
  EXPECT_NEAR(margins.at(1) / margins.at(0), 2.0, 0.4);
}

TEST_P(AutoTest, ASweepRanksByTheMetricAndIsCalibrated) {
  TableSettings settings = small("sign");
  settings.lr.reset();
  for (const Metric metric : {Metric::Auc, Metric::LogLoss, Metric::F1}) {
    settings.metric = metric;
    const Sweep sweep = sweep_table(table_, settings, {.search = {"lr=1e-7,0.02"}}, {.device = device()});
    EXPECT_EQ(sweep.measure, to_string(metric));
    EXPECT_EQ(sweep.trials[0].settings.lr, 0.02);
    EXPECT_NEAR(sweep.validation, model_of(sweep).evaluate(fresh_, cpu_)[metric].value, 0.06);
    EXPECT_EQ(model_of(sweep).calibration().rows, 400);
  }
}

TEST_P(AutoTest, EveryCategoryCounts) {
  const auto rows = [&](const char* name, int count) {
    std::ostringstream csv;
    csv << "shop,y\n";
    for (int i = 0; i < count; ++i) csv << 's' << i % 1500 << ',' << i % 1500 % 7 * 1.5 << '\n';
    write_file(folder_.path() / name, csv.str());
    return read_table(folder_.path() / name);
  };
  table_ = rows("shops.csv", 9000);
  const TableSettings settings{.target = "y",
                               .task = Task::Regress,
                               .max_categories = 4,
                               .hidden = Shape{8},
                               .lr = 0.02,
                               .weight_decay = 0.0,
                               .epochs = 3,
                               .category_means = true};
  static_cast<void>(automate(settings, {.trials = 2, .ensemble = 2}, {.out = out_}));
  EXPECT_GT(TableModel::load(out_).evaluate(table_, cpu_)[Metric::R2].value, 0.7);
  const TableModel lone =
      train_table(table_, {.target = "y", .task = Task::Regress, .hidden = Shape{8}, .lr = 0.02, .epochs = 3},
                  {.device = device()})
          .model;
  EXPECT_GT(lone.evaluate(table_, cpu_)[Metric::R2].value, 0.85);
}

TEST_P(AutoTest, TrainsLongerOnlyWhileThatPays) {
  const auto lengths = [&](const char* target, const std::set<std::string>& inputs, double lr) {
    TableSettings settings = small(target, inputs);
    settings.epochs.reset();
    settings.lr = lr;
    settings.batch = 16;
    settings.weight_decay = settings.dropout = 0.0;
    std::set<std::int64_t> epochs;
    for (const Trial& trial : automate(settings, {.trials = 10, .folds = 2, .ensemble = 1}).trials)
      epochs.insert(trial.settings.epochs.value_or(0));
    return epochs.size();
  };
  EXPECT_EQ(lengths("amount", {"x"}, 3e-4), 3);
  EXPECT_EQ(lengths("coin", {"x", "z", "owner"}, 3e-3), 2);
}

TEST_P(AutoTest, RefusesWhatMakesNoSenseBeforeTraining) {
  const SweepRun run{.on_start = [](const Sweep&, const Encoder&) { FAIL() << "it started"; }};
  TableSettings settings = small("sign");
  EXPECT_ERROR(ValueError, automate(settings, {.time_limit = 0.0}, run), "--time-limit");
  EXPECT_ERROR(ValueError, automate(settings, {.trials = 0}, run), "--trials");
  EXPECT_ERROR(ValueError, automate(settings, {.folds = 1}, run), "--folds");
  EXPECT_ERROR(ValueError, automate(settings, {.ensemble = 0}, run), "--ensemble");
  EXPECT_ERROR(ValueError, automate({.target = "sign", .group = "sign"}, {}, run),
               "--group names the target");
  settings.metric = Metric::Auc;
  EXPECT_ERROR(ValueError, automate(settings, {.folds = 400}, run), "not defined on the rows of fold");
  settings.binning = "even";
  EXPECT_ERROR(ValueError, automate(settings, {}, run), "--binning");
  settings.binning.reset();
  settings.ramp_scale = 0.0;
  EXPECT_ERROR(ValueError, automate(settings, {}, run), "--ramp-scale");
}

}  // namespace
}  // namespace hl::test
