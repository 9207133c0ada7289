#include "io/file.hpp"

#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>
#include <vector>

namespace hl::io {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kBufferBytes = 128 * 1024;
constexpr std::int64_t kMaxDeflateRatio = 1032;

std::error_code last_error() { return {errno, std::generic_category()}; }

}  // namespace

DataError file_error(const fs::path& path, const std::string& problem) {
  return DataError{path.string() + ": " + problem};
}

InputFile::InputFile(fs::path path) : path_(std::move(path)), file_(nullptr, gzclose) {
  std::error_code error;
  stored_bytes_ = static_cast<std::int64_t>(fs::file_size(path_, error));
  if (error) throw file_error(path_, "cannot be read: " + error.message());
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (!file_) throw file_error(path_, "cannot be read: " + last_error().message());
  gzbuffer(file_.get(), kBufferBytes);
}

std::size_t InputFile::read(std::span<std::byte> buffer) {
  const std::size_t count = gzfread(buffer.data(), 1, buffer.size(), file_.get());
  int status = Z_OK;
  gzerror(file_.get(), &status);
  switch (status) {
    case Z_OK:
      return count;
    case Z_BUF_ERROR:
      throw file_error(path_, "is truncated: its gzip stream ends early");
    case Z_ERRNO:
      throw file_error(path_, "cannot be read: " + last_error().message());
    case Z_MEM_ERROR:
      throw OutOfMemory(path_.string() + ": no memory for inflating it");
    default:
      throw file_error(path_, "is damaged: its gzip stream fails its checks");
  }
}

std::int64_t InputFile::skip_rest() {
  std::int64_t total = 0;
  std::vector<std::byte> scratch(kBufferBytes);
  while (const std::size_t count = read(scratch)) total += static_cast<std::int64_t>(count);
  return total;
}

std::int64_t InputFile::remaining(std::int64_t expected) {
  const std::int64_t position = gztell(file_.get());
  if (gzdirect(file_.get()) != 0) return stored_bytes_ - position;
  if (expected / kMaxDeflateRatio <= stored_bytes_ && trailer_states(position + expected)) return expected;

  const std::int64_t total = skip_rest();
  if (gzseek(file_.get(), position, SEEK_SET) != position) throw file_error(path_, "cannot be read twice");
  return total;
}

// A gzip file ends with the length of its last member's contents, modulo 2^32, in little-endian order.
bool InputFile::trailer_states(std::int64_t length) const {
  std::ifstream stored(path_, std::ios::binary);
  stored.seekg(-4, std::ios::end);
  for (int shift = 0; shift < 32; shift += 8) {
    if (stored.get() != ((length >> shift) & 0xFF)) return false;
  }
  return true;
}

}  // namespace hl::io
