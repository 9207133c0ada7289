#include "formats/download.hpp"

#include "loopback_server.hpp"

namespace hl::test {
namespace {

using testing::ElementsAre;

class Download : public testing::Test {
 protected:
  void download_from(const std::vector<std::string>& mirrors) {
    io::download(publish(files_, mirrors), folder_,
                 [&](const std::string& url) { requested_.push_back(url); });
  }

  const Files files_{{"a", std::string(100'000, 'a')}, {"b", bytes({0, 1, 2})}};
  const LoopbackServer good_{responses_for(files_)};
  const ScratchFolder scratch_;
  const fs::path folder_ = scratch_.path() / "not/yet/there";
  std::vector<std::string> requested_;
};

TEST_F(Download, WritesEachFileAndNothingElse) {
  download_from({good_.url()});
  EXPECT_EQ(read_files(folder_), files_);
  EXPECT_THAT(requested_, ElementsAre(good_.url() + "a", good_.url() + "b"));
}

TEST_F(Download, FetchesOnlyWhatIsMissingOrDamaged) {
  write_files(folder_, {{"a", files_.at("a")}, {"b", bytes({0, 1, 3})}});
  download_from({good_.url()});
  EXPECT_EQ(read_files(folder_), files_);
  EXPECT_THAT(requested_, ElementsAre(good_.url() + "b"));
}

TEST_F(Download, DoesNotAskAFailedMirrorAgain) {
  const LoopbackServer empty({});
  download_from({empty.url(), good_.url()});
  EXPECT_EQ(read_files(folder_), files_);
  EXPECT_EQ(empty.requests(), 1);
}

TEST_F(Download, FollowsARedirect) {
  Files redirects;
  for (const std::string name : {"a", "b"}) {
    redirects[name] =
        "HTTP/1.1 302 Found\r\nContent-Length: 0\r\nLocation: " + good_.url() + name + "\r\n\r\n";
  }
  const LoopbackServer moved(redirects);
  download_from({moved.url()});
  EXPECT_EQ(read_files(folder_), files_);
}

TEST_F(Download, GivesEachMirrorsReasonAndKeepsNothingUnverified) {
  const LoopbackServer empty({});
  const LoopbackServer altered(responses_for({{"a", std::string(100'000, 'b')}}));
  const LoopbackServer longer(responses_for({{"a", files_.at("a") + "a"}}));
  const std::vector mirrors{empty.url(), altered.url(), longer.url()};
  EXPECT_THAT(
      [&] { download_from(mirrors); },
      throws_data_error(empty.url() + "a: ", "error: 404", altered.url() + "a: does not match its SHA-256",
                        longer.url() + "a: longer than"));
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(Download, LeavesAMirrorThatStalls) {
  const LoopbackServer stalled(Files{{"a", "HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\naaa"}});
  const auto start = std::chrono::steady_clock::now();
  download_from({stalled.url(), good_.url()});
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(20));
  EXPECT_EQ(stalled.requests(), 1);
  EXPECT_EQ(read_files(folder_), files_);
}

TEST_F(Download, NamesAFolderThatCannotBeCreatedBeforeFetching) {
  write_files(scratch_.path(), {{"not", "a folder"}});
  EXPECT_THAT([&] { download_from({good_.url()}); }, throws_data_error(folder_, "cannot be created"));
  EXPECT_EQ(good_.requests(), 0);
}

TEST_F(Download, LeavesNoPartOfAFileThatCannotBeWritten) {
  fs::create_directories(folder_ / "a");
  EXPECT_THAT([&] { download_from({good_.url()}); }, throws_data_error(folder_ / "a", "cannot be written"));
  fs::remove(folder_ / "a");
  EXPECT_TRUE(fs::is_empty(folder_));
}

}  // namespace
}  // namespace hl::test
