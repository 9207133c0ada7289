#include "hotloop/idx.hpp"

#include <random>

#include "files.hpp"

namespace hl::test {
namespace {

using testing::ElementsAre;

class Idx : public testing::Test {
 protected:
  [[nodiscard]] Tensor read(const std::string& contents) const {
    write_files(folder_.path(), {{"case.idx", contents}});
    return read_idx(folder_.path() / "case.idx");
  }

  void expect_refused(const std::string& contents, const std::string& problem) const {
    EXPECT_THAT([&] { return read(contents); }, throws_data_error(folder_.path() / "case.idx", problem));
  }

  void expect_refused_plain_and_gzipped(const std::string& contents, const std::string& problem) const {
    expect_refused(contents, problem);
    expect_refused(gzip(contents), problem);
  }

  ScratchFolder folder_;
};

TEST_F(Idx, ReadsBytesOntoTheCpuGzippedOrNot) {
  const std::string plain = idx({2, 1, 3}, bytes({0, 1, 2, 127, 128, 255}));
  for (const std::string& contents :
       {plain, gzip(plain), gzip(plain.substr(0, 18)) + gzip(plain.substr(18))}) {
    const Tensor tensor = read(contents);
    EXPECT_TRUE(tensor.device().is_cpu());
    EXPECT_EQ(tensor.dtype(), DType::U8);
    EXPECT_THAT(tensor.shape(), ElementsAre(2, 1, 3));
    EXPECT_THAT(tensor.to_vector(), ElementsAre(0, 1, 2, 127, 128, 255));
  }
}

TEST_F(Idx, ReadsFilesLargerThanItsBuffers) {
  std::vector<std::uint8_t> values(1'000'003);
  std::seed_seq{1}.generate(values.begin(), values.end());
  const std::string plain = idx({1'000'003}, bytes(values));
  for (const std::string& contents :
       {plain, gzip(plain), gzip(plain.substr(0, 500'000)) + gzip(plain.substr(500'000))}) {
    EXPECT_EQ(read(contents).to_vector<std::uint8_t>(), values);
  }
}

TEST_F(Idx, WidensSignedIntegersToInt32) {
  const auto values = [&](std::uint8_t type, const std::vector<std::uint8_t>& stored) {
    const Tensor tensor = read(idx({2}, bytes(stored), type));
    EXPECT_EQ(tensor.dtype(), DType::I32);
    return tensor.to_vector<std::int32_t>();
  };
  EXPECT_THAT(values(0x09, {0x7F, 0x80}), ElementsAre(127, -128));
  EXPECT_THAT(values(0x0B, {0x01, 0x02, 0xFF, 0xFE}), ElementsAre(0x0102, -2));
  EXPECT_THAT(values(0x0C, {0x01, 0x02, 0x03, 0x04, 0xFF, 0xFF, 0xFF, 0xFD}), ElementsAre(0x01020304, -3));
}

TEST_F(Idx, ReadsFloatsAsFp32) {
  const Tensor single = read(idx({2}, bytes({0x3F, 0xC0, 0, 0, 0xC0, 0x20, 0, 0}), 0x0D));
  EXPECT_EQ(single.dtype(), DType::F32);
  EXPECT_THAT(single.to_vector(), ElementsAre(1.5F, -2.5F));
  const Tensor wide = read(idx({1}, bytes({0x3F, 0xB9, 0x99, 0x99, 0x99, 0x99, 0x99, 0x9A}), 0x0E));
  EXPECT_EQ(wide.dtype(), DType::F32);
  EXPECT_THAT(wide.to_vector(), ElementsAre(0.1F));
}

TEST_F(Idx, ReadsAScalarAndAnEmptyArray) {
  const Tensor scalar = read(idx({}, bytes({7})));
  EXPECT_EQ(scalar.rank(), 0);
  EXPECT_EQ(scalar.item(), 7);
  EXPECT_THAT(read(gzip(idx({0, 28, 28}, ""))).shape(), ElementsAre(0, 28, 28));
}

TEST_F(Idx, NamesAPathThatIsNoFile) {
  const fs::path absent = folder_.path() / "absent";
  EXPECT_THAT([&] { return read_idx(absent); }, throws_data_error(absent, "cannot be read"));
  EXPECT_THAT([&] { return read_idx(folder_.path()); }, throws_data_error(folder_.path(), "cannot be read"));
}

TEST_F(Idx, RefusesOtherFormats) {
  expect_refused_plain_and_gzipped("<html>Not Found</html>", "not an IDX file");
  expect_refused_plain_and_gzipped(idx({1}, "x", 0x0A), "not an IDX file");
}

TEST_F(Idx, RefusesAFileCutAtAnyByte) {
  const std::string plain = idx({2, 3}, "abcdef");
  for (const std::string& whole : {plain, gzip(plain)}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      SCOPED_TRACE(size);
      expect_refused(whole.substr(0, size), "truncated");
    }
  }
}

TEST_F(Idx, RefusesDataBeyondWhatTheHeaderClaims) {
  expect_refused_plain_and_gzipped(idx({2}, "abc"), "2 bytes, but it holds 3");
  const std::string member = gzip(idx({2}, "ab"));
  expect_refused(member + member, "2 bytes, but it holds 12");
}

// Allocating these sizes would throw OutOfMemory instead.
TEST_F(Idx, RefusesAHugeClaimBeforeAllocating) {
  expect_refused_plain_and_gzipped(idx({4'000'000'000, 4'000'000}, "abc"),
                                   "16000000000000000 bytes, but it holds 3");
  // 2^60 is 0 modulo 2^32, so gzip's trailer agrees with this header.
  expect_refused_plain_and_gzipped(idx({1U << 30, 1U << 30}, ""), "but it holds 0");
}

TEST_F(Idx, RefusesASizeThatOverflows) {
  expect_refused(idx({1U << 31, 1U << 31, 4}, ""), "no file can hold");
  expect_refused(idx({0, 1U << 31, 1U << 31, 4}, ""), "no file can hold");
}

TEST_F(Idx, VerifiesTheGzipChecksum) {
  for (const std::uint32_t size : {3U, 1'000'003U}) {
    std::string packed = gzip(idx({size}, std::string(size, 'x')));
    packed[packed.size() - 8] ^= 1;
    expect_refused(packed, "damaged");
  }
}

}  // namespace
}  // namespace hl::test
