// Fixtures, and folders and environment variables that last for one test.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace hl::test {

namespace fs = std::filesystem;

/// A file in tests/fixtures.
[[nodiscard]] fs::path fixture_path(const std::string& name);

/// A new, empty folder that lasts as long as this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// Sets an environment variable, or with null unsets it, until the scope ends.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ~ScopedVariable();
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace hl::test
