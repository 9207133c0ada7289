// The default settings on public tables, with every fifth row as the test set.
#include "formats/helpers.hpp"

namespace hl::test {
namespace {

class DefaultScores : public TargetTest {
 protected:
  void SetUp() override {
    TargetTest::SetUp();
    if (!fs::exists(tables_)) GTEST_SKIP() << "Needs " << tables_;
  }

  /// For three seeds. A CPU takes long over the larger tables, and so gets one seed of those.
  std::vector<Score> scores(const char* name, bool has_header, TableSettings settings) const {
    const ScratchFolder folder;
    std::string training;
    std::string test;
    std::ifstream file(tables_ / name);
    std::string line;
    if (has_header && std::getline(file, line)) training = test = line + '\n';
    for (int row = 1; std::getline(file, line) && !line.empty(); ++row)
      (row % 5 == 0 ? test : training) += line + '\n';
    write_file(folder.path() / "training", training);
    write_file(folder.path() / "test", test);

    const Table table = read_table(folder.path() / "training");
    std::vector<Score> result(device().is_cpu() && table.rows() > 10'000 ? 1 : 3);
    for (std::size_t seed = 0; seed < result.size(); ++seed) {
      settings.seed = seed;
      const TableTraining trained = train_table(table, settings, {.device = device()});
      if (trained.precision == Precision::BF16) {
        EXPECT_EQ(trained.executor, Executor::Fused) << trained.notes.back();
      }
      result[seed] =
          trained.model.evaluate(trained.model.encoder().read(folder.path() / "test"), {.device = device()});
    }
    return result;
  }

 private:
  fs::path tables_ = fs::path(HOTLOOP_SHARED_DATA) / "tables";
};
INSTANTIATE_TEST_SUITE_P(, DefaultScores, testing::ValuesIn(every_device()), target_name);

TEST_P(DefaultScores, Penguins) {
  for (const Score& score : scores("penguins.csv", true, {.target = "species"}))
    EXPECT_GE(score.accuracy, 0.97);
}

TEST_P(DefaultScores, Wine) {
  for (const Score& score : scores("winequality-red.csv", true, {.target = "quality", .task = Task::Regress}))
    EXPECT_LE(score.rmse, 0.66);
}

TEST_P(DefaultScores, Letters) {
  for (const Score& score : scores("letter-recognition.data", false, {.target = "0"}))
    EXPECT_GE(score.accuracy, 0.95);
}

TEST_P(DefaultScores, Adult) {
  for (const Score& score : scores("adult.data", false, {.target = "14"})) EXPECT_GE(score.accuracy, 0.85);
}

}  // namespace
}  // namespace hl::test
