#include <random>

#include "fixture.hpp"

namespace hl::test {
namespace {

using Csv = TableTest;

TEST_F(Csv, EveryWayOfSavingGivesTheCleanTable) {
  const std::string clean = "x,name,n\n1.5,café,10\n,tea,20\n-3,café,30\n";
  const std::u16string wide = u"x\tname\tn\r\n1.5\tcafé\t10\r\n\ttea\t20\r\n-3\tcafé\t30\r\n";
  for (const std::string& contents : {
           clean,
           gzipped(clean),
           "\xEF\xBB\xBF" + clean,
           clean + "\x1A",
           utf16(wide, false),
           utf16(wide, true),
           utf16(u"\uFEFF" + wide, false),
           gzipped(utf16(u"\uFEFF" + wide, true)),
           "x,name,n\r1.5,caf\xE9,10\r,tea,20\r-3,caf\xE9,30"s,
           "x;name;n\r\n1,5;café;10\r\nNA;tea;20\r\n-3;café;30\r\n"s,
           "x|name|n\n1.5|café|10\n?|tea|20\n-3|café|30\n"s,
           "  x   name\tn\n 1.5  café 10 \n NaN  tea  20\n  -3  café 30\n"s,
           "x , name , n\n +1.5 , \"café\" , 10\n n/a,\ttea\u00A0,20 \n−3, café, 3e1\n"s,
           "\"x\",\"name\",\"n\"\n\"1,5\",\"café\",\"10\"\n\"\",\"tea\",\"20\"\n\"-3\",\"café\",\"30\"\n"s,
           "sep=;\nx;name;n\n1.5;café;10\n#DIV/0!;tea;20\n-3;café;30\n"s,
           "Sales report\nMade on Monday, by Kim\n\n" + clean,
           "# a comment\n# x,name,n\n1.5,café,10\n# another\n,tea,20\n-3,café,30\n"s,
           ",Sales,,,\n,,,,\n,x,name,,n\n,1.5,café,,10\n,,,,\n,-,tea,,20\n\n,-3,café,,30\n,,,,\n"s,
           "x,name,n\n1.5,café,10,\nnull,tea,20,\n-3,café,30,\n"s,
           "x,name,n,\n1.5,café,10\nNone,tea,20\n-3,café,30\n"s,
           "x,name,n\n1.5,café,10\nx,name,n\n,tea,20\n-3,café,30\n"s,
       }) {
    SCOPED_TRACE(contents);
    EXPECT_EQ(show(read(contents)), "x=1.5||-3 name='café'|'tea'|'café' n=10|20|30");
  }
}

TEST_F(Csv, FindsSeparatorAndHeader) {
  for (const auto& [contents, expected] : std::vector<std::pair<std::string, std::string>>{
           {"a,b\n1,2\n3,4\n", "a=1|3 b=2|4"},
           {"a\tb\n1\t2\n3\t4\n", "a=1|3 b=2|4"},
           {"1,2\n3,4\n", "0=1|3 1=2|4"},
           {"1,5;2,5\n3,5;4,5\n", "0=1.5|3.5 1=2.5|4.5"},
           {"1,5 2,5\n3,5 4,5\n", "0=1.5|3.5 1=2.5|4.5"},
           {"100 200\n300 400\n", "0=100|300 1=200|400"},
           {"1, 2,\n3, 4,\n", "0=1|3 1=2|4"},
           {"T,2\nI,5\n", "0='T'|'I' 1=2|5"},
           {"1,2,3", "0=1 1=2 2=3"},
           {"a,tags\n1,x;y\n2,y;z\n", "a=1|2 tags='x;y'|'y;z'"},
           {"city\nNew York\nRome\nOslo\nLa Paz\n", "city='New York'|'Rome'|'Oslo'|'La Paz'"},
           {"t\n2020-01-01 10:00\n2020-01-02 11:00\n", "t=@2020-01-01T10:00:00|@2020-01-02T11:00:00"},
           {"a,b\nx,y\nx,z\n", "a='x'|'x' b='y'|'z'"},
           {"x,y\nx,z\nw,y\n", "0='x'|'x'|'w' 1='y'|'z'|'y'"},
           {"0,1,2\n0.5,1,2\n", "0=0.5 1=1 2=2"},
           {"land,2019,2020\nPeru,1.5,2\n", "land='Peru' 2019=1.5 2020=2"},
           {"name,1,2,3\nKim,1.5,2,7\n", "name='Kim' 1=1.5 2=2 3=7"},
           {"2024-01-01\na,b\n1,2\n", "a=1 b=2"},
           {",a\n0,5\n1,6\n", "0=0|1 a=5|6"},
           {"# a b\n1 2\n3 4\n", "a=1|3 b=2|4"},
           {"Title\n1,2,3\n4,5,6\n", "0=1|4 1=2|5 2=3|6"},
           {"a,a,a.1\n1,2,3\n", "a=1 a.2=2 a.1=3"},
           {"a,b\n1,\n2,\n", "a=1|2 b=|"},
           {"a,b\n1,5\" pipe\n2,\"Heroes\" live\n", "a=1|2 b='5\" pipe'|'\"Heroes\" live'"},
       }) {
    SCOPED_TRACE(contents);
    EXPECT_EQ(show(read(contents)), expected);
  }
}

TEST_F(Csv, AnAmbiguousLayoutNamesTheFlagThatSettlesIt) {
  const std::string header = "1.5,oops,3\n2,4,6\n3,5,7\n";
  EXPECT_ERROR(DataError, read(header), "line 1", "--header", "--no-header");
  EXPECT_EQ(show(read(header, {.header = true})), "1.5=2|3 oops=4|5 3=6|7");
  EXPECT_EQ(show(read(header, {.header = false})), "0=1.5|2|3 1!=|4|5 2=3|6|7");

  EXPECT_ERROR(DataError, read("a,b;c\nd,e;f\n"), "--separator");
  EXPECT_EQ(show(read("a,b;c\nd,e;f\n", {.separator = ';'})), "a,b='d,e' c='f'");

  EXPECT_ERROR(DataError, read("x\n1,5\n2,5\n"), "line 2", "--decimal");
  EXPECT_EQ(show(read("x\n1,5\n2,5\n", {.decimal = ','})), "x=1.5|2.5");

  EXPECT_THAT(read("Report, March\nx,y\n1,2\n3,4\n").column("0").problem(), HasSubstr("--skip-lines 1"));
  EXPECT_ERROR(DataError, read("2,3\n1,2,3\n4,5,6\n"), "line 1", "--skip-lines 1");
  EXPECT_EQ(show(read("\"2,3\n1,2,3\n4,5,6\n", {.skip_lines = 1})), "0=1|4 1=2|5 2=3|6");
}

TEST_F(Csv, RefusesBrokenFilesByLine) {
  EXPECT_ERROR(DataError, read("a,b,c\n1,\"x\ny\",3\n4,5,6\n7,8\n"), "line 5", "2 cells", "3 columns");
  EXPECT_ERROR(DataError, read("a,b\n1,2\n3,4,5\n6,7\n"), "line 3", "3 cells");
  EXPECT_ERROR(DataError, read("a,b\n1,2\n3,\"x\n4,y\n"), "line 3", "never closed");
  EXPECT_ERROR(DataError, read("a,b\n1,2\n3,\"x\n4,\"y\n"), "line 3", "line 4");
  EXPECT_ERROR(DataError, read("a,b\n1,2\n3,4\n5,\0\n"s), "zero bytes");
  const std::string packed = gzipped(lines(100, [](int i) { return cells(i, i * i); }));
  EXPECT_ERROR(DataError, read(packed.substr(0, packed.size() - 9)), "truncated");
  for (const char* empty : {"", "\n \n", ",,\n", "a,b\n"}) EXPECT_ERROR(DataError, read(empty), "no rows");
  EXPECT_ERROR(DataError, read_table(file("").parent_path() / "absent"), "absent", "cannot be read");
}

TEST_F(Csv, RefusesSenselessOptions) {
  EXPECT_ERROR(ValueError, read("1,2", {.separator = '"'}), "--separator");
  EXPECT_ERROR(ValueError, read("1,2", {.decimal = ';'}), "--decimal");
  EXPECT_ERROR(ValueError, read("1,2", {.skip_lines = -1}), "--skip-lines");
  EXPECT_ERROR(ValueError, read("a,b\n1,2", {.numeric = {"c"}}), "--numeric", "'c'", "'a', 'b'");
  EXPECT_ERROR(ValueError, read("a,b\n1,2", {.categorical = {"a"}, .numeric = {"0"}}), "both");
  EXPECT_ERROR(ValueError, parse_date_order("ydm"), "dmy");
}

TEST_F(Csv, AStrayWordIsAProblemOfItsColumnAlone) {
  const std::string contents = "a,b\n1,1\n2,oops\n3,3\n";
  const Table table = read(contents);
  EXPECT_EQ(show(table), "a=1|2|3 b!=1||3");
  EXPECT_TRUE(mentions(table.column("b").problem(),
                       {"'b'", "line 3", "'oops'", "--missing", "--numeric", "--categorical"}));
  EXPECT_EQ(show(read(contents, {.missing = {"oops"}})), "a=1|2|3 b=1||3");
  EXPECT_EQ(show(read(contents, {.numeric = {"b"}})), "a=1|2|3 b=1||3");
  EXPECT_EQ(show(read(contents, {.categorical = {"1"}})), "a=1|2|3 b='1'|'oops'|'3'");
}

TEST_F(Csv, LevelsAndCodesAreCategoriesButMeasurementsNeverAre) {
  const Table table = read("doors,ticket,weight\n" + lines(200, [](int i) {
                             const std::string n = std::to_string(i);
                             return cells(i % 4 == 0 ? "5more" : std::to_string(i % 4),
                                          i % 4 == 0 ? "PC " + n : n, i % 4 == 0 ? n : "unknown");
                           }));
  EXPECT_EQ(table.column("doors").categories(), 4);
  EXPECT_EQ(table.column("ticket").categories(), 200);
  EXPECT_THAT(table.notes(), ElementsAre(HasSubstr("'doors' mixes"), HasSubstr("'ticket' mixes")));
  EXPECT_THAT(table.column("weight").problem(), HasSubstr("'unknown'"));
}

TEST_F(Csv, CellsFarDownTheFileCountAsMuchAsTheFirst) {
  constexpr int kRows = 20000;
  const Table table =
      read("stray;comma;word;date;;number\n" + lines(kRows - 1, [](int) { return "1;2;;01/02/2020;;None"; }) +
           "oops;2,5;x;01/13/2020;7;8\n");
  EXPECT_THAT(table.column("stray").problem(), HasSubstr("line 20001"));
  EXPECT_EQ(table.column("comma").number(kRows - 1), 2.5);
  EXPECT_EQ(table.column("word").text(kRows - 1), "x");
  EXPECT_EQ(table.column("date").text(0), "2020-01-02");
  EXPECT_EQ(table.column("4").number(kRows - 1), 7);
  EXPECT_EQ(table.column("number").missing(), kRows - 1);
}

TEST_F(Csv, RowsSurviveEveryPositionInTheBuffer) {
  // The row's length is odd, so a buffer's end falls on each of its bytes in turn.
  const std::string row = "12,\"a\"\"\r\n\xC3\xA9\" \r";
  ASSERT_EQ((row.size() + 1) % 2, 1U);
  const std::string contents = "n,s\r\n" + lines(70000, [&](int) -> const std::string& { return row; });
  const Table table = read(contents);
  EXPECT_EQ(table.rows(), 70000);
  EXPECT_EQ(table.column("n").mean(), 12);
  EXPECT_EQ(table.column("s").categories(), 1);
  EXPECT_EQ(table.column("s").text(69999), "a\"\r\né");
  EXPECT_ERROR(DataError, read(contents + "1\r\n"), "line 140002");
}

TEST_F(Csv, ReadsGroupedThousandsAndUnits) {
  EXPECT_EQ(show(read("a;b;c\n1.234,5;1 234;1.500\n2;1'000'000;950\n")),
            "a=1234.5|2 b=1234|1000000 c=1500|950");
  EXPECT_EQ(show(read("a\tb\tc\n$1,234.50\t12%\t1,00,000\n-$3\t0.5 %\t-inf\n")),
            "a=1234.5|-3 b=12|0.5 c=100000|-inf");
  EXPECT_EQ(show(read("a;b;c\n12%;$1;1.5\n0.12;€2;2,5\n13%;$3;3.5\n")), "a!=12||13 b!=1||3 c!=1.5||3.5");

  const std::string unclear = "a;b\n1,234;1\n5,678;2\n";
  EXPECT_TRUE(mentions(read(unclear).column("a").problem(), {"line 2", "'1,234'", "--decimal"}));
  EXPECT_EQ(show(read(unclear, {.decimal = ','})), "a=1.234|5.678 b=1|2");
  EXPECT_EQ(show(read(unclear, {.decimal = '.'})), "a=1234|5678 b=1|2");
}

TEST_F(Csv, NumbersAreRoundedCorrectly) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::vector<std::string> spellings;
  const Table table = read(lines(500, [&](int i) {
    std::string digits = std::to_string(random()).substr(0, 1 + i % 18);
    return spellings.emplace_back(digits.insert(random() % digits.size(), ".") + (i % 5 == 0 ? "e-7" : ""));
  }));
  for (int row = 0; row < 500; ++row) EXPECT_EQ(table.column("0").number(row), std::stod(spellings[row]));
}

TEST_F(Csv, KeepsDifferencesThatFp32WouldLose) {
  const Table table =
      read(lines(2000, [](int i) { return cells(1700000000000 + i, 52.52 + i * 1e-7, "1e300"); }));
  for (const int row : {1, 700, 1999}) {
    EXPECT_EQ(table.column("0").number(row), 1700000000000.0 + row);
    EXPECT_NEAR(table.column("1").number(row), 52.52 + row * 1e-7, 1e-12);
    EXPECT_EQ(table.column("2").number(row), 1e300);
  }
}

TEST_F(Csv, SomeMissingSpellingsAreCategoriesAmongWords) {
  EXPECT_EQ(show(read("a,b\n1,None\n-999.0,mild\nNone,NA\n", {.missing = {"-999"}})),
            "a=1|| b='None'|'mild'|");
}

TEST_F(Csv, ReadsDates) {
  for (const char* date : {"2021-03-14", "2021/3/14", "14/03/2021", "3/14/21", "14.03.2021", "14-Mar-21",
                           "14 March 2021", "Mar 14, 2021"}) {
    EXPECT_EQ(read("d;n\n"s + date + ";1\n").column("d").number(0), 1615680000.0) << date;
  }
  for (const char* time :
       {"T15:09:26Z", " 15:09:26.000", " 3:09:26 PM", "T17:39:26+02:30", " 10:09:26 -0500"}) {
    EXPECT_EQ(read("d;n\n2021-03-14"s + time + ";1\n").column("d").text(0), "2021-03-14T15:09:26") << time;
  }
  EXPECT_EQ(show(read("d,v\n1969-12-31 23:00,1.2.10\n2021-02-30,1.2.11\n1900-01-01,1.3.10\n")),
            "d!=@1969-12-31T23:00:00||@1900-01-01 v='1.2.10'|'1.2.11'|'1.3.10'");

  const std::string unclear = "d\n03/04/2020\n";
  EXPECT_TRUE(mentions(read(unclear).column("d").problem(), {"line 2", "--date-order"}));
  EXPECT_EQ(show(read(unclear, {.date_order = parse_date_order("dmy")})), "d=@2020-04-03");
  EXPECT_EQ(show(read(unclear, {.date_order = parse_date_order("mdy")})), "d=@2020-03-04");
  EXPECT_EQ(show(read(unclear + "13/04/2020\n")), "d=@2020-04-03|@2020-04-13");
  EXPECT_THAT(read(unclear + "13/04/2020\n04/13/2020\n").column("d").problem(), HasSubstr("another order"));
}

TEST_F(Csv, LooksColumnsUpByNameBeforeIndex) {
  const Column column = read("x,y,0\n1,a,3\n", {.header = true}).column("0");
  EXPECT_EQ(column.number(0), 3);
  EXPECT_ERROR(ShapeError, column.number(1), "row 1");
  EXPECT_ERROR(TypeError, read("x,y\n1,a\n").column("1").number(0), "'y'");
  EXPECT_ERROR(ValueError, read("x,y\n1,a\n").column("2"), "'x', 'y'");
}

}  // namespace
}  // namespace hl::test
