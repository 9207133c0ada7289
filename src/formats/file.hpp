// Reading and writing files, with errors that name them.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "hotloop/error.hpp"

namespace hl::io {

/// The error "PATH: PROBLEM".
[[nodiscard]] DataError file_error(const std::filesystem::path& path, const std::string& problem);

/// The CRC-32 of `bytes`, after others whose own is `before`.
[[nodiscard]] std::uint32_t crc32_of(std::string_view bytes, std::uint32_t before = 0);

/// Contents that can be read only once. What has come is kept, so that each InputFile can start from the top.
struct Pipe {
  /// Null for a file that can be opened again.
  [[nodiscard]] static std::shared_ptr<Pipe> at(const std::filesystem::path& path);

  std::shared_ptr<gzFile_s> stream;
  std::string kept;
  /// The present reader is the last, so nothing more need be kept.
  bool last_pass = false;
};

/// A file's contents, inflated if they are gzipped.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path, std::shared_ptr<Pipe> pipe = nullptr);

  /// Fills `buffer` as far as the contents go, and returns the count. Throws for a damaged gzip stream.
  [[nodiscard]] std::size_t read(std::span<std::byte> buffer);
  /// Reads to the end, where gzip's checksum is verified, and returns the count.
  [[nodiscard]] std::int64_t skip_rest();
  /// The number of bytes not yet read. This is cheap if the file's size or gzip trailer bears out `expected`;
  /// otherwise it takes a pass over the file. A damaged trailer comes to light only when the end is read.
  [[nodiscard]] std::int64_t remaining(std::int64_t expected);
  [[nodiscard]] bool is_gzipped() const { return gzdirect(file_.get()) == 0; }
  [[nodiscard]] bool is_pipe() const { return pipe_ != nullptr; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// How many of the stored bytes have been consumed.
  [[nodiscard]] std::int64_t stored_position() const { return gzoffset(file_.get()); }

 private:
  [[nodiscard]] std::size_t read_stream(std::span<std::byte> buffer);
  [[nodiscard]] bool trailer_states(std::int64_t length) const;

  std::filesystem::path path_;
  std::int64_t stored_bytes_ = 0;
  std::shared_ptr<Pipe> pipe_;
  /// How much of the pipe's contents this reader has had.
  std::size_t position_ = 0;
  std::shared_ptr<gzFile_s> file_;
};

}  // namespace hl::io
