#include "tabular/read/limits.hpp"

#include <vector>

#include "formats/file.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr std::uint64_t kAlwaysAllowedBytes = std::uint64_t{512} << 20;
constexpr std::uint64_t kMaxRatio = 200;

}  // namespace

void check_inflated_size(const std::filesystem::path& path, std::uint64_t bytes) {
  std::error_code ignored;
  if (bytes <= kAlwaysAllowedBytes || bytes / kMaxRatio <= std::filesystem::file_size(path, ignored)) return;
  throw LimitError(
      file_error(path, text("would hold more than the limit of ", kAlwaysAllowedBytes >> 20, " MiB and ",
                            kMaxRatio, " times its stored size; if it is sound, decompress it first")));
}

void check_inflated_size(const std::filesystem::path& path) {
  InputFile file(path);
  std::vector<std::byte> scratch(std::size_t{1} << 18);
  std::uint64_t total = 0;
  while (const std::size_t count = file.read(scratch)) check_inflated_size(path, total += count);
}

}  // namespace hl::io
