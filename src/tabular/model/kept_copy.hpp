// A checkpoint is no substitute for the file that it replaces, so a copy stays until a run has finished.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace hl::io {

/// Checkpoints record these, so that whichever run finishes can remove them.
struct KeptCopy {
  /// Takes the first free name of `out`.previous, `out`.previous.1 and so on. Throws DataError if it cannot
  /// be written.
  [[nodiscard]] static KeptCopy planned_for(const std::filesystem::path& out);

  [[nodiscard]] std::filesystem::path path_beside(const std::filesystem::path& out) const;
  /// Makes the copy and calls `replace`. If that throws and leaves `out` as it was, the copy goes again.
  void keep_through(const std::filesystem::path& out, const std::function<void()>& replace);
  /// False if it is gone, or another file has its name.
  [[nodiscard]] bool is_beside(const std::filesystem::path& out) const;

  std::int64_t number = 0;
  std::int64_t crc32 = 0;
};

/// Removes a copy whose run was killed before it replaced `out`. It is only a second name of that file.
void remove_needless_copies(const std::filesystem::path& out);

/// Tells of copies that earlier runs made, if there are any.
void note_copies(const std::vector<KeptCopy>& copies, const std::filesystem::path& out,
                 std::vector<std::string>& notes);

/// Calls `save`, which writes what supersedes the copies, and then removes them.
void save_in_place_of(const std::vector<KeptCopy>& copies, const std::filesystem::path& out,
                      const std::function<void()>& save);

}  // namespace hl::io
