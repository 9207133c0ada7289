// A checkpoint is no substitute for the file that it replaces, so a copy stays until the run has finished.
#pragma once

#include <cstdint>
#include <filesystem>

namespace hl::io {

/// Checkpoints record this, so that a resumed run can remove the copy.
struct KeptCopy {
  /// Takes the first free name of `out`.previous, `out`.previous.1 and so on. Throws DataError if it cannot
  /// be written.
  [[nodiscard]] static KeptCopy planned_for(const std::filesystem::path& out);

  [[nodiscard]] std::filesystem::path path_beside(const std::filesystem::path& out) const;
  /// Throws DataError.
  void make(const std::filesystem::path& out);
  /// Leaves any other file of that name alone.
  void remove(const std::filesystem::path& out) const;

  std::int64_t number = 0;
  std::int64_t crc32 = 0;
};

}  // namespace hl::io
