#include "formats/download.hpp"

#include <fstream>
#include <sstream>
#include <system_error>

#include "formats/file.hpp"
#include "formats/http.hpp"
#include "formats/sha256.hpp"
#include "tensor/system.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

bool is_present(const PublishedFile& file, const fs::path& folder) {
  std::error_code error;
  if (fs::file_size(folder / file.name, error) != file.bytes) return false;
  std::ostringstream contents;
  contents << std::ifstream(folder / file.name, std::ios::binary).rdbuf();
  return sha256(contents.view()) == file.sha256;
}

std::string fetch(const PublishedFile& file, const std::string& url, std::chrono::seconds timeout) {
  std::string contents = http_get(url, file.bytes, timeout);
  if (sha256(contents) != file.sha256) throw DataError(url + ": does not match its SHA-256 checksum");
  return contents;
}

}  // namespace

void download(const Publication& publication, const fs::path& folder,
              const std::function<void(const std::string& url)>& on_download) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw file_error(folder, "cannot be created: " + error.message());

  auto mirror = publication.mirrors.begin();
  std::string failures;
  const auto fetch_from_any_mirror = [&](const PublishedFile& file) {
    for (; mirror != publication.mirrors.end(); ++mirror) {
      const std::string url = *mirror + file.name;
      if (on_download) on_download(url);
      try {
        return fetch(file, url, publication.timeout);
      } catch (const DataError& failure) {
        failures += std::string("\n  ") + failure.what();
      }
    }
    throw DataError("no mirror could serve " + file.name + failures);
  };
  for (const PublishedFile& file : publication.files) {
    if (!is_present(file, folder)) write_atomically(folder / file.name, fetch_from_any_mirror(file));
  }
}

}  // namespace hl::io
