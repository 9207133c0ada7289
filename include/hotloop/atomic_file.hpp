// Files that are replaced whole or not at all.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hl {

/// A new file beside the one that it will replace. It is removed unless it is committed. Throws DataError.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes) const;
  void commit();
  /// Where the new file lies until then.
  [[nodiscard]] const std::filesystem::path& partial() const { return partial_; }

 private:
  [[nodiscard]] std::filesystem::path folder() const;
  [[noreturn]] void fail(const std::string& reason) const;
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path partial_;
  int file_ = -1;
};

/// Replaces `path` in one step: a reader finds the old contents or the new, never a part. On return they
/// are on the disk. Throws DataError.
void write_atomically(const std::filesystem::path& path, std::string_view contents);

/// Throws what write_atomically would throw for a small file, and leaves `path` as it is.
void require_writable(const std::filesystem::path& path);

}  // namespace hl
