// As much of the zip format as NumPy writes: stored or deflated members, and zip64.
// Debian 12's minizip misreads zip64, which an NPZ file past 2 GiB needs, and its libzip cannot be linked
// statically.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

namespace hl::io {

[[nodiscard]] std::uint64_t little_endian(std::string_view bytes);

struct ZipMember {
  std::string name;
  std::uint64_t flags = 0;
  std::uint64_t method = 0;
  std::uint64_t checksum = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
};

[[nodiscard]] std::vector<ZipMember> read_zip_directory(const std::filesystem::path& path);

/// One member's contents.
class ZipInput {
 public:
  ZipInput(std::filesystem::path path, ZipMember member);
  ~ZipInput();
  ZipInput(const ZipInput&) = delete;
  ZipInput& operator=(const ZipInput&) = delete;

  /// Fills `out` as far as the contents go, and returns the count. The checksum is verified at their end.
  [[nodiscard]] std::size_t read(std::span<std::byte> out);

 private:
  std::size_t read_stored(std::span<std::byte> out);
  std::size_t read_deflated(std::span<std::byte> out);

  std::filesystem::path path_;
  ZipMember member_;
  std::ifstream file_;
  std::uint64_t consumed_ = 0;
  std::uint64_t produced_ = 0;
  uLong checksum_ = 0;
  z_stream stream_{};
  bool stream_ended_ = false;
  std::vector<std::byte> deflated_;
};

}  // namespace hl::io
