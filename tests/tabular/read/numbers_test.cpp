// Numbers come out of a table with the bits that they went in with.
#include <random>

#include "fixture.hpp"

namespace hl::test {
namespace {

using ExactNumbers = TableTest;

TEST_F(ExactNumbers, AreRoundedAsStrtodRoundsThem) {
  // Ties between two doubles, and their neighbours.
  std::vector<std::string> spellings{"9007199254740993",     "9007199254740995",     "4503599627370496.5",
                                     "4503599627370496.501", "4503599627370497.499", "9999999999999999999",
                                     "18446744073709551616", ".0000000000000000001", "0.0000000000000000",
                                     "1234567890123456789.", "1.2345678e5"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  while (spellings.size() < 50'000) {
    std::string cell(1 + random() % 21, '0');
    for (char& digit : cell) digit = static_cast<char>('0' + random() % 10);
    if (random() % 8 != 0) cell.insert(random() % (cell.size() + 1), ".");
    spellings.push_back(random() % 2 == 0 ? cell : "-" + cell);
  }
  const Column column =
      read("x\n" + lines(static_cast<int>(spellings.size()), [&](int i) { return spellings[i]; }))
          .column("x");
  for (std::int64_t i = 0; i < std::ssize(spellings); ++i)
    ASSERT_EQ(column.number(i), std::stod(spellings[i])) << spellings[i];
}

TEST_F(ExactNumbers, DoNotDependOnTheirNeighbours) {
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (int trial = 0; trial < 60; ++trial) {
    // Few or many digits, at one decimal place or at several.
    const std::uint64_t range = std::uint64_t{2} << random() % 52;
    const std::uint64_t origin = trial % 3 == 0 ? random() % 10'000'000'000'000 : 0;
    const int exponent = 2 - static_cast<int>(random() % 26);
    std::vector<std::string> spellings;
    const Column column =
        read("x\n" + lines(1100,
                           [&](int i) {
                             const int own = exponent + (trial % 2 == 0 ? 0 : i % 3);
                             return spellings.emplace_back((i % 5 == trial % 7 ? "-" : "") +
                                                           std::to_string(origin + random() % range) + "e" +
                                                           std::to_string(own));
                           }))
            .column("x");
    for (int i = 0; i < 1100; ++i) ASSERT_EQ(column.number(i), std::stod(spellings[i])) << spellings[i];
  }
}

TEST_F(ExactNumbers, TimestampsAndCoordinatesLoseNothing) {
  const auto row_of = [](std::int64_t i) {
    return std::vector<std::string>{std::to_string(1'700'000'000 + 37 * i),
                                    std::to_string(1'700'000'000'001 + i * i * i * 977),
                                    "-122." + std::to_string(4'190'001 + 3 * i),
                                    i % 7 == 0 ? "" : "1700000000." + std::to_string(100 + i % 900)};
  };
  const Table table = read("a,b,c,d\n" + lines(2000, [&](int i) {
                             const auto row = row_of(i);
                             return cells(row[0], row[1], row[2], row[3]);
                           }));
  for (std::size_t c = 0; const Column& column : table.columns()) {
    for (std::int64_t i = 0; i < table.rows(); ++i) {
      const std::string cell = row_of(i)[c];
      ASSERT_TRUE(cell.empty() ? std::isnan(column.number(i)) : column.number(i) == std::stod(cell)) << cell;
    }
    ++c;
  }
}

}  // namespace
}  // namespace hl::test
