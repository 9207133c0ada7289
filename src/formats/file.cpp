#include "formats/file.hpp"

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

std::shared_ptr<gzFile_s> open_stream(const fs::path& path) {
  gzFile stream = gzopen(path.c_str(), "rbe");
  if (stream == nullptr) throw file_error(path, "cannot be read: " + last_error().message());
  gzbuffer(stream, kBufferBytes);
  return {stream, gzclose};
}

}  // namespace

DataError file_error(const fs::path& path, const std::string& problem) {
  return DataError{path.string() + ": " + problem};
}

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t before) {
  if (bytes.empty()) return before;  // zlib would start anew at a null pointer.
  return static_cast<std::uint32_t>(
      crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::shared_ptr<Pipe> Pipe::at(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_other(path, ignored)) return nullptr;
  auto pipe = std::make_shared<Pipe>();
  pipe->stream = open_stream(path);
  return pipe;
}

InputFile::InputFile(fs::path path, std::shared_ptr<Pipe> pipe)
    : path_(std::move(path)), pipe_(std::move(pipe)) {
  std::error_code error;
  if (!pipe_) stored_bytes_ = static_cast<std::int64_t>(fs::file_size(path_, error));
  if (error) throw file_error(path_, "cannot be read: " + error.message());
  file_ = pipe_ ? pipe_->stream : open_stream(path_);
}

std::size_t InputFile::read(std::span<std::byte> buffer) {
  if (!pipe_) return read_stream(buffer);
  std::string& kept = pipe_->kept;
  char* const out = reinterpret_cast<char*>(buffer.data());
  const std::size_t old = position_ < kept.size() ? kept.copy(out, buffer.size(), position_) : 0;
  const std::size_t fresh = read_stream(buffer.subspan(old));
  if (!pipe_->last_pass) kept.append(out + old, fresh);
  position_ += old + fresh;
  return old + fresh;
}

std::size_t InputFile::read_stream(std::span<std::byte> buffer) {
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
