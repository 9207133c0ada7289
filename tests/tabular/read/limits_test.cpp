#include <sys/resource.h>
#include <unistd.h>

#include "fixture.hpp"

namespace hl::test {
namespace {

/// Reads in a process that may grow by 128 MiB, and exits with the error on stderr.
[[noreturn]] void read_under_cap(const fs::path& path) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t cap = pages * getpagesize() + (rlim_t{128} << 20);
  const rlimit limit{cap, cap};
  if (setrlimit(RLIMIT_AS, &limit) != 0) std::_Exit(3);
  try {
    (void)read_table(path);
  } catch (const Error& error) {
    std::cerr << error.what();
    std::_Exit(1);
  }
  std::_Exit(0);
}

class LimitsDeathTest : public TableTest {
 protected:
  void expect_refused(const std::string& contents, const std::string& message) const {
    const fs::path path = file(contents);
    EXPECT_EXIT(read_under_cap(path), testing::ExitedWithCode(1), message);
  }

  /// Gzip members may follow one another, so a huge file is cheap to make.
  static std::string repeated(const std::string& piece, int mebibytes) {
    std::string block;
    while (block.size() < (1U << 20)) block += piece;
    const std::string member = gzipped(block);
    std::string all;
    for (int i = 0; i < mebibytes; ++i) all += member;
    return all;
  }
};

TEST_F(LimitsDeathTest, LongLine) {
  expect_refused(gzipped("a,b\n1,") + repeated("x", 200), "line 2 is longer than the limit of 16 MiB");
  expect_refused(gzipped("a,b\n1,2\n3,\"") + repeated("4,5\n", 200), "line 3 .* never closed");
}

TEST_F(LimitsDeathTest, ManyColumns) {
  expect_refused(repeated("1,", 8), "limit of 262144 columns");
  expect_refused(npy("|u1", "(1, 1000, 1000)", ""), "limit of 262144 columns");
}

TEST_F(LimitsDeathTest, LargeHeader) {
  expect_refused("\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "limit of 1048576");
  expect_refused("PK\5\6\0\0\0\0\0\0\0\0\xFF\xFF\xFF\x7F\0\0\0\0\0\0"s, "limit of 1048576");
}

TEST_F(LimitsDeathTest, DecompressedSize) {
  const std::string bomb = repeated("0,0\n", 2000);
  expect_refused(bomb, "limit of 512 MiB");
  expect_refused(gzipped(npy("|u1", "(2097152000,)", "")) + bomb, "limit of 512 MiB");
  expect_refused(gzipped("\0\0\x08\1\x7D\0\0\0"s) + bomb, "limit of 512 MiB");
  expect_refused(zip({{"a.npy", npy("|u1", "(2097152000,)", "")}}, Zip::Deflated), "limit of 512 MiB");
}

TEST_F(LimitsDeathTest, AShapeThatTheFileDoesNotBearOut) {
  expect_refused(npy("<f8", "(1000000000, 1000)", "abc"), "truncated");
  expect_refused(npy("<f8", "(9223372036854775807, 9)", "abc"), "no file can hold");
}

TEST_F(LimitsDeathTest, RunningOutOfMemoryIsAnError) {
  expect_refused(repeated("0,0,0,0,0,0,0,0\n", 100), "does not fit in memory");
}

}  // namespace
}  // namespace hl::test
