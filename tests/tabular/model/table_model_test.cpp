#include <cmath>
#include <set>

#include "formats/helpers.hpp"

namespace hl::test {
namespace {

HL_SUITE(TableTrainingTest, every_device());

/// `side` is the sign of x, and `amount` is 1000 + 50 x, plus 100 for the kind "b".
Table shapes(const fs::path& folder, int rows = 400) {
  std::ostringstream csv;
  csv << "x,kind,side,amount\n";
  for (int i = 0; i < rows; ++i) {
    const double x = std::sin(i * 1.7) + (std::sin(i * 1.7) > 0 ? 0.2 : -0.2);
    csv << x << ',' << "ab"[i % 2] << ',' << (x > 0 ? "right" : "left") << ',' << 1000 + 50 * x + i % 2 * 100
        << '\n';
  }
  write_file(folder / "shapes.csv", csv.str());
  return read_table(folder / "shapes.csv");
}

TEST_P(TableTrainingTest, LearnsLabelsAndUnitsAndKeepsThemInItsFile) {
  const ScratchFolder folder;
  const Table table = shapes(folder.path());
  const fs::path path = folder.path() / "m";
  const PredictOptions here{.device = device()};
  write_file(folder.path() / "new.csv", "kind,x\nb,1\na,-1\n");

  const TableTraining sides = train_table(table, {.target = "side", .drop = {"amount"}, .epochs = 20},
                                          {.device = device(), .out = path});
  EXPECT_EQ(sides.validation_rows.size(), 40);
  const TableModel loaded = TableModel::load(path);
  EXPECT_EQ(values_of(loaded.network()), values_of(sides.model.network()));
  EXPECT_EQ(loaded.evaluate(table, here).accuracy, 1.0);
  EXPECT_EQ(loaded.predict(loaded.encoder().read(folder.path() / "new.csv"), here),
            (std::vector<std::string>{"right", "left"}));

  const TableModel amounts =
      train_table(table, {.target = "amount", .drop = {"side"}}, {.device = device()}).model;
  EXPECT_LT(amounts.evaluate(table, here).rmse, 5.0);  // The deviation is 68.
  EXPECT_NEAR(std::stod(amounts.predict(amounts.encoder().read(folder.path() / "new.csv"), here)[0]), 1150,
              10);
}

TEST_P(TableTrainingTest, ResumingAndPausingWriteTheSameFileAsNeverStopping) {
  const ScratchFolder folder;
  const Table table = shapes(folder.path());
  const TableSettings settings{.target = "amount", .hidden = Shape{32, 32}, .epochs = 12, .seed = 3};
  const auto trained = [&](const char* name, double save_every) {
    static_cast<void>(train_table(
        table, settings, {.device = device(), .out = folder.path() / name, .save_every = save_every}));
    return contents_of(folder.path() / name);
  };
  const std::string whole = trained("whole", 1e9);
  EXPECT_EQ(trained("paused", 0), whole);

  const fs::path streamed = folder.path() / "streamed";
  static_cast<void>(train_table(table, settings, {.device = device(), .out = streamed, .data_budget = 8192}));
  EXPECT_EQ(contents_of(streamed), whole);

  std::atomic<bool> stop = false;
  TableRun run{.device = device(), .out = folder.path() / "resumed", .resume = true, .stop = &stop};
  run.on_epoch = [&](const Epoch& epoch) { stop = epoch.number == 5; };
  ASSERT_TRUE(train_table(table, settings, run).stopped);
  EXPECT_EQ(TableModel::load(run.out).encoder().target().name, "amount");
  stop = false;
  EXPECT_ERROR(ValueError, train_table(table, {.target = "amount", .lr = 0.5}, run), "--lr", "0.5");
  EXPECT_ERROR(ValueError, train_table(table, {.epochs = 4}, run), "--epochs", "5");
  EXPECT_ERROR(DataError, train_table(shapes(folder.path(), 401), settings, run), "other data");
  EXPECT_FALSE(train_table(table, {}, run).stopped);
  EXPECT_EQ(contents_of(run.out), whole);

  EXPECT_EQ(train_table(table, settings, run).epochs.size(), 12);
  EXPECT_EQ(contents_of(run.out), whole);
  EXPECT_EQ(train_table(table, {.epochs = 15}, run).epochs.back().number, 15);
}

TEST(TableModelTest, EveryClassKeepsATrainingRowAndUnseenLabelsCountAsWrong) {
  const ScratchFolder folder;
  std::string csv = "x,y\n";
  for (int i = 0; i < 200; ++i)
    csv += std::to_string(i % 7) + (i < 190 ? ",common\n" : ",rare" + std::to_string(i) + "\n");
  write_file(folder.path() / "a.csv", csv);
  const TableTraining training =
      train_table(read_table(folder.path() / "a.csv"), {.target = "y", .epochs = 20, .validation = 0.5},
                  {.device = Device::cpu()});
  EXPECT_EQ(training.model.encoder().outputs(), 11);
  std::set rows(training.training_rows.begin(), training.training_rows.end());
  rows.insert(training.validation_rows.begin(), training.validation_rows.end());
  EXPECT_EQ(rows.size(), 200);
  EXPECT_EQ(training.training_rows.size() + training.validation_rows.size(), 200);

  write_file(folder.path() / "b.csv", "x,y\n1,common\n2,stranger\n3,\n");
  const Score score = training.model.evaluate(training.model.encoder().read(folder.path() / "b.csv"));
  EXPECT_EQ(score.rows, 2);
  EXPECT_EQ(score.unseen, 1);
  EXPECT_EQ(score.accuracy, 0.5);
}

TEST(TableModelTest, SettingsThatMakeNoSenseAreNamed) {
  const ScratchFolder folder;
  const Table table = shapes(folder.path());
  const TableRun run{.device = Device::cpu()};
  EXPECT_ERROR(ValueError, train_table(table, {}, run), "--target");
  EXPECT_ERROR(ValueError, train_table(table, {.target = "side", .activation = "rellu"}, run), "rellu",
               "relu");
  EXPECT_ERROR(ValueError, train_table(table, {.target = "side", .loss = "mse"}, run), "cross-entropy");
  EXPECT_ERROR(ValueError, train_table(table, {.target = "amount", .balance = true}, run), "--balance");
  EXPECT_ERROR(ValueError, train_table(table, {.target = "side", .batch = 0}, run), "--batch");
  EXPECT_ERROR(ValueError, train_table(table, {.target = "side", .validation = 1}, run), "--validation");
  EXPECT_ERROR(ValueError, train_table(table, {.target = "side", .patience = 2, .validation = 0}, run),
               "--patience");
  EXPECT_ERROR(ShapeError, TableModel(Encoder::fit(table, {.target = "side"}), {Linear(99, 2)}), "99");
  const Sequential too_wide{Linear(99, 2)};  // As one nested network, the two would not meet.
  EXPECT_ERROR(ShapeError, TableModel(Encoder::fit(table, {.target = "side"}), {too_wide, too_wide}),
               "encoder");
}

HOTLOOP_FUNCTION(
    Unexportable, float value(float x) const { return x; } float derivative(float /*x*/, float /*y*/)
                      const { return 1.0F; });

TEST(ExportErrors, NameTheLayerAndWriteNothing) {
  const ScratchFolder folder;
  const fs::path path = folder.path() / "m";
  const Sequential own{Linear(1, 1), Residual{Activation(Unexportable{})}};
  EXPECT_ERROR(ValueError, export_onnx(own, path), "Unexportable");
  EXPECT_ERROR(ValueError, export_c_header(own, path), "Unexportable");
  const Sequential model{Linear(1, 1)};
  EXPECT_ERROR(ValueError, export_c_header(model, path, "a-b"), "a-b");
  model.parameters()[0].value.fill(NAN);
  EXPECT_ERROR(ValueError, export_c_header(model, path), "not finite");
  EXPECT_FALSE(fs::exists(path));
}

TEST(LongPrediction, OfATableIsAbandonedByItsCallback) {
  const fs::path fixtures(HOTLOOP_FIXTURES);
  const TableModel model = TableModel::load(fixtures / "version1-ensemble.safetensors");
  const Table table = model.encoder().read(fixtures / "version1-table.csv");
  int calls = 0;
  const auto give_up = [&] {
    if (++calls == 2) throw ValueError("enough");
  };
  const PredictOptions options{.device = Device::cpu(), .on_progress = give_up};
  EXPECT_ERROR(ValueError, static_cast<void>(model.predict(table, options)), "enough");
  EXPECT_EQ(model.predict(table, options), model.predict(table, {.device = Device::cpu()}));
}

}  // namespace
}  // namespace hl::test
