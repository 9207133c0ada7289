// Folds, metrics on awkward rows, weighted members and calibration. tests/cli compares with scikit-learn.
#include <algorithm>
#include <cmath>
#include <set>

#include "formats/helpers.hpp"

namespace hl::test {
namespace {

class Evaluation : public testing::Test {
 protected:
  Evaluation() : table_(written()) {}

  /// 120 rows of 20 days and 17 shops, of which a quarter are "yes".
  Table written() {
    std::ostringstream csv;
    csv << "day,shop,x,label,y\n";
    for (int i = 0; i < 120; ++i)
      csv << i * 7 % 20 << ",s" << i % 17 << ',' << std::sin(i) << ',' << (i % 4 == 0 ? "yes" : "no") << ','
          << std::cos(i) << '\n';
    write_file(folder_.path() / "rows.csv", csv.str());
    return read_table(folder_.path() / "rows.csv");
  }

  [[nodiscard]] std::set<std::string> cells(const char* column, const std::vector<std::int64_t>& rows) const {
    std::set<std::string> found;
    for (const std::int64_t row : rows) found.insert(table_.column(column).text(row));
    return found;
  }

  [[nodiscard]] TableModel untrained(const char* target, const std::vector<double>& weights) const {
    const Encoder encoder = Encoder::fit(table_, {.target = target});
    std::vector<Sequential> members;
    for (std::size_t i = 0; i < weights.size(); ++i)
      members.emplace_back(Sequential{Linear(std::ssize(encoder.features()), encoder.outputs())})
          .initialize(i, Device::cpu());
    return {encoder, members, weights};
  }

  ScratchFolder folder_;
  Table table_;
  PredictOptions cpu_{.device = Device::cpu()};
};

TEST_F(Evaluation, FoldsShareOutEveryClass) {
  std::set<std::int64_t> held_out;
  for (const TableSplit& fold : deal_folds(table_, {.target = "label"}, 5)) {
    EXPECT_EQ(fold.training.size(), 96);
    EXPECT_EQ(std::ranges::count_if(fold.validation, [](std::int64_t row) { return row % 4 == 0; }), 6);
    held_out.insert(fold.validation.begin(), fold.validation.end());
  }
  EXPECT_EQ(held_out.size(), 120);
}

TEST_F(Evaluation, FoldsKeepGroupsWhole) {
  for (const TableSplit& fold : deal_folds(table_, {.target = "y", .group = "shop"}, 4)) {
    EXPECT_EQ(cells("shop", fold.training).size() + cells("shop", fold.validation).size(), 17);
    EXPECT_EQ(fold.training.size() + fold.validation.size(), 120);
    EXPECT_GE(fold.validation.size(), 28);
  }
  EXPECT_ERROR(ValueError, deal_folds(table_, {.target = "y", .group = "shop"}, 18), "--group", "has 17");
}

TEST_F(Evaluation, FoldsGoForwardInTime) {
  const auto day = [&](std::int64_t row) { return table_.column("day").number(row); };
  for (const std::int64_t count : {4, 19}) {
    const std::vector<TableSplit> folds = deal_folds(table_, {.target = "y", .time = "day"}, count);
    ASSERT_EQ(std::ssize(folds), count);
    for (const TableSplit& fold : folds) {
      ASSERT_EQ(std::ssize(fold.validation), 120 / (count + 1));
      EXPECT_EQ(day(std::ranges::max(fold.training, {}, day)) + 1,
                day(std::ranges::min(fold.validation, {}, day)));
    }
  }
}

TEST_F(Evaluation, AnUnseenLabelIsWrongAndOneClassHasNoAuc) {
  const Score score = score_of({.width = 2, .given = {0.8, 0.2, 0.4, 0.6, 0.3, 0.7}, .right = {0, 1, -1}});
  EXPECT_EQ(score.unseen, 1);
  EXPECT_DOUBLE_EQ(score[Metric::BalancedAccuracy].value, 2.0 / 3);
  EXPECT_DOUBLE_EQ(score[Metric::F1].value, 2.0 / 3);
  EXPECT_DOUBLE_EQ(score[Metric::Auc].value, 0.5);
  EXPECT_DOUBLE_EQ(score[Metric::LogLoss].value, -std::log(0.8 * 0.6) / 2);
  EXPECT_TRUE(std::isnan(score_of(Metric::Auc, {.width = 2, .given = {0.8, 0.2}, .right = {1}})));
  EXPECT_ERROR(ValueError, score_of(Metric::F1, {.width = 2, .given = {0.8, 0.2}, .right = {2}}),
               "out of range");
  EXPECT_ERROR(ShapeError, score_of(Metric::F1, {.width = 2, .given = {0.8, 0.2}}), "rows");
}

TEST_F(Evaluation, AWeightCountsAsRepeatingAMemberAlsoInTheFile) {
  const fs::path path = folder_.path() / "m";
  for (const char* target : {"label", "y"}) {
    const TableModel weighted = untrained(target, {1, 3});
    const Sequential& second = weighted.network(1);
    const TableModel repeated(weighted.encoder(), {weighted.network(0), second, second, second});
    weighted.save(path);
    EXPECT_TRUE(mentions(contents_of(path), {"format_version\":\"2"}));
    const TableModel loaded = TableModel::load(path);
    for (const auto answer : {&TableModel::outputs, &TableModel::spread}) {
      const std::vector<float> expected = (repeated.*answer)(table_, cpu_).to_vector();
      const std::vector<float> actual = (loaded.*answer)(table_, cpu_).to_vector();
      for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-6);
    }
    repeated.save(path);
    EXPECT_TRUE(mentions(contents_of(path), {"format_version\":\"1"}));
  }
  EXPECT_ERROR(ValueError, untrained("y", {1, 0}), "positive weight");
}

TEST_F(Evaluation, CalibrationOnManyRowsSeesClassesThatTakeTurns) {
  Answers answers{.width = 2};
  for (int row = 0; row < 250'000; ++row) {
    answers.given.insert(answers.given.end(), {0.5, 0.5});
    answers.right.push_back(row % 2);
  }
  const Calibration fitted = calibrated(untrained("label", {1}), answers, {.balance = true}).calibration();
  EXPECT_NEAR(fitted.bias.at(0), fitted.bias.at(1), 0.03);
}

TEST_F(Evaluation, AMarginIsTheConformalRankOfTheResiduals) {
  const auto with_errors_up_to = [&](int count) {
    Answers answers{.task = Task::Regress};
    for (int i = 1; i <= count; ++i) {
      answers.given.push_back(i % 2 == 0 ? i : -i);
      answers.right.push_back(0);
    }
    return calibrated(untrained("y", {1}), answers);
  };
  EXPECT_EQ(with_errors_up_to(19).margins(0.9), std::vector{18.0});
  EXPECT_EQ(with_errors_up_to(20).margins(0.9), std::vector{19.0});
  EXPECT_EQ(with_errors_up_to(5000).margins(0.9), std::vector{4501.0});
  EXPECT_ERROR(ValueError, with_errors_up_to(8).margins(0.9), "8 held-out rows", "0.888");
  EXPECT_ERROR(ValueError, untrained("y", {1}).with({.bias = {1.0}}), "does not fit");
}

TEST_F(Evaluation, TheEffectOfAColumnInALinearModelIsItsSlope) {
  const TableModel model = untrained("y", {1});
  const Encoder& encoder = model.encoder();
  const auto is_x = [&](const Feature& own) { return encoder.columns()[own.column].name == "x"; };
  const auto x = std::ranges::find_if(encoder.features(), is_x);
  const double weight = model.network().parameters()[0].value.to_vector()[x - encoder.features().begin()];
  const std::vector<Effect> effects =
      partial_dependence(model, table_, encoder.target_rows(table_).usable, "x", 2, cpu_);
  ASSERT_EQ(effects.size(), 2);
  EXPECT_NEAR((effects[1].answers[0] - effects[0].answers[0]) / (effects[1].number - effects[0].number),
              weight * x->scale * encoder.target().deviation, 1e-5);
}

}  // namespace
}  // namespace hl::test
