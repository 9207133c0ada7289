#include "tabular/model/output_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "formats/file.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// The same for every name of the model, even a link to a file that is yet to be written.
std::filesystem::path lock_path_for(const std::filesystem::path& out) {
  std::filesystem::path model = std::filesystem::absolute(out);
  std::error_code error;
  for (int hops = 0; hops < 40 && std::filesystem::is_symlink(model, error); ++hops)
    model = model.parent_path() / std::filesystem::read_symlink(model, error);
  return model.parent_path() / text(".", model.filename().string().substr(0, 240), ".hotloop-lock");
}

bool is_still_named(int file, const std::filesystem::path& path) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(file, &opened) == 0 && ::stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

}  // namespace

OutputLock::OutputLock(const std::filesystem::path& out) {
  if (out.empty()) return;
  require_writable(out);
  path_ = lock_path_for(out);
  while (file_ < 0) {
    constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW;
    file_ = ::open(path_.c_str(), O_RDWR | O_CREAT | kFlags, 0666);
    if (file_ < 0 && errno == EACCES) file_ = ::open(path_.c_str(), O_RDONLY | kFlags);  // Another user's.
    if (file_ < 0) throw file_error(path_, "cannot be written: " + std::generic_category().message(errno));
    // Any other failure is that of a file system without locks, on which a run must still work.
    if (::flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      ::close(file_);
      throw file_error(out, "is in use: another run is writing it; wait for that, or choose another --out");
    }
    // A run that has just ended may have removed the file.
    if (!is_still_named(file_, path_)) ::close(std::exchange(file_, -1));
  }
}

OutputLock::~OutputLock() {
  if (file_ < 0) return;
  ::unlink(path_.c_str());
  ::close(file_);
}

}  // namespace hl::io
