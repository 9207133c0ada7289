// Whatever happens to the kernel cache costs at most a recompile.
#include "kernels/jit/disk_cache.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <fstream>
#include <thread>
#include <vector>

#include "support/scratch.hpp"

namespace hl::test {
namespace {

class DiskCache : public testing::Test {
 protected:
  static std::string value_of(const std::string& key) { return std::string(100000, '\0').append(key); }

  void expect_value(const std::string& key) {
    const auto make = [&] {
      ++made_;
      return value_of(key);
    };
    EXPECT_TRUE(jit::cached(directory_, key, make) == value_of(key));
  }
  [[nodiscard]] fs::path entry() const { return fs::directory_iterator(directory_)->path(); }

  ScratchFolder scratch_;
  fs::path directory_ = scratch_.path() / "kernels";
  std::atomic<int> made_ = 0;
};

TEST_F(DiskCache, MakesEachValueOnce) {
  for (const char* key : {"a", "b", "a", "b"}) expect_value(key);
  EXPECT_EQ(made_, 2);
}

TEST_F(DiskCache, ReplacesADamagedEntry) {
  expect_value("a");
  const auto size = static_cast<std::streamoff>(fs::file_size(entry()));
  for (const std::streamoff at : {std::streamoff{0}, size / 2, size - 1}) {
    made_ = 0;
    std::fstream(entry(), std::ios::in | std::ios::out | std::ios::binary).seekp(at).put('#');
    expect_value("a");
    fs::resize_file(entry(), static_cast<std::uintmax_t>(at));
    expect_value("a");
    expect_value("a");
    EXPECT_EQ(made_, 2);
  }
}

TEST_F(DiskCache, GoesWithoutAFolderThatCannotBeWritten) {
  std::ofstream(directory_) << "a file, which stops even the superuser";
  expect_value("a");
  expect_value("a");
  EXPECT_EQ(made_, 2);
}

TEST_F(DiskCache, GoesWithoutAnEntryThatCannotBeReplaced) {
  expect_value("a");
  const fs::path path = entry();
  fs::remove(path);
  fs::create_directory(path);
  expect_value("a");
  EXPECT_EQ(made_, 2);
}

TEST_F(DiskCache, ServesManyWritersAtOnce) {
  {
    std::vector<std::jthread> writers(8);
    for (std::jthread& writer : writers) {
      writer = std::jthread([this] {
        for (int key = 0; key < 20; ++key) expect_value(std::to_string(key));
      });
    }
  }
  made_ = 0;
  for (int key = 0; key < 20; ++key) expect_value(std::to_string(key));
  EXPECT_EQ(made_, 0);
  EXPECT_EQ(std::distance(fs::directory_iterator(directory_), {}), 20);
}

}  // namespace
}  // namespace hl::test
