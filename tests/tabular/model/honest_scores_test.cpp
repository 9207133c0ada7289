// A validation score agrees with fresh rows, or a note says why it may not.
#include <algorithm>
#include <cmath>

#include "formats/helpers.hpp"

namespace hl::test {
namespace {

bool has_note(const std::vector<std::string>& notes, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(notes, [&](const std::string& note) { return mentions(note, parts); });
}

class HonestScores : public TargetTest {
 protected:
  /// The columns x and z are normal. `y(row, x, noise)` gives the target, with a third normal number.
  template <class Target>
  Table generated(int rows, Target y, std::uint64_t seed = 1) {
    const std::vector<float> normal = Tensor::normal({rows, 3}, seed, Device::cpu()).to_vector();
    std::ostringstream csv;
    csv << "x,z,y\n";
    for (int row = 0; row < rows; ++row) {
      const float* own = &normal[std::size_t{3} * row];
      csv << own[0] << ',' << own[1] << ',' << y(row, own[0], own[2]) << '\n';
    }
    write_file(path_, csv.str());
    return read_table(path_);
  }

  /// With its rows and notes, and no step done.
  static TableTraining planned(const Table& table, TableSettings settings = {.target = "y"}) {
    const std::atomic<bool> stop = true;
    settings.hidden = Shape();
    return train_table(table, settings, {.device = Device::cpu(), .stop = &stop});
  }

  [[nodiscard]] Sweep swept(const Table& table, std::int64_t trials = 1) const {
    return sweep_table(table, {.target = "y", .hidden = Shape{4}, .epochs = 1},
                       {.search = {"lr=1e-5..1e-4"}, .trials = trials}, {.device = device()});
  }

  ScratchFolder folder_;
  fs::path path_ = folder_.path() / "rows.csv";
  fs::path out_ = folder_.path() / "m";
};
INSTANTIATE_TEST_SUITE_P(, HonestScores, testing::ValuesIn(every_device()), target_name);

TEST_P(HonestScores, AMostlyZeroTargetValidatesAsFreshRowsScore) {
  const auto claim = [](int /*row*/, double /*x*/, double noise) { return noise > 1 ? 200 * noise : 0.0; };
  const Table table = generated(3000, claim);
  const TableTraining training =
      train_table(table, {.target = "y", .hidden = Shape{8}, .epochs = 5}, {.device = device()});
  const double validated = training.model.evaluate(table, training.validation_rows).rmse;
  EXPECT_NEAR(validated / training.model.evaluate(generated(6000, claim, 2)).rmse, 1.0, 0.1);
  EXPECT_FALSE(has_note(training.notes, {"all other rows|duplicates"}));
}

TEST_P(HonestScores, HeldOutAmountsVaryAsASkewedTargetDoes) {
  const auto mean_square = [](const Column& y, const std::vector<std::int64_t>& rows) {
    double sum = 0.0;
    for (const std::int64_t row : rows) sum += y.number(row) * y.number(row);
    return sum / static_cast<double>(rows.size());
  };
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    const Table table = generated(2000, [](int, double, double noise) { return std::exp(noise); }, seed);
    const TableTraining training = planned(table);
    EXPECT_EQ(training.validation_rows.size(), 200);
    EXPECT_NEAR(mean_square(table.column("y"), training.validation_rows) /
                    mean_square(table.column("y"), training.training_rows),
                1.0, 0.05);
  }
}

TEST_P(HonestScores, AmountsThatAreHeldOutDoNotTurnTheRestIntoClasses) {
  // With one value fewer, these would be taken for classes.
  const Table table = generated(100, [](int row, double, double) { return std::max(row - 79, 0); });
  const TableTraining training = planned(table);
  EXPECT_EQ(training.settings.task, Task::Regress);
  EXPECT_TRUE(has_note(training.notes, {"regression", "many different numbers"}));
  EXPECT_EQ(std::ranges::count_if(training.validation_rows, [](std::int64_t row) { return row >= 80; }), 2);
}

TEST_P(HonestScores, AFarOutTargetIsNamedWhereverItFalls) {
  const auto with = [&](double odd, int every) {
    return generated(1000, [&](int row, double /*x*/, double /*noise*/) {
      return row % every == 16 ? odd : 20 + row % 51;
    });
  };
  const Table one = with(999999, 1000);
  for (const std::uint64_t seed : {0, 1, 2}) {
    EXPECT_TRUE(has_note(planned(one, {.target = "y", .seed = seed, .validation = 0.9}).notes,
                         {"999999 in data row 17", "from 20 to 70", "--missing"}));
  }
  EXPECT_TRUE(has_note(swept(one).notes, {"999999 in data row 17"}));
  EXPECT_TRUE(has_note(planned(with(-999, 20)).notes, {"-999 in data row 37", "45 more"}));
  EXPECT_FALSE(has_note(planned(with(100, 1000)).notes, {"all other rows"}));
  const auto skewed = [](int /*row*/, double /*x*/, double noise) { return std::exp(noise); };
  EXPECT_FALSE(has_note(planned(generated(1000, skewed)).notes, {"all other rows"}));
}

TEST_P(HonestScores, DuplicatesAndClassesOfOneRowAreNoted) {
  const Table table = generated(200, [](int row, double x, double /*noise*/) {
    return row == 7 ? "odd" : x > 0 ? "up" : "down";
  });
  EXPECT_TRUE(has_note(planned(table).notes, {"class of one row", "'odd'", "1 of 200"}));
  EXPECT_FALSE(has_note(planned(table).notes, {"duplicates"}));

  generated(200, [](int, double, double noise) { return noise; });
  const std::string once = contents_of(path_);
  const std::string rows = once.substr(once.find('\n') + 1);
  write_file(path_, once + rows + rows);
  EXPECT_TRUE(has_note(planned(read_table(path_)).notes, {"60 of 60 held-out rows", "duplicates"}));
  EXPECT_TRUE(has_note(swept(read_table(path_)).notes, {"120 of 120 held-out rows", "duplicates"}));
}

TEST_P(HonestScores, TheWinnerOfManyTrialsOnNoiseIsExpectedAtChance) {
  constexpr int kTables = 8;
  double winners = 0.0;
  double expected = 0.0;
  for (std::uint64_t seed = 0; seed < kTables; ++seed) {
    const Sweep sweep =
        swept(generated(100, [](int row, double, double) { return "ab"[row % 2]; }, seed), 40);
    winners += sweep.trials[0].score / kTables;
    expected += sweep.validation / kTables;
  }
  EXPECT_GT(winners, 0.55);
  EXPECT_NEAR(expected, 0.5, 0.03);
}

TEST_P(HonestScores, ASweepPoolsTheErrorsOfItsFolds) {
  const Sweep sweep =
      swept(generated(500, [](int row, double, double noise) { return row == 0 ? 1000 : noise; }));
  double squares = 0.0;
  for (const double score : sweep.trials[0].scores) squares += score * score;
  EXPECT_DOUBLE_EQ(sweep.validation, std::sqrt(squares / 5));
  EXPECT_GE(sweep.validation, 0.99 * 1000 / std::sqrt(500));
}

TEST_P(HonestScores, TheDefaultAverageKeepsUpWithAnEarlyBest) {
  const Table table =
      generated(1000, [](int, double, double noise) { return noise > 1.6 ? "rare" : "usual"; });
  const auto early_loss = [&](std::optional<double> decay) {
    std::atomic<bool> stop = false;
    const TableTraining training =
        train_table(table, {.target = "y", .hidden = Shape{32, 32}, .average_decay = decay},
                    {.device = device(), .stop = &stop, .on_epoch = [&](const Epoch& epoch) {
                       stop = epoch.number == 5;
                     }});
    return training.epochs.back().validation.value_or(Metrics{.loss = NAN}).loss;
  };
  EXPECT_LT(early_loss({}), 1.05 * early_loss(0.0));
}

TEST_P(HonestScores, OneOddValidationRowDoesNotKeepAnUntrainedModel) {
  const TableSettings settings{
      .target = "y", .numeric_bins = 0, .hidden = Shape{16}, .dropout = 0.0, .epochs = 30};
  const Table usual = generated(1000, [](int, double x, double) { return x; });
  // The lowest held-out target stays, so the split does too, but its input now points far the other way.
  const std::vector<std::int64_t> held_out = planned(usual).validation_rows;
  const Column y = usual.column("y");
  const std::int64_t odd = std::ranges::min(held_out, {}, [&](std::int64_t row) { return y.number(row); });
  std::ostringstream csv;
  csv << "x,y\n";
  for (std::int64_t row = 0; row < usual.rows(); ++row)
    csv << (row == odd ? 10 : y.number(row)) << ',' << y.number(row) << '\n';
  write_file(path_, csv.str());
  const TableTraining training = train_table(read_table(path_), settings, {.device = device()});
  ASSERT_EQ(training.validation_rows, held_out);
  const auto loss_of = [](const Epoch& epoch) { return epoch.validation.value_or(Metrics()).loss; };
  ASSERT_LT(std::ranges::min(training.epochs, {}, loss_of).number, 6);
  EXPECT_EQ(training.best_epoch, 0);
  EXPECT_LT(training.model.evaluate(usual).rmse, 0.2);
}

// Release 0.1 made these from version1-blocks.csv, of whose numbers it rounded those in the first 512 rows.
// Those are the rows with the label "a", and no column tells anything.

fs::path stored(const std::string& ending) {
  return fs::path(HOTLOOP_FIXTURES) / ("version1-blocks" + ending);
}

TEST_P(HonestScores, AReleasedCheckpointGoesOnWithItsOwnValidationRows) {
  const Table table = read_table(stored(".csv"));
  write_file(out_, contents_of(stored("-run.safetensors")));
  std::atomic<bool> stop = false;
  const TableRun run{
      .device = device(), .out = out_, .resume = true, .stop = &stop, .on_epoch = [&](const Epoch& epoch) {
        stop = epoch.number == 3;
      }};
  write_file(path_, contents_of(stored(".csv")) + "1,0.1,0,b\n");
  EXPECT_ERROR(DataError, train_table(read_table(path_), {}, run), "other data");

  const TableTraining first = train_table(table, {}, run);
  ASSERT_TRUE(first.stopped);
  EXPECT_TRUE(has_note(first.notes, {"Resuming after 1 epochs"}));
  EXPECT_TRUE(has_note(first.notes, {"earlier version", "rounded"}));
  stop = false;
  const TableTraining second = train_table(table, {.epochs = 5}, run);
  EXPECT_EQ(second.epochs.size(), 5);
  EXPECT_EQ(second.validation_rows, first.validation_rows);
  EXPECT_NE(second.validation_rows, planned(table, {.target = "amount"}).validation_rows);
  EXPECT_TRUE(has_note(second.notes, {"keeps the validation rows", "too good"}));
  EXPECT_FALSE(has_note(second.notes, {"rounded"}));
}

TEST_P(HonestScores, AReleasedSweepKeepsOnlyTheTrialsThatCouldNotCheat) {
  const auto resumed = [&](const fs::path& data) {
    return sweep_table(read_table(data),
                       {.target = "label", .drop = {"amount"}, .hidden = Shape{8}, .lr = 0.02, .epochs = 30},
                       {.search = {"numeric-bins=0,10"}, .folds = 2},
                       {.device = device(), .precision = Precision::FP32, .out = out_, .resume = true});
  };
  write_file(path_, contents_of(stored(".csv")) + "1,0.1,0,b\n");
  write_file(folder_.path() / "m.trials", contents_of(stored(".trials")));
  EXPECT_ERROR(ValueError, resumed(path_), "other data");
  const Sweep from_journal = resumed(stored(".csv"));
  EXPECT_EQ(from_journal.resumed, 1);
  EXPECT_TRUE(has_note(from_journal.notes, {"scored 1 of", "scores stand"}));

  // Its trial with bins had an accuracy of 1.
  write_file(out_, contents_of(stored("-sweep.safetensors")));
  const Sweep from_model = resumed(stored(".csv"));
  EXPECT_EQ(from_model.resumed, 1);
  EXPECT_TRUE(has_note(from_model.notes, {"scored 1 of", "run again"}));
  EXPECT_NEAR(from_model.trials[0].score, 0.5, 0.05);
  EXPECT_EQ(resumed(stored(".csv")).resumed, 2);
}

}  // namespace
}  // namespace hl::test
