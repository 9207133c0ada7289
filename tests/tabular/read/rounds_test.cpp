// However text is cut into pieces, it reads as in one piece on one thread.
#include <functional>

#include "fixture.hpp"
#include "outcome.hpp"
#include "tensor/text.hpp"

namespace hl::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string numbered_lines(int count, const std::function<std::string(const std::string&)>& line) {
  std::string all;
  for (int i = 0; i < count; ++i) all += line(std::to_string(i));
  return all;
}

/// More than the first survey reads, in 20,001 lines.
std::string long_table() {
  return "a,b\n" + numbered_lines(20'000, [](const std::string& i) { return i + ".25," + i.back() + "\n"; });
}

class Pieces : public TableTest {
 protected:
  /// The outcome in one piece, which all other pacings must give too. A short text is cut at every line.
  std::string agreed(const std::string& contents, const io::Schema* schema = nullptr) {
    const fs::path path = file(contents);
    std::string expected = outcome(path, kOnePiece, {}, schema);
    std::vector<io::Pacing> pacings{{}, {1, 64}, {1000, 3}, {70'000, 2}};
    for (std::size_t bytes = 1; bytes < 40 && contents.size() < 4000; ++bytes)
      pacings.push_back({bytes, 1 + bytes % 5});
    for (const io::Pacing pacing : pacings) {
      EXPECT_TRUE(outcome(path, pacing, {}, schema) == expected)
          << pacing.pieces << " pieces of " << pacing.piece_bytes << " bytes";
    }
    return expected;
  }
};

TEST_F(Pieces, QuotedLineBreaksCrossBordersInEveryEncoding) {
  for (const int rows : {12, 5000}) {
    const std::string text =
        "n,remark,x\r\n" + numbered_lines(rows, [](const std::string& i) {
          return hl::text(i, ",\"\r\n1,\"\"a\"\",2\n3,b,4\r", i.back(), "\",0.", i, "\r\n");
        });
    std::string wide = "\xFF\xFE";
    for (const char letter : text) wide += {letter, '\0'};
    const std::string expected = agreed(text);
    EXPECT_THAT(expected, AllOf(testing::StartsWith(std::to_string(rows) + " rows"),
                                HasSubstr("1,\"a\",2\n3,b,4\r7|"), HasSubstr("x: numeric, 0 of")));
    for (const std::string& contents : {gzipped(text), wide, gzipped(wide)})
      EXPECT_TRUE(agreed(contents) == expected);
  }
}

TEST_F(Pieces, ACellMaySpanManyRounds) {
  const std::string cell = numbered_lines(30'000, [](const std::string& i) { return i + ",2,3\n"; });
  EXPECT_THAT(agreed("a,b\n1,x\n2,x\n3,\"" + cell + "\"\n4,x\n"),
              AllOf(HasSubstr("4 rows"), HasSubstr("starts on line 4 looks like rows")));
}

TEST_F(Pieces, NotesAndProblemsNameTheSameLines) {
  EXPECT_THAT(
      agreed("a,b\n1.50,5\" nail\n# remark\n2.50,caf\xE9\n# more\n\n3.5,\"x\ny\"\noops,z\n1.5,z\nwhat,z\n"),
      AllOf(HasSubstr("2 in all"), HasSubstr("line 9 has 'oops' (one of 2"), HasSubstr("1.50|2.50|3.5|1.5|"),
            HasSubstr("5\" nail|café|x\ny|z|")));
}

TEST_F(Pieces, ALateSurpriseChangesThePlan) {
  EXPECT_THAT(agreed(long_table() + "a,b\noops,1\n"),
              AllOf(HasSubstr("1 in all"), HasSubstr("line 20003 has 'oops'")));
  EXPECT_THAT(agreed(long_table() + numbered_lines(2000, [](const std::string& i) { return i + ",9+\n"; })),
              HasSubstr("b: categorical"));
}

TEST_F(Pieces, TheFirstFaultIsReported) {
  const std::string top = long_table();
  const std::string more = top.substr(4);
  EXPECT_THAT(agreed(top + "1,2,3\n" + more + "4\n"), HasSubstr("line 20002 has 3 cells"));
  EXPECT_THAT(agreed(top + "1,\"2\n" + more), HasSubstr("line 20002 opens a quote that is never closed"));
  EXPECT_THAT(agreed(top + "1,\"2\n3,\"4\n"),
              HasSubstr("line 20002 opens a quote that closes in mid-cell on line 20003"));
  EXPECT_THAT(agreed(top + '\0' + more + "1,2,3\n"), HasSubstr("zero bytes"));
  EXPECT_THAT(agreed(top + "1,2,3\n" + more + '\0'), HasSubstr("line 20002 has 3 cells"));
  const auto cut_short = [](const std::string& bytes) { return bytes.substr(0, bytes.size() - 20); };
  EXPECT_THAT(agreed(cut_short(gzipped(top + more))), HasSubstr("truncated"));
  EXPECT_THAT(agreed(cut_short(gzipped(top + "1,2,3\n" + more + more))), HasSubstr("line 20002 has 3 cells"));
}

TEST_F(Pieces, BlankLinesOfALoneColumnAreRowsUnlessTheyEndTheFile) {
  const io::Schema schema = lone_column();
  EXPECT_THAT(agreed("x\n1\n\n\n\n2\n\n3\n\n\n", &schema),
              AllOf(HasSubstr("4 of 7 missing"), HasSubstr("1 nan nan nan 2 nan 3 \n")));
}

}  // namespace
}  // namespace hl::test
