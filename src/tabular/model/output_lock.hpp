// Keeps a second run from writing the same model.
#pragma once

#include <filesystem>

namespace hl::io {

/// A flock on a hidden file beside the model. It ends with the process, so the file that a kill leaves is in
/// nobody's way, and the next run removes it.
class OutputLock {
 public:
  /// An empty path locks nothing. Throws DataError if `out` cannot be written, or another run holds it.
  explicit OutputLock(const std::filesystem::path& out);
  ~OutputLock();
  OutputLock(const OutputLock&) = delete;
  OutputLock& operator=(const OutputLock&) = delete;

 private:
  std::filesystem::path path_;
  int file_ = -1;
};

}  // namespace hl::io
