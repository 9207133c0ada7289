#include "tensor/shared_library.hpp"

#include <dlfcn.h>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates) {
  std::string reasons;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reasons += text("; ", dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  }
  throw DeviceError(text("cannot load ", candidates.front(), ": add its folder to LD_LIBRARY_PATH", reasons));
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw DeviceError(text("the installed library has no function ", name));
  return address;
}

}  // namespace hl
