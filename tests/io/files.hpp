// Scratch files, IDX contents and environment variables for the tests of io.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hotloop/error.hpp"

namespace hl::test {

namespace fs = std::filesystem;

/// Contents by name.
using Files = std::map<std::string, std::string>;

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

void write_files(const fs::path& folder, const Files& files);
[[nodiscard]] Files read_files(const fs::path& folder);

[[nodiscard]] std::string gzip(std::string contents);
[[nodiscard]] std::string bytes(const std::vector<std::uint8_t>& values);
[[nodiscard]] std::string idx(const std::vector<std::uint32_t>& shape, const std::string& elements,
                              std::uint8_t type = 0x08);

/// Matches a function that throws a DataError whose message holds all of `parts`.
template <class... Parts>
auto throws_data_error(const Parts&... parts) {
  return testing::ThrowsMessage<DataError>(testing::AllOf(testing::HasSubstr(std::string(parts))...));
}

}  // namespace hl::test
