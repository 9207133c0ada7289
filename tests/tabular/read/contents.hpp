// The bytes of files in each format, for the tests and the fuzzer.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hl::test {

[[nodiscard]] std::string gzipped(std::string contents);
[[nodiscard]] std::string utf16(std::u16string_view text, bool big_endian);

/// The values as they lie in memory.
template <class T>
[[nodiscard]] std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// `shape` is a Python tuple.
[[nodiscard]] std::string npy(const std::string& type, const std::string& shape, const std::string& elements,
                              bool fortran_order = false);

enum class Zip { Stored, Deflated, Zip64 };

/// From names and contents.
[[nodiscard]] std::string zip(const std::vector<std::pair<std::string, std::string>>& members, Zip kind);

}  // namespace hl::test
