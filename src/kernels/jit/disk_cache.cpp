// An entry is a file named after a hash of its key. It holds the whole key, so that two keys can never be
// confused; then the value; then a hash of both.
#include "kernels/jit/disk_cache.hpp"

#include <fstream>
#include <iomanip>
#include <sstream>
#include <string_view>

#include "hotloop/error.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::jit {
namespace {

constexpr std::size_t kHashDigits = 16;

/// FNV-1a, in hexadecimal.
std::string hash_of(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325ULL;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3ULL;
  return text(std::hex, std::setfill('0'), std::setw(kHashDigits), hash);
}

}  // namespace

std::string cached(const std::filesystem::path& directory, const std::string& key,
                   const std::function<std::string()>& make) {
  if (directory.empty()) return make();
  const std::filesystem::path path = directory / hash_of(key);
  const std::string heading = text(key.size(), "\n", key);

  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  if (entry.size() >= heading.size() + kHashDigits && entry.starts_with(heading)) {
    const std::string_view body = entry.substr(0, entry.size() - kHashDigits);
    if (entry.ends_with(hash_of(body))) return std::string(body.substr(heading.size()));
  }

  std::string value = make();
  const std::string body = heading + value;
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);
  try {
    write_atomically(path, body + hash_of(body));
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): the next run makes it again.
  }
  return value;
}

}  // namespace hl::jit
