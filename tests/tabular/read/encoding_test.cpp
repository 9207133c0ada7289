#include <unistd.h>

#include <thread>

#include "fixture.hpp"

namespace hl::test {
namespace {

using Encodings = TableTest;

/// Far more than the reader takes at once.
std::string plain_rows() {
  return "x,word\n" + lines(200'000, [](int i) { return cells(i, "tea"); });
}

std::string last_word(const Table& table) { return table.column("word").text(table.rows() - 1); }

TEST_F(Encodings, AFewLettersAreEnough) {
  for (const auto& [windows, word] : std::vector<std::pair<std::string, std::string>>{
           {"caf\xE9", "café"},
           {"a\xF1o", "año"},
           {"\xC9\xC8", "ÉÈ"},
           {"per \x80", "per €"},
           {"\x93it\x92s\x94", "“it’s”"},
           {"\xB5g/m\xB3", "µg/m³"},
           {"a\x81\x8D\x8F\x90\x9Dz", "a\u0081\u008D\u008F\u0090\u009Dz"}}) {
    for (const std::string& cell : {windows, word})
      EXPECT_EQ(show(read("x,word\n1,tea\n2," + cell)), "x=1|2 word='tea'|'" + word + "'");
  }
}

TEST_F(Encodings, TheFirstAccentMayComeLateAndThroughAPipe) {
  for (const std::string last : {"0,café\n", "0,caf\xE9\n"}) {
    const std::string contents = plain_rows() + last;
    EXPECT_EQ(last_word(read(contents)), "café");

    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const std::jthread writer([&] {
      EXPECT_EQ(write(ends[1], contents.data(), contents.size()), std::ssize(contents));
      close(ends[1]);
    });
    EXPECT_EQ(last_word(read_table("/dev/fd/" + std::to_string(ends[0]))), "café");
    close(ends[0]);
  }
}

TEST_F(Encodings, JoinedFilesMayDiffer) {
  EXPECT_EQ(show(read("x,word\n1,caf\xE9\n2,café\n3,caf\xE9\n")), "x=1|2|3 word='café'|'café'|'café'");
}

TEST_F(Encodings, Utf16KeepsPairsAndMarksHalves) {
  std::u16string wide = u"x,word\n";
  for (int i = 0; i < 50'000; ++i) wide += u"1,\U0001F601\n";
  const std::u16string halves = u"x,word\n1,a" + std::u16string{0xD83D, u'b', 0xDE01} + u"\n";
  for (const bool big_endian : {false, true}) {
    const Table table = read(utf16(wide, big_endian));
    EXPECT_EQ(table.column("word").categories(), 1);
    EXPECT_EQ(last_word(table), "\U0001F601");
    EXPECT_EQ(last_word(read(utf16(halves, big_endian))), "a\uFFFDb\uFFFD");
    EXPECT_ERROR(DataError, read(utf16(wide, big_endian) + "1"), "inside a UTF-16 character");
  }
}

TEST_F(Encodings, AnyOtherCanBeNamed) {
  const std::string rows = "x,word\n1,tea\n2,";
  EXPECT_EQ(last_word(read(rows + "\xA3\xF3\x64\xBC", {.encoding = "ISO-8859-2"})), "Łódź");
  EXPECT_EQ(last_word(read(gzipped(rows + "K\x94ln"), {.encoding = "cp850"})), "Köln");
  EXPECT_EQ(last_word(read(rows + "Ã©", {.encoding = "UTF-8"})), "Ã©");
  EXPECT_EQ(last_word(read(rows + "\xC3\xA9", {.encoding = "WINDOWS-1252"})), "Ã©");
  EXPECT_EQ(last_word(read(rows + "pho", {.encoding = "CP1258"})), "pho");  // It waits for an accent.
  EXPECT_EQ(show(read("\uFEFFa,b\n1,2\n", {.encoding = "UTF-8"})), "a=1 b=2");

  // The second byte of this letter is a bar, and some fall on either side of the end of a piece.
  const std::string japanese = "x|word\n" + lines(100'000, [](int) { return "1|\x83\x7C"; });
  const Table table = read(japanese, {.encoding = "SHIFT_JIS"});
  EXPECT_EQ(table.column("word").categories(), 1);
  EXPECT_EQ(last_word(table), "ポ");
}

TEST_F(Encodings, ANamedOneMustExistAndFit) {
  EXPECT_ERROR(ValueError, read("a,b\n1,2\n", {.encoding = "Klingon"}), "'Klingon'", "iconv -l");
  EXPECT_ERROR(ValueError, read("a,b\n1,2\n", {.encoding = ""}), "--encoding");
  EXPECT_ERROR(DataError, read(plain_rows() + "\xE9,a\n", {.encoding = "UTF-8"}),
               "not valid UTF-8 at byte " + std::to_string(plain_rows().size() + 1));
  EXPECT_ERROR(DataError, read("a,b\n1,\x83", {.encoding = "SHIFT_JIS"}), "inside a SHIFT_JIS character");
  EXPECT_ERROR(DataError, read(utf16(u"a,b\n1,2\n", false), {.encoding = "CP850"}), "zero bytes", "CP850");
}

}  // namespace
}  // namespace hl::test
