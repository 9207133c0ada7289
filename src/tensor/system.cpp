#include "tensor/system.hpp"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>
#include <system_error>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl {

namespace fs = std::filesystem;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path cache_root() {
  if (const fs::path cache = environment("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "hotloop";
  if (const fs::path home = environment("HOME"); !home.empty()) return home / ".cache/hotloop";
  return {};
}

void write_atomically(const fs::path& path, std::string_view contents) {
  const fs::path partial =
      path.parent_path() / text(".", path.filename().string(), ".", std::random_device()());
  std::ofstream out(partial, std::ios::binary);
  out << contents;
  out.close();

  std::error_code error;
  if (out) {
    fs::rename(partial, path, error);
    if (!error) return;
  } else {
    error = {errno, std::generic_category()};
  }
  std::error_code ignored;
  fs::remove(partial, ignored);
  throw DataError(text(path.string(), ": cannot be written: ", error.message()));
}

}  // namespace hl
