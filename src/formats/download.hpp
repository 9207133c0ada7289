// Fetching published files into a folder.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace hl::io {

struct PublishedFile {
  std::string name;
  std::size_t bytes = 0;
  std::string sha256;
};

struct Publication {
  std::vector<std::string> mirrors;  ///< URLs that end in a slash, in order of preference.
  std::vector<PublishedFile> files;
  std::chrono::seconds timeout{5};  ///< For connecting, and for a stalled transfer.
};

/// Fetches each file that `folder` lacks or holds with other contents. A file appears whole and verified, or
/// not at all. A mirror that fails once is not asked again; if all do, DataError gives the reason for each.
void download(const Publication& publication, const std::filesystem::path& folder,
              const std::function<void(const std::string& url)>& on_download);

}  // namespace hl::io
