#include <cmath>

#include "fixture.hpp"

namespace hl::test {
namespace {

using ArrayFiles = TableTest;

TEST_F(ArrayFiles, HonoursOrderAndType) {
  for (const std::string& contents : {npy("<f4", "(2, 3)", raw<float>({1, 2, 3, 4, 5, -6})),
                                      gzipped(npy("<f8", "(2, 3)", raw<double>({1, 4, 2, 5, 3, -6}), true)),
                                      npy(">i2", "(2L, 1L, 3L)", "\0\1\0\2\0\3\0\4\0\5\xFF\xFA"s),
                                      "\0\0\x09\2\0\0\0\2\0\0\0\3\1\2\3\4\5\xFA"s}) {
    EXPECT_EQ(show(read(contents)), "0=1|4 1=2|5 2=3|-6");
  }
  EXPECT_EQ(show(read(npy("<f2", "(4,)", raw<std::uint16_t>({0x3C00, 0x8200, 0x7C00, 0x7E00})))),
            "0=1|-3.0517578125e-05|inf|");
}

TEST_F(ArrayFiles, MembersOfAnArchiveNameTheColumns) {
  const std::string x = npy("<f4", "(2, 2)", raw<float>({1, NAN, 3, 4}));
  const std::string y = npy("<U2", "(2,)", raw<char32_t>({U'é', 0, 'n', 'o'}));
  for (const Zip kind : {Zip::Stored, Zip::Deflated, Zip::Zip64}) {
    EXPECT_EQ(show(read(zip({{"X.npy", x}, {"y.npy", y}}, kind))), "X_0=1|3 X_1=|4 y='é'|'no'");
    EXPECT_EQ(show(read(zip({{"arr_0.npy", x}}, kind), {.missing = {"4"}, .categorical = {"0"}})),
              "0='1'|'3' 1=|");
  }
  EXPECT_ERROR(DataError, read(zip({{"X.npy", x}, {"y.npy", npy("|u1", "(3,)", "abc")}}, Zip::Stored)),
               "'X.npy' with 2 rows", "'y.npy' with 3");
}

TEST_F(ArrayFiles, RefusesDamage) {
  const std::string whole = npy("|u1", "(2, 2)", "abcd");
  EXPECT_ERROR(DataError, read(whole + "e"), "holds more");
  EXPECT_ERROR(DataError, read(whole.substr(0, whole.size() - 1)), "truncated");
  EXPECT_ERROR(DataError, read(whole.substr(0, 20)), "inside the NPY header");
  EXPECT_ERROR(DataError, read(npy("|u1", "(-1,)", "")), "makes no sense");
  EXPECT_ERROR(DataError, read(npy("|u1", "(2, 0)", "")), "no columns");
  EXPECT_ERROR(DataError, read(npy("|O", "(2,)", "")), "pickles");

  std::string archive = zip({{"a.npy", whole}}, Zip::Stored);
  EXPECT_ERROR(DataError, read(archive.substr(0, archive.size() - 30)), "truncated zip");
  archive[archive.find("abcd")] = 'x';
  EXPECT_ERROR(DataError, read(archive), "checksum");
}

TEST_F(ArrayFiles, RecognizesWhatItCannotRead) {
  EXPECT_ERROR(DataError, read(zip({{"xl/workbook.xml", ""}}, Zip::Deflated)), "xlsx", "CSV");
  EXPECT_ERROR(DataError, read(zip({{"mimetype", ""}}, Zip::Stored)), "ods", "CSV");
  EXPECT_ERROR(DataError, read(zip({{"data.csv", "1,2"}}, Zip::Stored)), "'data.csv'", "unzip");
  EXPECT_ERROR(DataError, read("\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"), "xls", "CSV");
  EXPECT_ERROR(DataError, read("PAR1\x15\x04"), "Parquet", "CSV");
  EXPECT_ERROR(DataError, read("PAR1\0\0\0\0PAR1"s), "Parquet", "CSV");
  EXPECT_EQ(show(read("PAR1,PAR2\n1,2\n")), "PAR1=1 PAR2=2");
}

}  // namespace
}  // namespace hl::test
