#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "formats/helpers.hpp"
#include "tabular/search/ensemble.hpp"
#include "tabular/search/folds.hpp"

namespace hl::test {
namespace {

using Scores = std::map<std::int64_t, std::vector<double>>;

/// `side` is the sign of x, and `amount` is 1000 + 50 x, plus 100 for the kind "b".
Table sides_and_amounts(const fs::path& folder, double first_x = 0.2) {
  std::ostringstream csv;
  csv << "x,kind,side,amount\n";
  for (int i = 0; i < 240; ++i) {
    const double x = std::sin(i * 1.7) + (std::sin(i * 1.7) >= 0 ? 0.2 : -0.2);
    csv << (i == 0 ? first_x : x) << ',' << "ab"[i % 2] << ',' << (x > 0 ? "right" : "left") << ','
        << 1000 + 50 * x + i % 2 * 100 << '\n';
  }
  write_file(folder / "rows.csv", csv.str());
  return read_table(folder / "rows.csv");
}

Scores scores_by_trial(const Sweep& sweep) {
  Scores scores;
  for (const Trial& trial : sweep.trials) scores[trial.number] = trial.scores;
  return scores;
}

const TableTraining& training_of(const Sweep& sweep) {
  if (!sweep.training) throw std::logic_error("the sweep has no model");
  return *sweep.training;
}

class SweepTest : public TargetTest {
 protected:
  [[nodiscard]] Sweep sweep_amounts(const SweepSettings& settings, SweepRun run = {}) const {
    run.device = device();
    return sweep_table(table_, amounts_, settings, run);
  }

  ScratchFolder folder_;
  fs::path out_ = folder_.path() / "model";
  fs::path journal_ = folder_.path() / "model.trials";
  Table table_ = sides_and_amounts(folder_.path());
  TableSettings amounts_{.target = "amount", .drop = {"side"}, .dropout = 0.0, .epochs = 20};
  /// Two architectures, and so two populations.
  SweepSettings grid_{.search = {"hidden=16,24", "lr=1e-5,0.02"}, .folds = 3};
};
INSTANTIATE_TEST_SUITE_P(, SweepTest, testing::ValuesIn(every_device()), target_name);

TEST_P(SweepTest, TriesEachCombinationOnceAndSavesTheBest) {
  const Sweep sweep = sweep_amounts(grid_, {.out = out_});
  EXPECT_EQ(sweep.measure, "rmse");
  std::set<std::vector<std::string>> tried;
  for (const Trial& trial : sweep.trials) {
    tried.insert(trial.values);
    ASSERT_EQ(trial.scores.size(), 3);
    EXPECT_DOUBLE_EQ(trial.score, (trial.scores[0] + trial.scores[1] + trial.scores[2]) / 3);
    // The amounts deviate by 68, so a score in other units would show.
    if (trial.settings.lr == 1e-5) {
      EXPECT_NEAR(trial.score, 68, 30);
    } else {
      EXPECT_LT(trial.score, 10);
    }
  }
  EXPECT_EQ(tried, (std::set<std::vector<std::string>>{
                       {"16", "1e-5"}, {"16", "0.02"}, {"24", "1e-5"}, {"24", "0.02"}}));
  EXPECT_TRUE(std::ranges::is_sorted(sweep.trials, {}, &Trial::score));
  EXPECT_EQ(sweep.chosen, std::vector{sweep.trials[0].number});
  EXPECT_EQ(training_of(sweep).training_rows.size(), 240);
  EXPECT_LT(TableModel::load(out_).evaluate(table_, {.device = device()}).rmse, 10);
  EXPECT_FALSE(fs::exists(journal_));
}

TEST_P(SweepTest, RanksAClassifierByAccuracy) {
  const Sweep sweep =
      sweep_table(table_, {.target = "side", .drop = {"amount"}, .hidden = Shape{16}, .epochs = 20},
                  {.search = {"lr=1e-7,0.02"}}, {.device = device()});
  EXPECT_EQ(sweep.measure, "accuracy");
  EXPECT_EQ(sweep.trials[0].settings.lr, 0.02);
  EXPECT_EQ(sweep.trials[0].scores, std::vector(5, 1.0));
  EXPECT_LT(sweep.trials[1].score, 0.9);
}

TEST_P(SweepTest, ATrialScoresTheSameAmongMoreTrialsAndInWaves) {
  SweepSettings settings{.search = {"hidden=16,24", "lr=1e-3..1e-1"}, .trials = 3, .folds = 3};
  const Scores few = scores_by_trial(sweep_amounts(settings));
  settings.trials = 8;
  const Sweep many = sweep_amounts(settings, {.memory_budget = 200'000});
  for (const auto& [number, scores] : few) EXPECT_EQ(scores_by_trial(many).at(number), scores);
  std::set<double> rates;
  for (const Trial& trial : many.trials) rates.insert(trial.settings.lr.value_or(0));
  EXPECT_EQ(rates.size(), 8);
  EXPECT_GE(*rates.begin(), 1e-3);
  EXPECT_LE(*rates.rbegin(), 1e-1);
}

TEST_P(SweepTest, ADivergedTrialComesLast) {
  amounts_.optimizer = "sgd";
  amounts_.hidden = Shape{16};
  const Sweep sweep = sweep_amounts({.search = {"lr=1e6,0.01"}, .folds = 3, .ensemble = 2});
  EXPECT_LT(sweep.trials[0].score, 20);
  EXPECT_TRUE(std::isnan(sweep.trials[1].score));
  EXPECT_EQ(sweep.chosen, std::vector(2, sweep.trials[0].number));
  EXPECT_ERROR(NonFiniteLoss, sweep_amounts({.search = {"lr=1e6,1e7"}, .folds = 3}), "every trial");
}

TEST_P(SweepTest, ResumesWithoutRepeatingATrial) {
  const Sweep whole = sweep_amounts(grid_, {.out = folder_.path() / "whole"});
  std::atomic<bool> stop = false;
  std::multiset<std::int64_t> ended;
  SweepRun run{.out = out_, .stop = &stop, .on_trial = [&](const Trial& trial) {
                 ended.insert(trial.number);
                 stop = true;
               }};
  const Sweep stopped = sweep_amounts(grid_, run);
  EXPECT_TRUE(stopped.stopped);
  EXPECT_FALSE(stopped.training.has_value() || fs::exists(out_));
  const std::int64_t before = std::ssize(ended);
  ASSERT_TRUE(before == 1 || before == 2);

  // As a kill would leave it.
  write_file(journal_, contents_of(journal_) + R"({"crc32":1,"losses":[0.)");
  run.stop = nullptr;
  const Sweep resumed = sweep_amounts(grid_, run);
  EXPECT_EQ(resumed.resumed, before);
  EXPECT_EQ(ended, (std::multiset<std::int64_t>{1, 2, 3, 4}));
  EXPECT_EQ(scores_by_trial(resumed), scores_by_trial(whole));
  EXPECT_EQ(contents_of(out_), contents_of(folder_.path() / "whole"));
}

TEST_P(SweepTest, AFinishedSweepIsExtendedButNotMistakenForAnother) {
  grid_.trials = 2;
  static_cast<void>(sweep_amounts(grid_, {.out = out_}));
  grid_.trials = 4;
  amounts_.target = "3";
  EXPECT_EQ(sweep_amounts(grid_, {.out = out_, .resume = true}).resumed, 2);

  const std::string before = contents_of(out_);
  amounts_.epochs = 21;
  EXPECT_ERROR(ValueError, sweep_amounts(grid_, {.out = out_, .resume = true}), "--epochs 20");
  amounts_.epochs = 20;
  table_ = sides_and_amounts(folder_.path(), 0.3);
  EXPECT_ERROR(ValueError, sweep_amounts(grid_, {.out = out_, .resume = true}), "other data");
  EXPECT_EQ(contents_of(out_), before);
}

TEST_P(SweepTest, LeavesOtherFilesAloneAndTellsOfAnotherSweepsJournal) {
  std::atomic<bool> stop = false;
  static_cast<void>(
      sweep_amounts(grid_, {.out = out_, .stop = &stop, .on_trial = [&](const Trial&) { stop = true; }}));
  const fs::path own = folder_.path() / "model.trials.2024";
  write_file(own, "notes\n");
  amounts_.epochs = 2;
  const Sweep other = sweep_amounts(grid_, {.out = out_});
  EXPECT_EQ(other.resumed, 0);
  EXPECT_TRUE(std::ranges::any_of(other.notes,
                                  [](const std::string& note) { return mentions(note, {"--epochs 20"}); }));
  EXPECT_EQ(contents_of(own), "notes\n");

  fs::rename(own, journal_);
  EXPECT_ERROR(DataError, sweep_amounts(grid_, {.out = out_}), "model.trials", "in the way");
  fs::remove(journal_);
  training_of(other).model.save(out_);
  EXPECT_ERROR(ValueError, sweep_amounts(grid_, {.out = out_, .resume = true}), "no sweep made it");
}

TEST_P(SweepTest, TellsOfDamagedTrialsAndRefusesANewerJournal) {
  std::atomic<bool> stop = false;
  static_cast<void>(
      sweep_amounts(grid_, {.out = out_, .stop = &stop, .on_trial = [&](const Trial&) { stop = true; }}));
  std::string journal = contents_of(journal_);
  write_file(journal_, journal + R"({"sweep":{},"version":2})");
  EXPECT_ERROR(DataError, sweep_amounts(grid_, {.out = out_}), "model.trials", "newer");

  write_file(journal_, journal.insert(journal.find(R"("scores":[)") + 10, "1"));
  EXPECT_TRUE(std::ranges::any_of(sweep_amounts(grid_, {.out = out_}).notes, [](const std::string& note) {
    return mentions(note, {"passed over: 1."});
  }));
  EXPECT_ERROR(DataError, train_table(table_, {}, {.out = out_, .resume = true}), "sweep --resume");
}

TEST_P(SweepTest, MeasuresAbsoluteErrorsInTheTargetsUnits) {
  amounts_.loss = "l1";
  const Sweep sweep = sweep_amounts(grid_);
  EXPECT_EQ(sweep.measure, "mae");
  EXPECT_NEAR(sweep.trials.back().score, 58, 30);
}

TEST_P(SweepTest, RefusesSenselessSearchesBeforeTraining) {
  bool started = false;
  const SweepRun run{.on_start = [&](const Sweep&, const Encoder&) { started = true; }};
  const std::vector<std::pair<SweepSettings, const char*>> cases{
      {{.search = {"lr="}}, "empty"},
      {{.search = {"lr=0.1..0.01"}}, "range is empty"},
      {{.search = {"lr=-1,1"}}, "'-1'"},
      {{.search = {"lr=0,1"}}, "above 0"},
      {{.search = {"lr=0.1,1e-1"}}, "twice"},
      {{.search = {"lr"}}, "NAME=A,B,C"},
      {{.search = {"colour=1,2"}}, "cannot be searched"},
      {{.search = {"seed=1,2"}}, "cannot be searched"},
      {{.search = {"patience=1,2"}}, "cannot be searched"},
      {{.search = {"hidden=8,8"}}, "dashes"},
      {{.search = {"activation=relu,bent"}}, "bent"},
      {{.search = {"width=0,8"}}, "--hidden"},
      {{.search = {"width=8,16", "hidden=8"}}, "searches that setting too"},
      {{.search = {"epochs=1,2"}}, "--epochs fixes"},
      {{.trials = 0}, "--trials"},
      {{.folds = 1}, "--folds"},
      {{.folds = 241}, "only 240 rows"},
      {{.trials = 3, .ensemble = 4}, "--ensemble"}};
  for (const auto& each : cases) EXPECT_ERROR(ValueError, sweep_amounts(each.first, run), each.second);

  amounts_.hidden = Shape();
  EXPECT_ERROR(ValueError, sweep_amounts({.search = {"norm=none,layer"}}, run), "changes nothing");
  amounts_.patience = 3;
  EXPECT_ERROR(ValueError, sweep_amounts({}, run), "--patience");

  write_file(folder_.path() / "rare.csv", contents_of(folder_.path() / "rows.csv") + "0,a,up,1\n0,b,up,2\n");
  EXPECT_ERROR(ValueError, sweep_table(read_table(folder_.path() / "rare.csv"), {.target = "side"}, {}, run),
               "'up' has only 2 rows");
  EXPECT_FALSE(started);
}

TEST_P(SweepTest, AnEnsembleAveragesItsMembersAndKeepsThemInItsFile) {
  grid_.ensemble = 3;
  const Sweep sweep = sweep_amounts(grid_, {.out = out_});
  // The two trials that have hardly learned stay out.
  EXPECT_EQ(sweep.chosen[0], sweep.trials[0].number);
  for (const std::int64_t number : sweep.chosen)
    EXPECT_TRUE(number == sweep.trials[0].number || number == sweep.trials[1].number);
  const TableModel model = TableModel::load(out_);
  ASSERT_EQ(model.members(), 3);
  const PredictOptions here{.device = device()};
  std::vector<std::vector<std::string>> alone;
  for (std::int64_t member = 0; member < 3; ++member) {
    EXPECT_EQ(values_of(model.network(member)), values_of(training_of(sweep).model.network(member)));
    alone.push_back(TableModel(model.encoder(), model.network(member)).predict(table_, here));
  }
  const std::vector<std::string> joined = model.predict(table_, here);
  const std::vector<float> spread = model.spread(table_, here).to_vector();
  for (std::size_t row = 0; row < joined.size(); ++row) {
    double mean = 0.0;
    for (const auto& own : alone) mean += std::stod(own[row]) / 3;
    double variance = 0.0;
    for (const auto& own : alone) variance += std::pow(std::stod(own[row]) - mean, 2) / 3;
    EXPECT_NEAR(std::stod(joined[row]), mean, 1e-3);
    EXPECT_NEAR(spread[row], std::sqrt(variance), 1e-3);
  }
  EXPECT_ERROR(DataError, load_model(out_), "ensemble of 3");
}

TEST_P(SweepTest, AnEnsembleTakesEncodingsInTurn) {
  // The column has two categories, so the trials differ by chance alone. Their folds differ more.
  amounts_.hidden = Shape{16};
  amounts_.epochs = 1;
  const Sweep sweep = sweep_amounts(
      {.search = {"max-categories=2,3", "lr=1e-7..2e-7"}, .trials = 40, .folds = 20, .ensemble = 6});
  std::vector<int> categories;
  categories.reserve(sweep.chosen.size());
  for (const std::int64_t number : sweep.chosen)
    categories.push_back(
        std::ranges::find(sweep.trials, number, &Trial::number)->settings.max_categories.value_or(0));
  EXPECT_EQ(sweep.chosen[0], sweep.trials[0].number);
  EXPECT_EQ(std::set(sweep.chosen.begin(), sweep.chosen.end()).size(), 6);
  EXPECT_EQ(std::ranges::adjacent_find(categories), categories.end());
}

TEST_P(SweepTest, TellsDataApartByEveryCategoryThatATrialKnows) {
  const auto rows = [&](int shift) {
    std::ostringstream csv;
    csv << "name,y\n";
    // The first hundred names are the more frequent.
    for (int i = 0; i < 700; ++i)
      csv << 'n' << (i < 500 ? i % 100 : 100 + (i + shift) % 50) << ',' << i * 0.5 << '\n';
    write_file(folder_.path() / "names.csv", csv.str());
    return read_table(folder_.path() / "names.csv");
  };
  const TableSettings fixed{.target = "y", .hidden = Shape{4}, .epochs = 1};
  const SweepSettings settings{.search = {"max-categories=50,200"}, .folds = 2};
  const SweepRun run{.device = device(), .out = out_, .resume = true};
  for (const std::string& note : sweep_table(rows(0), fixed, settings, run).notes)
    EXPECT_FALSE(mentions(note, {"most frequent"}));
  EXPECT_ERROR(ValueError, sweep_table(rows(1), fixed, settings, run), "other data");
}

TEST(Folds, ReadTheColumnsThatTheFinalModelReads) {
  const ScratchFolder folder;
  // In half the rows, `unit` looks like free text, and `rare` may be constant.
  std::ostringstream csv;
  csv << "unit,rare,y\n";
  for (int i = 0; i < 200; ++i)
    csv << "head of unit " << i % 36 << ',' << (i == 0 ? 'b' : 'a') << ',' << i % 36 * 0.5 << '\n';
  write_file(folder.path() / "units.csv", csv.str());
  const Table table = read_table(folder.path() / "units.csv");
  const EncoderOptions options{.target = "y", .task = Task::Regress};
  const Encoder whole = Encoder::fit(table, options);
  const io::FoldEncoders encoders(table, io::make_folds(table, {.target = "y"}, whole, 2), {whole, table},
                                  options, Device::cpu());
  ASSERT_EQ(encoders.all.size(), 3);
  for (const Encoder& encoder : encoders.all) {
    EXPECT_EQ(encoder.columns().size(), 2);
    EXPECT_GT(encoder.encode_inputs(table).size(1), 30);
  }
}

TEST(Ensemble, MembersKeepTheirAnswersBehindOneEncoder) {
  const ScratchFolder folder;
  const Table table = sides_and_amounts(folder.path());
  std::vector<io::EncodedNetwork> members;
  for (const auto& [bins, categories] : {std::pair(4, 1), {0, 2}, {6, 2}}) {
    const Encoder encoder =
        Encoder::fit(table, {.target = "amount", .numeric_bins = bins, .max_categories = categories});
    const Sequential network{Linear(std::ssize(encoder.features()), 5), BatchNorm(5), Tanh(), Linear(5, 1)};
    network.initialize(bins, Device::cpu());
    members.push_back({encoder, network});
  }
  const TableModel model = io::ensemble_of(members);
  EXPECT_EQ(model.encoder().features().size(), 1 + 4 + 6 + 2 + 2);
  const PredictOptions cpu{.device = Device::cpu()};
  for (int i = 0; i < 3; ++i) {
    const Tensor before = TableModel(members[i].encoder, members[i].network).outputs(table, cpu);
    const Tensor after = TableModel(model.encoder(), model.network(i)).outputs(table, cpu);
    EXPECT_LT(max((after - before) * (after - before)).item(), 1e-12);
  }
}

TEST(Folds, ShareEachClassAndHoldEveryRowOutOnce) {
  const ScratchFolder folder;
  const Table table = sides_and_amounts(folder.path());
  const Encoder encoder = Encoder::fit(table, {.target = "kind", .task = Task::Classify});
  const io::Folds folds = io::make_folds(table, {.target = "kind"}, encoder, 4);
  const io::FoldData data(table, folds, encoder, Device::cpu());
  EXPECT_EQ(data.data.inputs.shape(), (Shape{240, 3}));
  std::multiset<std::int32_t> held_out;
  for (std::int64_t fold = 0; fold < 4; ++fold) {
    std::set<std::int32_t> rows;
    for (const std::int32_t row : data.held_out[fold].to_vector<std::int32_t>()) rows.insert(row);
    EXPECT_EQ(rows.size(), 60);
    EXPECT_EQ(std::ranges::count_if(rows, [](std::int32_t row) { return row % 2 == 0; }), 30);
    held_out.insert(rows.begin(), rows.end());
    for (const std::int32_t row : data.training[fold].to_vector<std::int32_t>())
      EXPECT_TRUE(rows.insert(row).second);
    EXPECT_EQ(rows.size(), 240);
  }
  for (std::int32_t row = 0; row < 240; ++row) EXPECT_EQ(held_out.count(row), 1);
}

TEST(Folds, AHeldOutRowTeachesThePreprocessingNothing) {
  const ScratchFolder folder;
  const EncoderOptions options{.target = "amount", .task = Task::Regress, .numeric_bins = 4};
  const Table usual = sides_and_amounts(folder.path());
  const Table changed = sides_and_amounts(folder.path(), 50.0);
  const Encoder whole = Encoder::fit(usual, options);
  const io::Folds folds = io::make_folds(usual, {.target = "amount"}, whole, 3);
  const io::FoldEncoders before(usual, folds, {whole, usual}, options, Device::cpu());
  const io::FoldEncoders after(changed, folds, {whole, changed}, options, Device::cpu());
  for (std::int64_t fold = 0; fold < 3; ++fold)
    EXPECT_EQ(before.all[fold].features() == after.all[fold].features(), folds.each[fold].validation[0] == 0)
        << fold;
}

}  // namespace
}  // namespace hl::test
