#include "tensor/shared_library.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>
#include <utility>

#include "hotloop/error.hpp"
#include "hotloop/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

std::mutex preferred_mutex;
std::vector<std::string> preferred_folders;

void* open_preferred(const std::string& name) {
  if (void* loaded = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  const std::scoped_lock lock(preferred_mutex);
  for (const std::string& folder : preferred_folders) {
    if (void* handle = dlopen(text(folder, "/", name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return handle;
  }
  return nullptr;
}

}  // namespace

void gpu::prefer_libraries_in(std::vector<std::string> folders) {
  const std::scoped_lock lock(preferred_mutex);
  preferred_folders = std::move(folders);
}

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates)
    : handle_(open_preferred(candidates.front())) {
  if (handle_ != nullptr) return;
  std::string reasons;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reasons += text("; ", dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  }
  throw DeviceError(text("cannot load ", candidates.front(), ": add its folder to LD_LIBRARY_PATH", reasons));
}

std::string SharedLibrary::folder_of(const char* function) const {
  Dl_info found{};
  if (dladdr(symbol(function), &found) == 0) throw DeviceError(text("cannot find the file of ", function));
  std::error_code ignored;
  return std::filesystem::canonical(found.dli_fname, ignored).parent_path().string();
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw DeviceError(text("the installed library has no function ", name));
  return address;
}

}  // namespace hl
