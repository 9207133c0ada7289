// Takes the place of download.cpp in a build without the headers of libcurl and Nettle.
#include "formats/download.hpp"
#include "hotloop/error.hpp"

namespace hl::io {

void download(const Publication& /*publication*/, const std::filesystem::path& /*folder*/,
              const std::function<void(const std::string& url)>& /*on_download*/) {
  throw DataError(
      "hotloop was built without downloads, which need the headers of libcurl and Nettle 3 (on Debian and "
      "Ubuntu, libcurl4-openssl-dev and nettle-dev)");
}

}  // namespace hl::io
