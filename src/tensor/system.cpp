#include "tensor/system.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>
#include <utility>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl {

namespace fs = std::filesystem;

AtomicFile::AtomicFile(const fs::path& path) : path_(path), target_(path) {
  // A link stays a link, and what it points to is replaced.
  std::error_code error;
  for (int hops = 0; hops < 40 && fs::is_symlink(target_, error); ++hops)
    target_ = target_.parent_path() / fs::read_symlink(target_, error);

  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  check(exists || (errno == ENOENT && target_.has_filename()));
  if (exists && !S_ISREG(old.st_mode)) fail(S_ISDIR(old.st_mode) ? "it is a folder" : "it is not a file");
  check(!exists || ::access(path.c_str(), W_OK) == 0);

  partial_ = folder() / text(".", target_.filename().string().substr(0, 200), ".", std::random_device()());
  file_ = ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  check(file_ >= 0);
  if (exists) ::fchmod(file_, old.st_mode & 0777U);  // Some file systems have no modes.
}

AtomicFile::~AtomicFile() {
  if (file_ >= 0) ::close(file_);
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_, bytes.data(), bytes.size());
    check(count >= 0 || errno == EINTR);
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void AtomicFile::commit() {
  check(::fsync(file_) == 0);
  check(::close(std::exchange(file_, -1)) == 0);
  check(::rename(partial_.c_str(), target_.c_str()) == 0);
  partial_.clear();
  // The new name lasts only once the folder is synced, which not every folder allows.
  file_ = ::open(folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  check(file_ < 0 || ::fsync(file_) == 0 || errno == EINVAL);
}

fs::path AtomicFile::folder() const { return target_.has_parent_path() ? target_.parent_path() : "."; }

void AtomicFile::fail(const std::string& reason) const {
  throw DataError(text(path_.string(), ": cannot be written: ", reason));
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail(std::generic_category().message(errno));
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path cache_root() {
  if (const fs::path cache = environment("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "hotloop";
  if (const fs::path home = environment("HOME"); !home.empty()) return home / ".cache/hotloop";
  return {};
}

void write_atomically(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

void require_writable(const fs::path& path) { AtomicFile(path).write("\n"); }

}  // namespace hl
