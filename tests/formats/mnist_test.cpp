#include "hotloop/mnist.hpp"

#include <numeric>

#include "formats/mnist_origins.hpp"
#include "loopback_server.hpp"

namespace hl::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kTrainImages = "train-images-idx3-ubyte.gz";
constexpr const char* kTrainLabels = "train-labels-idx1-ubyte.gz";
constexpr const char* kTestImages = "t10k-images-idx3-ubyte.gz";
constexpr const char* kTestLabels = "t10k-labels-idx1-ubyte.gz";

/// Images of one shade each.
std::string pixels(const std::vector<std::uint8_t>& shades) {
  std::string all;
  for (const std::uint8_t shade : shades) all.append(784, static_cast<char>(shade));
  return all;
}

Files tiny_mnist() {
  return {{kTrainImages, idx({3, 28, 28}, pixels({1, 2, 255}))},
          {kTrainLabels, idx({3}, bytes({0, 5, 9}))},
          {kTestImages, idx({2, 28, 28}, pixels({3, 4}))},
          {kTestLabels, idx({2}, bytes({7, 1}))}};
}

void expect_tiny_mnist(const Mnist& digits, MnistSource source) {
  EXPECT_EQ(to_string(digits.source), to_string(source));
  EXPECT_EQ(digits.notice, "");
  EXPECT_EQ(bytes(digits.train.inputs.to_vector<std::uint8_t>()), pixels({1, 2, 255}));
  EXPECT_EQ(bytes(digits.test.inputs.to_vector<std::uint8_t>()), pixels({3, 4}));
  EXPECT_THAT(digits.train.targets.to_vector(), ElementsAre(0, 5, 9));
  EXPECT_THAT(digits.test.targets.to_vector(), ElementsAre(7, 1));
}

std::vector<int> rows_by_class(const Dataset& set) {
  std::vector<int> counts(10);
  for (const std::int32_t label : set.targets.to_vector<std::int32_t>()) ++counts.at(label);
  return counts;
}

class LoadMnist : public testing::Test {
 protected:
  [[nodiscard]] Mnist load(const fs::path& directory = {}) const {
    return io::load_mnist({.directory = directory}, origins_);
  }

  /// Expects an error that names the file, once it holds `contents`.
  void expect_refused(const std::string& name, const std::string& contents,
                      const std::string& problem) const {
    write_files(folder_, tiny_mnist());
    write_files(folder_, {{name, contents}});
    EXPECT_THAT([&] { return load(folder_); }, throws_data_error(folder_ / name, problem));
  }

  const ScopedVariable no_directory_{"MNIST_DIR", nullptr};
  const ScopedVariable online_{"HOTLOOP_OFFLINE", nullptr};
  const ScratchFolder scratch_;
  const fs::path folder_ = scratch_.path() / "digits";
  const LoopbackServer mirror_{responses_for(tiny_mnist())};
  io::MnistOrigins origins_{.cache = scratch_.path() / "cache",
                            .publication = publish(tiny_mnist(), {mirror_.url()}),
                            .sample = io::default_mnist_origins().sample};
};

TEST_F(LoadMnist, GivesScaledBytesAndInt32LabelsOnTheCpu) {
  write_files(folder_, tiny_mnist());
  const Mnist digits = load(folder_);
  expect_tiny_mnist(digits, MnistSource::Directory);
  EXPECT_EQ(digits.directory, folder_);
  for (const Dataset& set : {digits.train, digits.test}) {
    EXPECT_TRUE(set.inputs.device().is_cpu() && set.targets.device().is_cpu());
    EXPECT_EQ(set.inputs.dtype(), DType::U8);
    EXPECT_EQ(set.targets.dtype(), DType::I32);
    EXPECT_THAT(set.inputs.shape(), ElementsAre(set.targets.numel(), 784));
    EXPECT_FLOAT_EQ(set.input_scale * 255, 1);
  }
}

TEST_F(LoadMnist, ReadsTheSameDataUnderEverySpelling) {
  for (const char* separator : {"-", "."}) {
    for (const char* ending : {"", "-ubyte", "-ubyte.gz", ".bin"}) {
      for (const bool gzipped : {false, true}) {
        fs::remove_all(folder_);
        for (const auto& [published, contents] : tiny_mnist()) {
          const std::size_t at = published.find("-idx");
          const std::string name = published.substr(0, at) + separator + published.substr(at + 1, 4) + ending;
          write_files(folder_, {{name, gzipped ? gzip(contents) : contents}});
        }
        SCOPED_TRACE(testing::Message() << separator << "idx" << ending << ", gzipped: " << gzipped);
        expect_tiny_mnist(load(folder_), MnistSource::Directory);
      }
    }
  }
}

TEST_F(LoadMnist, PassesOverChecksumFilesAndFolders) {
  write_files(folder_, tiny_mnist());
  write_files(folder_, {{"train-images-idx3-ubyte.gz.md5", "0123"}});
  fs::create_directory(folder_ / "train-images-idx3-ubyte");
  expect_tiny_mnist(load(folder_), MnistSource::Directory);
}

TEST_F(LoadMnist, NamesAMislabelledFile) {
  expect_refused(kTrainImages, tiny_mnist().at(kTrainLabels), "should hold images");
  expect_refused(kTestLabels, tiny_mnist().at(kTestImages), "should hold labels");
  expect_refused(kTestImages, idx({2, 14, 56}, pixels({3, 4})), "holds u8 [2, 14, 56]");
  expect_refused(kTestImages, idx({2, 28, 28}, pixels({3, 4}), 0x09), "holds int32 [2, 28, 28]");
  expect_refused(kTestImages, idx({0, 28, 28}, ""), "no images");
}

TEST_F(LoadMnist, NamesATruncatedFile) {
  expect_refused(kTrainImages, idx({3, 28, 28}, pixels({1, 2})), "truncated");
}

TEST_F(LoadMnist, NamesTheRowOfALabelOutOfRange) {
  expect_refused(kTrainLabels, idx({3}, bytes({0, 9, 10})), "row 2 has label 10");
  expect_refused(kTestLabels, idx({2}, bytes({255, 0})), "row 0 has label 255");
}

TEST_F(LoadMnist, NamesBothFilesWhenTheirRowsDiffer) {
  expect_refused(kTrainLabels, idx({2}, bytes({0, 1})),
                 "holds 2 labels, but " + (folder_ / kTrainImages).string() + " holds 3 images");
}

TEST_F(LoadMnist, NeverFallsBackFromANamedFolder) {
  write_files(origins_.cache, tiny_mnist());
  EXPECT_THAT([&] { return load(folder_); }, throws_data_error(folder_, "No such file"));

  write_files(folder_, tiny_mnist());
  fs::remove(folder_ / kTestLabels);
  const ScopedVariable named("MNIST_DIR", folder_.c_str());
  EXPECT_THAT([&] { return load(); }, throws_data_error(folder_, "t10k-labels-idx1", "MNIST_DIR"));
  EXPECT_EQ(mirror_.requests(), 0);
}

TEST_F(LoadMnist, PrefersTheOptionToTheVariableAndThatToTheCache) {
  const fs::path other = scratch_.path() / "other";
  for (const fs::path& folder : {folder_, other, origins_.cache}) write_files(folder, tiny_mnist());
  {
    const ScopedVariable named("MNIST_DIR", other.c_str());
    EXPECT_EQ(load(folder_).directory, folder_);
    EXPECT_EQ(load().directory, other);
  }
  EXPECT_EQ(load().directory, origins_.cache);
}

TEST_F(LoadMnist, DownloadsOnceAndThenUsesTheCacheEvenOffline) {
  int announced = 0;
  expect_tiny_mnist(io::load_mnist({.on_download = [&](const std::string&) { ++announced; }}, origins_),
                    MnistSource::Download);
  expect_tiny_mnist(load(), MnistSource::Cache);
  const ScopedVariable offline("HOTLOOP_OFFLINE", "1");
  expect_tiny_mnist(load(), MnistSource::Cache);
  EXPECT_EQ(announced, 4);
  EXPECT_EQ(mirror_.requests(), 4);
}

TEST_F(LoadMnist, MendsADamagedCacheUnlessOffline) {
  write_files(origins_.cache, tiny_mnist());
  fs::resize_file(origins_.cache / kTrainImages, 100);
  {
    const ScopedVariable offline("HOTLOOP_OFFLINE", "1");
    EXPECT_THAT(load().notice, AllOf(HasSubstr(kTrainImages), HasSubstr("truncated")));
  }
  const ScopedVariable online("HOTLOOP_OFFLINE", "0");
  expect_tiny_mnist(load(), MnistSource::Download);
  EXPECT_EQ(mirror_.requests(), 1);
}

TEST_F(LoadMnist, OfflineUsesTheSampleAndSaysSo) {
  const ScopedVariable offline("HOTLOOP_OFFLINE", "1");
  const Mnist digits = load();
  EXPECT_EQ(digits.source, MnistSource::Sample);
  EXPECT_THAT(digits.notice,
              AllOf(HasSubstr("HOTLOOP_OFFLINE"), HasSubstr("sample"), HasSubstr("MNIST_DIR")));
  EXPECT_THAT(rows_by_class(digits.train), Each(400));
  EXPECT_THAT(rows_by_class(digits.test), Each(100));
  EXPECT_EQ(mirror_.requests(), 0);
  EXPECT_FALSE(fs::exists(origins_.cache));
}

TEST_F(LoadMnist, AFailedDownloadUsesTheSampleAndSaysWhy) {
  origins_.publication.files.back().sha256 = std::string(64, '0');
  const Mnist digits = load();
  EXPECT_EQ(digits.source, MnistSource::Sample);
  EXPECT_THAT(digits.notice, AllOf(HasSubstr(mirror_.url()), HasSubstr("checksum")));
}

TEST_F(LoadMnist, WithoutACacheOrASampleGivesBothReasons) {
  origins_.cache.clear();
  origins_.sample = folder_;
  EXPECT_THAT([&] { return load(); }, throws_data_error("HOME", folder_, "MNIST_DIR"));
}

TEST(MnistCache, FollowsTheXdgConvention) {
  const ScopedVariable home("HOME", "/home/someone");
  const ScopedVariable relative("XDG_CACHE_HOME", "ignored");
  EXPECT_EQ(io::default_mnist_origins().cache, "/home/someone/.cache/hotloop/mnist");
  const ScopedVariable absolute("XDG_CACHE_HOME", "/scratch");
  EXPECT_EQ(io::default_mnist_origins().cache, "/scratch/hotloop/mnist");
}

std::int64_t total_ink(const Dataset& set) {
  const auto* first = set.inputs.data<std::uint8_t>();
  return std::accumulate(first, first + set.inputs.numel(), std::int64_t{0});
}

// The expected figures come from reading the files with Python.
TEST(PublishedData, Mnist) {
  const fs::path folder = HOTLOOP_SHARED_DATA "/mnist";
  if (!fs::exists(folder)) GTEST_SKIP() << folder << " is absent";
  const Mnist digits = load_mnist({.directory = folder});
  EXPECT_THAT(rows_by_class(digits.train),
              ElementsAre(5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949));
  EXPECT_THAT(rows_by_class(digits.test), ElementsAre(980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009));
  EXPECT_EQ(total_ink(digits.train), 1'567'298'545);
  EXPECT_EQ(total_ink(digits.test), 264'923'200);
}

TEST(PublishedData, FashionMnist) {
  const fs::path folder = "/usr/share/datasets/fashion-mnist";
  if (!fs::exists(folder)) GTEST_SKIP() << "Debian's dataset-fashion-mnist is not installed";
  const Mnist clothes = load_mnist({.directory = folder});
  EXPECT_THAT(rows_by_class(clothes.train), Each(6000));
  EXPECT_THAT(rows_by_class(clothes.test), Each(1000));
}

}  // namespace
}  // namespace hl::test
