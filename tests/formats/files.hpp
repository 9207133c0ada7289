// Files and IDX contents for the tests of formats.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "hotloop/error.hpp"
#include "support/scratch.hpp"

namespace hl::test {

/// Contents by name.
using Files = std::map<std::string, std::string>;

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
