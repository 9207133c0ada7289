// The environment and the file system, as far as the whole library needs them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hl {

/// The variable's value; empty if it is not set.
[[nodiscard]] std::string environment(const char* name);

/// Where downloads and compiled kernels are kept. Empty if the user has no home.
[[nodiscard]] std::filesystem::path cache_root();

/// A new file beside the one that it will replace. It is removed unless it is committed. Throws DataError.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& path);
  ~Replacement();
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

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
