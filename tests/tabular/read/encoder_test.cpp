#include <cmath>
#include <nlohmann/json.hpp>

#include "fixture.hpp"

namespace hl::test {
namespace {

using testing::Each;
using testing::FloatEq;
using testing::FloatNear;

class Encoding : public TableTest {
 protected:
  [[nodiscard]] Encoder fit(const std::string& contents,
                            const EncoderOptions& options = {.target = "y"}) const {
    return Encoder::fit(read(contents), options);
  }
  [[nodiscard]] std::vector<float> inputs(const Encoder& encoder, const std::string& contents) const {
    return encoder.encode_inputs(encoder.read(file(contents))).to_vector();
  }
  static Tensor outputs(const std::vector<float>& values, std::int64_t width) {
    return Tensor::from(values, {std::ssize(values) / width, width}, Device::cpu());
  }
};

// x has mean 2 and deviation 1. The features are x, x missing, kind = 7, kind = a.
constexpr const char* kSmall = "x,kind,y\n1,a,no\n3,a,yes\n,7,no\n";

Encoder fit_small(const fs::path& path, const std::string& kind, const std::string& target) {
  return Encoder::fit(read_table(path, {.categorical = {kind}}), {.target = target});
}

TEST_F(Encoding, StandardizesImputesAndEncodesOneHot) {
  const Encoder encoder = fit_small(file(kSmall), "kind", "y");
  const Dataset data = encoder.encode(encoder.read(file(kSmall)));
  EXPECT_THAT(data.inputs.shape(), ElementsAre(3, 4));
  EXPECT_THAT(data.inputs.to_vector(), ElementsAre(-1, 0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0));
  EXPECT_EQ(data.targets.dtype(), DType::I32);
  EXPECT_THAT(data.targets.to_vector(), ElementsAre(0, 1, 0));
  EXPECT_THAT(encoder.decode(outputs({0, 1, 2, -1}, 2)), ElementsAre("yes", "no"));
  EXPECT_ERROR(ShapeError, encoder.decode(outputs({0, 1, 2}, 3)), "[rows, 2]");
}

TEST_F(Encoding, ReadsFilesForPredictionUnderTheModelsTypes) {
  const Encoder encoder = fit_small(file(kSmall), "kind", "y");
  for (const char* contents :
       {"x,kind,y\n3,7,no\n", "kind,extra,x\n7,oops,3\n", "3,7,no\n", "3,7", "Title\nkind;x\n7;3,0\n"}) {
    EXPECT_THAT(inputs(encoder, contents), ElementsAre(1, 0, 1, 0)) << contents;
  }
  EXPECT_THAT(inputs(encoder, npy("<f4", "(1, 2)", raw<float>({3, 7}))), ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(inputs(encoder, "3,\n"), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(inputs(encoder, ",a\n"), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(inputs(encoder, "x,kind\n1,new\n,\n\n3,a\n"), ElementsAre(-1, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1));
  EXPECT_THAT(inputs(encoder, "x,kind\n"), IsEmpty());

  EXPECT_ERROR(DataError, inputs(encoder, "x,y\n1,no\n"), "lacks", "'kind'");
  EXPECT_ERROR(DataError, inputs(encoder, "1,a,no,4\n"), "4 columns", "3");
  EXPECT_ERROR(DataError, inputs(encoder, "x,kind\noops,a\n"), "line 2", "'oops'");
  EXPECT_ERROR(DataError, encoder.encode(encoder.read(file("x,kind\n1,a\n"))), "target", "'y'");
  EXPECT_ERROR(DataError, encoder.encode_inputs(read("x,kind\n1,7\n")), "'kind'", "Encoder::read");
}

TEST_F(Encoding, MatchesHeaderlessFilesByPosition) {
  const Encoder encoder = fit("no,1,a\nyes,3,b\nno,1,a\nyes,3,b\n", {.target = "0"});
  for (const char* contents : {"yes,3,b\n", "3,b\n", ",3,b\n", "p,q\n3,b\n"}) {
    EXPECT_THAT(inputs(encoder, contents), ElementsAre(1, 0, 1)) << contents;
  }
  const Encoder words = fit("a,c,no\nb,d,yes\na,c,no\n", {.target = "2"});
  EXPECT_THAT(inputs(words, "b,c\na,d\n"), ElementsAre(0, 1, 1, 0, 1, 0, 0, 1));
}

TEST_F(Encoding, ALoneColumnKeepsItsBlankLinesForPrediction) {
  EXPECT_THAT(inputs(fit("x,y\n1,a\n3,b\n"), "x\n1\n\n\n3\n\n"), ElementsAre(-1, 0, 0, 1));
}

TEST_F(Encoding, RemembersHowTheTrainingFileWasWritten) {
  const Table table = read("x;d;y\n1,5;13/01/2020;a\n3,5;15/01/2020;b\nnix;;a\n", {.missing = {"nix"}});
  const Encoder encoder = Encoder::from_json(Encoder::fit(table, {.target = "y"}).to_json());
  EXPECT_EQ(show(encoder.read(file("x;d\n1,250;01/02/2020\nnix;\n"))), "x=1.25| d=@2020-02-01|");
  EXPECT_EQ(show(encoder.read(file("x,d\n1.250,2020-02-01\n"))), "x=1.25 d=@2020-02-01");
}

TEST_F(Encoding, LearnsFromTheGivenRowsAlone) {
  const std::vector<std::int64_t> rows{0, 2};
  const Table table = read("x,k,y\n1,a,no\n500,c,maybe\n3,b,yes\n,,\n");
  const Encoder encoder = Encoder::fit(table, rows, {.target = "y"});
  EXPECT_EQ(encoder.to_json(), fit("x,k,y\n1,a,no\n3,b,yes\n").to_json());
  EXPECT_THAT(encoder.encode(table, std::vector<std::int64_t>{2, 0}).targets.to_vector(), ElementsAre(1, 0));
  EXPECT_ERROR(ShapeError, encoder.encode(table, std::vector<std::int64_t>{9}), "row 9");
}

TEST_F(Encoding, ReportsMissingAndUnseenLabels) {
  const Encoder encoder = fit("x,y\n1,a\n3,b\n100,\n");
  EXPECT_THAT(encoder.notes(), Contains(HasSubstr("without a target were left out: 1 of 3")));
  const Table table = encoder.read(file("x,y\n1,c\n3,b\n5,\n"));
  const TargetRows rows = encoder.target_rows(table);
  EXPECT_THAT(rows.unseen, ElementsAre(0));
  EXPECT_THAT(rows.usable, ElementsAre(1));
  EXPECT_THAT(rows.missing, ElementsAre(2));
  EXPECT_THAT(encoder.encode(table).inputs.to_vector(), ElementsAre(1));
}

TEST_F(Encoding, NumericLabelsKeepTheirSpellingAndMatchByValue) {
  const Encoder encoder =
      fit("x,y\n" + lines(1500, [](int i) { return cells(i % 7, std::array{"10.0", "02", "+0.10"}[i % 3]); }),
          {.target = "y", .task = Task::Classify});
  EXPECT_THAT(encoder.target().classes, ElementsAre("+0.10", "02", "10.0"));
  EXPECT_THAT(encoder.encode(encoder.read(file("x,y\n1,10\n1,.1\n1,2.0\n"))).targets.to_vector(),
              ElementsAre(2, 0, 1));
}

TEST_F(Encoding, InfersTheTaskAndSaysWhy) {
  const Table table = read("few,many,fraction,label\n" +
                           lines(200, [](int i) { return cells(i % 5, i % 50, i % 3 * 0.5, i % 50); }));
  const auto note = [&](const char* target, Task task = Task::Auto) {
    return Encoder::fit(table, {.target = target, .task = task}).notes()[0];
  };
  EXPECT_TRUE(mentions(note("few"), {"5 classes", "--task regress"}));
  EXPECT_TRUE(mentions(note("many"), {"regression", "--task classify"}));
  EXPECT_TRUE(mentions(note("fraction"), {"regression", "fractions"}));
  EXPECT_TRUE(mentions(note("label"), {"50 classes"}));
  EXPECT_TRUE(mentions(note("few", parse_task("regress")), {"regression", "as asked"}));
}

TEST_F(Encoding, FractionsFarFromZeroAreNotTakenForLabels) {
  for (const double spread : {0.4, 10.0, 100.0, 300.0}) {
    const Table table =
        read("x,y\n" + lines(200, [&](int i) { return cells(i % 7, 1.7e9 + spread * std::sin(i)); }));
    EXPECT_EQ(Encoder::fit(table, {.target = "y"}).target().task, Task::Regress) << spread;
    EXPECT_ERROR(DataError, Encoder::fit(table, {.target = "y", .task = Task::Classify}), "seventh digit");
  }
  const std::string two = "x,y\n" + lines(3000, [](int i) { return cells(i % 7, i % 2 == 0 ? 0.1 : 0.9); });
  EXPECT_THAT(fit(two, {.target = "y"}).target().classes, ElementsAre("0.1", "0.9"));
  const auto target_of = [&](const std::vector<std::string>& labels) {
    const std::string rows = lines(48, [&](int i) { return cells(i % 7, labels[i % labels.size()]); });
    return fit("x,y\n" + rows, {.target = "y"}).target();
  };
  EXPECT_EQ(target_of({"1.0", "2.0", "3.0000000000000004"}).classes.size(), 3);
  EXPECT_EQ(target_of({"0.1", "0.100000001", "0.9", "0.899999976"}).classes.size(), 2);
  EXPECT_EQ(target_of({"100000000", "100000000.5", "200000000"}).task, Task::Regress);
}

TEST_F(Encoding, ARowThatEqualsTheHeaderStaysIfItCouldBeData) {
  const auto answers = [&](const std::string& training, const std::string& other) {
    return Encoder::fit(read(training, {.header = true}), {.target = "y"})
        .read(file(other), {.header = true})
        .rows();
  };
  EXPECT_EQ(answers("0,1,y\n0,0,p\n0,1,q\n1,0,q\n1,1,p\n", "0,1\n0,0\n0,1\n1,0\n"), 3);
  EXPECT_EQ(answers("a,b,y\na,a,p\na,b,q\nb,a,q\nb,b,p\n", "a,b\na,a\na,b\nb,a\n"), 3);
  EXPECT_EQ(answers("a,b,y\n0,0,p\n0,1,q\n1,0,q\n1,1,p\n", "a,b\n0,0\na,b\n1,0\n"), 2);
  EXPECT_THAT(read("0,1,2\n.5,1,1\n0,1,2\n").notes(), Contains(HasSubstr("kept as data: 1")));
  const std::string part = "0,1,2,3\n.5,0,0,0\n";
  EXPECT_EQ(read(part + part).rows(), 2);
}

TEST_F(Encoding, RegressionComesBackInTheUsersUnits) {
  const Table table = read("x,y\n1,1700000001\n2,1700000005\n");
  const Encoder encoder = Encoder::fit(table, {.target = "y", .task = Task::Regress});
  EXPECT_THAT(encoder.encode(table).targets.to_vector(), ElementsAre(-1, 1));
  EXPECT_THAT(encoder.decode(outputs({-1, 0.25}, 1)), ElementsAre("1700000001", "1700000003.5"));
}

TEST_F(Encoding, LeavesOutUselessColumnsAndSaysSo) {
  const std::string contents =
      ",UserId,code,review,same,void,step,y\n" + lines(50, [](int i) {
        const std::string n = std::to_string(i);
        return cells(i, 1000 + 37 * i, "c" + n, "it was good on day " + n, 0.1, "", i, i % 2);
      });
  const Encoder encoder = fit(contents);
  ASSERT_EQ(encoder.columns().size(), 1U);
  EXPECT_EQ(encoder.columns()[0].name, "step");
  for (const char* note :
       {"'0', 'UserId' was left out: it looks like an identifier",
        "'code' was left out: it looks like an identifier", "'review' was left out: it looks like free text",
        "'same' was left out: it is constant", "'void' was left out: it is empty"}) {
    EXPECT_THAT(encoder.notes(), Contains(HasSubstr(note)));
  }
  EXPECT_EQ(inputs(encoder, "step\n1\n").size(), 1U);
  EXPECT_EQ(Encoder::fit(read(contents, {.numeric = {"UserId"}}), {.target = "y"}).columns().size(), 2U);
}

TEST_F(Encoding, AConstantColumnGivesFiniteFeatures) {
  const std::string whole = "x,y\n0.5,a\n0.5,b\n0.5,a\n";
  EXPECT_THAT(inputs(fit(whole), whole), ElementsAre(0, 0, 0));
  EXPECT_THAT(inputs(fit(whole + ",b\n"), whole + ",b\n"), ElementsAre(0, 0, 0, 1));
}

TEST_F(Encoding, WildValuesDoNotSetTheScale) {
  const Encoder encoder =
      fit("x,y\n1e12,0\n-inf,1\n1e300,0\n" + lines(100, [](int i) { return cells(i % 2 * 2 + 1, i % 2); }));
  EXPECT_THAT(inputs(encoder, "x\n1\n3\n1e12\n-inf\n"), ElementsAre(FloatEq(-1), FloatEq(1), 10, -10));
  EXPECT_THAT(encoder.notes(), Contains(HasSubstr("3 infinite or far-out")));
}

TEST_F(Encoding, KeepsTheMostFrequentCategories) {
  const Encoder encoder = fit("k,y\nb,0\nb,1\nc,0\nc,1\na,0\n", {.target = "y", .max_categories = 2});
  EXPECT_THAT(inputs(encoder, "k\na\nb\nc\n"), ElementsAre(0, 0, 1, 0, 0, 1));
}

TEST_F(Encoding, BinsAreRampsBetweenQuantiles) {
  const Encoder encoder = fit("x,y\n0,a\n1,b\n2,a\n6,b\n10,a\n", {.target = "y", .numeric_bins = 2});
  const std::vector<float> values = inputs(encoder, "x\n1\n4\n99\n");
  EXPECT_THAT(values, ElementsAre(testing::_, 0.5, 0, testing::_, 1, 0.25, 10, 1, 1));

  const Encoder sparse = fit("x,y\n" + lines(1000, [](int i) { return cells(i % 20 == 0 ? i : 0, i % 2); }),
                             {.target = "y", .numeric_bins = 16});
  EXPECT_GT(sparse.features().size(), 6U);
}

TEST_F(Encoding, DatesGiveATrendAndTheCyclesTheyCover) {
  const Encoder encoder =
      fit("d,y\n" + lines(20, [](int i) { return cells("2024-01-" + std::to_string(i + 1), i % 2); }));
  const std::vector<float> values =
      inputs(encoder, "d\n2024-01-04\n2024-01-11\n");  // Thursdays, as 1970 began.
  ASSERT_EQ(values.size(), 6U);
  EXPECT_LT(values[0], values[3]);
  EXPECT_THAT((std::array{values[1], values[4]}), Each(FloatNear(0, 1e-6)));
  EXPECT_THAT((std::array{values[2], values[5]}), Each(FloatNear(1, 1e-6)));
}

TEST_F(Encoding, RefusesWhatCannotBeLearned) {
  const std::string stray = "x,z,y\n1,1,a\n2,oops,b\n3,3,a\n";
  EXPECT_ERROR(DataError, fit(stray), "line 3", "--drop");
  EXPECT_EQ(fit(stray, {.target = "y", .drop = {"z"}}).features().size(), 1U);
  EXPECT_ERROR(DataError, fit(stray, {.target = "z"}), "'oops'");
  EXPECT_ERROR(DataError, fit(stray, {.target = "y", .drop = {"x", "z"}}), "no column to learn from");
  EXPECT_ERROR(DataError, fit(stray, {.target = "y", .task = Task::Regress}), "needs numbers");
  EXPECT_ERROR(ValueError, fit(stray, {.target = "w"}), "--target", "'w'");
  EXPECT_ERROR(ValueError, fit(stray, {.target = "y", .drop = {"2"}}), "--drop", "target");
  EXPECT_ERROR(ValueError, fit(stray, {.target = "y", .numeric_bins = -1}), "numeric_bins");
  EXPECT_ERROR(DataError, fit("x,y\n1,a\n2,a\n"), "every training row");
  EXPECT_ERROR(DataError, fit("x,y\n1,\n2,\n"), "no training row");
  EXPECT_ERROR(DataError, fit("x,y\n1,1.5\n2,inf\n"), "row 2", "--missing");
  EXPECT_ERROR(DataError, fit("x,y\n1,2020-01-01\n2,2020-01-02\n"), "dates");
}

TEST_F(Encoding, JsonRoundTripsExactlyAndIsValidated) {
  const std::string contents = "x,d,k,y\n" + lines(30, [](int i) {
                                 return cells(std::sqrt(i), "2024-01-" + std::to_string(i + 1),
                                              std::array{"\"a\"\"\\\"", "caf\xE9", ""}[i % 3], i % 3);
                               });
  const Encoder encoder = fit(contents, {.target = "y", .numeric_bins = 4});
  const std::string json = encoder.to_json();
  const Encoder loaded = Encoder::from_json(json);
  EXPECT_EQ(loaded.to_json(), json);
  EXPECT_TRUE(loaded.features() == encoder.features());
  EXPECT_EQ(inputs(loaded, contents), inputs(encoder, contents));

  const auto load_with = [&](const char* place, const nlohmann::json& value) {
    nlohmann::json edited = nlohmann::json::parse(json);
    edited[nlohmann::json::json_pointer(place)] = value;
    return Encoder::from_json(edited.dump());
  };
  EXPECT_ERROR(DataError, load_with("/version", 3), "newer");
  EXPECT_ERROR(DataError, load_with("/columns/0/features/0/low", 99), "out of range");
  EXPECT_ERROR(DataError, load_with("/columns/0/features", nlohmann::json::array()), "absent");
  EXPECT_ERROR(DataError, load_with("/columns/0/type", "categorical"), "type");
  EXPECT_ERROR(DataError, load_with("/columns/0/role", "target"), "one target");
  EXPECT_ERROR(DataError, load_with("/target/class_values", {1, 2}), "classes");
  EXPECT_ERROR(DataError, Encoder::from_json(json.substr(0, 100)), "damaged");
  EXPECT_ERROR(DataError, Encoder::from_json(std::string(100000, '[') + std::string(100000, ']')), "damaged");
}

}  // namespace
}  // namespace hl::test
