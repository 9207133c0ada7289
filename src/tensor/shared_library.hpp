// Loads a library at first use. NVIDIA's are hundreds of megabytes: a program that does not need them neither
// waits for them nor requires them to be installed.
#pragma once

#include <string>
#include <vector>

namespace hl {

class SharedLibrary {
 public:
  /// Opens the first of the names or paths that loads, for the rest of the process. Throws DeviceError.
  explicit SharedLibrary(const std::vector<std::string>& candidates);

  /// Where the file that defines the function lies, with links followed.
  [[nodiscard]] std::string folder_of(const char* function) const;

  template <class Function>
  [[nodiscard]] Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  [[nodiscard]] void* symbol(const char* name) const;
  void* handle_ = nullptr;
};

/// Declares a member that has the name and type of a function, and points to it in `library`.
#define HL_IMPORT(library, name) \
  decltype(::name)* const name = \
      (library).function<decltype(::name)>(#name)  // NOLINT(bugprone-macro-parentheses)

}  // namespace hl
