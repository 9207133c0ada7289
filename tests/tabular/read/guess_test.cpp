// What is guessed, merged or clamped comes out right, and with a note.
#include <cmath>
#include <nlohmann/json.hpp>

#include "fixture.hpp"

namespace hl::test {
namespace {

using testing::AllOf;
using testing::Not;

class Guesses : public TableTest {
 protected:
  /// Through JSON, as a saved model has it.
  [[nodiscard]] Encoder fit(const std::string& contents, const ReadOptions& options = {},
                            int bins = 0) const {
    return Encoder::from_json(
        Encoder::fit(read(contents, options), {.target = "y", .numeric_bins = bins}).to_json());
  }
  [[nodiscard]] std::vector<float> inputs(const Encoder& encoder, const std::string& contents) const {
    return encoder.encode_inputs(encoder.read(file(contents))).to_vector();
  }
  [[nodiscard]] std::vector<std::string> notes(const Encoder& encoder, const std::string& contents) const {
    return encoder.read(file(contents)).notes();
  }
  /// As stored without the keys that a model of version 1 may lack.
  static Encoder bare(const Encoder& encoder) {
    nlohmann::json json = nlohmann::json::parse(encoder.to_json());
    for (nlohmann::json& column : json["columns"]) {
      column.erase("profile");
      column.erase("first_year");
    }
    return Encoder::from_json(json.dump());
  }
  static std::string cycling(const std::vector<std::string>& values, int rows = 200) {
    return "x,y\n" + lines(rows, [&](int i) { return cells(values[i % values.size()], i % 7 % 2); });
  }
};

TEST_F(Guesses, OneCategoryHasSeveralSpellings) {
  for (const auto& [one, other] :
       std::vector<std::pair<std::string, std::string>>{{"1", "1.0"},
                                                        {"-3", "-3.00"},
                                                        {"TRUE", "True"},
                                                        {"Orl\u00E9ans", "Orle\u0301ans"},
                                                        {"\uD55C", "\u1112\u1161\u11AB"}}) {
    SCOPED_TRACE(one);
    const ReadOptions options{.header = true, .categorical = {"x"}};
    const Table both = read(cycling({other, one, "z"}), options);
    EXPECT_EQ(both.column("x").categories(), 2);
    EXPECT_THAT(both.notes(), ElementsAre(HasSubstr("count as one")));
    for (const std::string& training :
         {cycling({one, "z"}), cycling({other, "z"}), cycling({other, one, "z"})}) {
      const Encoder encoder = fit(training, options);
      const std::vector<float> values = inputs(encoder, "x\n" + one + "\n");
      EXPECT_EQ(values.size(), 2U);
      EXPECT_EQ(values[0] + values[1], 1);
      EXPECT_EQ(inputs(encoder, "x\n" + other + "\n"), values);
    }
    const Encoder labels = Encoder::fit(both, {.target = "x"});
    EXPECT_THAT(labels.target().classes, testing::UnorderedElementsAre(one, "z"));
    EXPECT_EQ(labels.target_rows(both).usable.size(), 200U);
  }
  EXPECT_EQ(read(cycling({"1.1", "1.10", "007", "7", "1.000", "1"}), {.categorical = {"x"}})
                .column("x")
                .categories(),
            6);
}

TEST_F(Guesses, ANameMatchesWithItsAccentsInEitherForm) {
  EXPECT_THAT(inputs(fit("\u00E2ge,y\n1,a\n3,b\n"), "a\u0302ge\n3\n"), ElementsAre(1));
  EXPECT_EQ(read("\u00E2ge,y\n1,a\n").column("a\u0302ge").number(0), 1);
}

TEST_F(Guesses, LabelsThatAreReadAsOneNumberAreNoted) {
  EXPECT_THAT(read(cycling({"1.1", "1.10", "2"})).notes(),
              ElementsAre(AllOf(HasSubstr("'1.1' and '1.10'"), HasSubstr("--categorical"))));
  EXPECT_THAT(read(cycling({"7", "007", "2"})).notes(), ElementsAre(HasSubstr("'007'")));
  EXPECT_THAT(read(cycling({"9007199254740992", "9007199254740993"})).notes(),
              ElementsAre(HasSubstr("one number")));
  EXPECT_THAT(read(cycling({"1.0", "1", "0.5", "2.00"})).notes(), IsEmpty());
  EXPECT_THAT(read(npy("<i8", "(1, 1)", raw<std::int64_t>({9007199254740993}))).notes(),
              ElementsAre(HasSubstr("rounded")));
}

TEST_F(Guesses, NaMayBeACategory) {
  const std::string regions = "x,y\n1,EU\nNA,NA\n3,APAC\n2,NA\n";
  EXPECT_THAT(read(regions).notes(),
              ElementsAre(AllOf(HasSubstr("'y' has 2 cells"), HasSubstr("--not-missing 'NA'"))));
  const Encoder encoder = fit(regions, {.not_missing = {"NA"}});
  EXPECT_THAT(encoder.target().classes, ElementsAre("APAC", "EU", "NA"));
  EXPECT_EQ(show(encoder.read(file(regions))), "x=1||3|2 y='EU'|'NA'|'APAC'|'NA'");
  EXPECT_ERROR(ValueError, read(regions, {.missing = {"NA"}, .not_missing = {"NA"}}), "both");
  EXPECT_THAT(read("x,y\n1,a\n-,b\n").notes(), ElementsAre(HasSubstr("'-' that counted as missing")));
}

TEST_F(Guesses, ShortYearsStayTogether) {
  const auto years = [](int first, int last) {
    return "d,y\n" + lines(last - first + 1, [&](int i) {
             return cells("15/06/" + std::to_string(first + i).substr(2), i % 2);
           });
  };
  for (const auto& [first, last] : {std::pair(1940, 1999), {1925, 2004}, {1995, 2024}, {2019, 2021}}) {
    const Table table = read(years(first, last));
    EXPECT_THAT(table.notes(), ElementsAre(HasSubstr("--first-year")));
    const Encoder encoder = fit(years(first, last));
    for (int year = first; year <= last; ++year) {
      const std::string date = std::to_string(year) + "-06-15";
      EXPECT_EQ(table.column("d").text(year - first), date);
      EXPECT_EQ(encoder.read(file(years(year, year))).column("d").text(0), date);
    }
  }
  const std::string whole =
      "d,y\n" + lines(20'000, [](int i) { return cells("15/06/" + std::to_string(1940 + i % 60), i % 2); });
  const Table late = read(whole + "15/06/50,1\n");
  EXPECT_EQ(late.column("d").text(20'000), "1950-06-15");
  EXPECT_THAT(late.notes(), ElementsAre(HasSubstr("'15/06/50'")));
  EXPECT_EQ(show(fit(whole).read(file("d\n15/06/50\n"))), "d=@1950-06-15");
  EXPECT_EQ(show(bare(fit(whole)).read(file("d\n15/06/50\n"))), "d=@2050-06-15");
  EXPECT_EQ(show(read("d\n15/06/50\n", {.first_year = 1800})), "d=@1850-06-15");
  EXPECT_ERROR(ValueError, read("d\n15/06/50\n", {.first_year = 0}), "--first-year");
}

TEST_F(Guesses, NoDateIsGuessedInSilence) {
  EXPECT_THAT(read("d,n\n2021-03,1\n").notes(), ElementsAre(HasSubstr("read as 2021-03-01")));
  EXPECT_THAT(read("d,n\n03.04.2020,1\n").notes(), ElementsAre(HasSubstr("read as 2020-04-03")));
  EXPECT_THAT(read("d,e\n03/04/2020,04/13/2020\n").notes(), ElementsAre(HasSubstr("read as 2020-03-04")));
  const Table late = fit("d,n,y\n03.25.2020,1,a\n04.26.2020,2,b\n")
                         .read(file("d,n\n" + lines(50'000, [](int) { return ",1"; }) + "03.04.2020,1\n"));
  EXPECT_EQ(late.column("d").text(50'000), "2020-03-04");
  const Encoder encoder = fit("d,y\n13/01/2020,a\n13/12/2020,b\n");
  EXPECT_THAT(notes(encoder, "d\n03/04/2020\n"), IsEmpty());
  EXPECT_THAT(notes(encoder, "d\n03/04/2020\n04/13/2020\n"), ElementsAre(HasSubstr("read as 2020-03-04")));
}

TEST_F(Guesses, BlanksAndTabsMaySeparateTogether) {
  const std::string cars =
      "21.5   4   98.00   2130.   71  1\t\"alpha one\"\n17.0   6   ?   3410.   72  2\t\"beta, two\"\n";
  EXPECT_EQ(show(read(cars)), "0=21.5|17 1=4|6 2=98| 3=2130|3410 4=71|72 5=1|2 6='alpha one'|'beta, two'");
  EXPECT_EQ(read("a b c d e f\tname\n" + cars).columns().size(), 7U);
  EXPECT_EQ(show(read("size\tn\n3 4\t1\n5 6\t2\n")), "size='3 4'|'5 6' n=1|2");
  EXPECT_EQ(show(read("post code\tn\n114 55\t1\n118 20\t2\n")), "post code='114 55'|'118 20' n=1|2");
  const std::string phones = "070 12 34\t1\t0\n070 56 78\t3\t1\n";
  const Encoder by_tabs = Encoder::fit(read(phones, {.separator = '\t'}), {.target = "2"});
  EXPECT_EQ(show(by_tabs.read(file("070 12 34\t1\n"))), "0='070 12 34' 1=1");
  EXPECT_EQ(show(read("12 kg\t1\n15 kg\t2\n")), "0='12 kg'|'15 kg' 1=1|2");
}

TEST_F(Guesses, NoScaleOrBinIsAsNarrowAsRoundingError) {
  for (const std::vector<std::string>& values : std::vector<std::vector<std::string>>{
           {"0.1", "0.10000000149011612", "0.2", "0.200000003", "0.3", "0.30000000000000004"},
           {"0", "5.551115123125783e-17", "-2.7e-17", "0.1", "0.2"}}) {
    const Encoder encoder = fit(cycling(values), {}, 16);
    EXPECT_GT(encoder.features().size(), 1U);
    for (const Feature& feature : encoder.features()) EXPECT_LT(feature.scale, 100) << values[1];
  }
  for (const char* twin : {"0.30000000000000004", "0.30000001192092896"}) {
    const std::string rows =
        lines(200, [&](int i) { return cells(i % 2 == 0 ? "0.3" : twin, i % 9, i % 2); });
    EXPECT_THAT(fit("x,z,y\n" + rows).notes(), Contains(HasSubstr("'x' was left out: it is constant")));
  }
  const std::string places = lines(200, [](int i) { return cells(52.52 + i * 1e-7, i % 2); });
  EXPECT_EQ(fit("x,y\n" + places, {}, 8).features().size(), 9U);
}

TEST_F(Guesses, AGrossChangeInAColumnIsNoted) {
  const auto column = [](const std::function<std::string(int)>& cell) {
    return "x,k,y\n" + lines(61, [&](int i) { return cells(cell(20 + i), i % 2 == 0 ? "p" : "q", i % 2); });
  };
  const std::string training = column([](int age) { return cells(age); });
  const Encoder encoder = fit(training);
  EXPECT_THAT(notes(encoder, training), IsEmpty());
  for (const Encoder& own : {encoder, bare(encoder)}) {
    EXPECT_THAT(notes(own, "x,k\n3000,p\n50,q\n7000,p\n"),
                ElementsAre(AllOf(HasSubstr("'x' is far outside"), HasSubstr("2 of 3 rows"))));
    EXPECT_THAT(notes(own, "x,k\n,p\n50,\n"),
                ElementsAre(HasSubstr("'x' is missing in 1 of 2"), HasSubstr("'k' is missing")));
    EXPECT_THAT(notes(own, column([](int age) { return cells(age / 100.0); })),
                ElementsAre(HasSubstr("'x'")));
  }
  EXPECT_THAT(notes(encoder, column([](int age) { return cells(age / 4.0 + 5); })),
              ElementsAre(HasSubstr("has the mean")));
  EXPECT_THAT(notes(encoder, column([](int) { return "44"; })),
              ElementsAre(HasSubstr("stays within 44 and 44")));
  EXPECT_THAT(notes(fit(training + ",p,1\n"), column([](int age) { return age % 3 == 0 ? cells(age) : ""; })),
              ElementsAre(HasSubstr("far more often")));
}

TEST_F(Guesses, ANewValueInAColumnOfOneValueIsNoted) {
  const Encoder encoder = fit(cycling({"5", ""}));
  EXPECT_THAT(notes(encoder, "x\n5\n"), IsEmpty());
  EXPECT_THAT(notes(encoder, "x\n5000\n"), ElementsAre(HasSubstr("far outside")));
}

TEST_F(Guesses, ClampingInTrainingIsNoted) {
  const std::string sparse = lines(500, [](int i) { return cells(i == 0 ? 9 : 0, i % 2); });
  EXPECT_THAT(fit("x,y\n" + sparse).notes(), Contains(HasSubstr("clamped: 1 in all, in 'x'")));
  EXPECT_THAT(fit(cycling({"1", "2", "3"})).notes(), Not(Contains(HasSubstr("clamped"))));
}

}  // namespace
}  // namespace hl::test
