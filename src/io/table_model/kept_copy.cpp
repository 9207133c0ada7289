#include "io/table_model/kept_copy.hpp"

#include <array>
#include <fstream>

#include "io/file.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

std::int64_t crc32_of_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::array<char, 65536> buffer{};
  uLong sum = 0;
  while (file.read(buffer.data(), buffer.size()).gcount() > 0)
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(buffer.data()), file.gcount());
  return static_cast<std::int64_t>(sum);
}

}  // namespace

KeptCopy KeptCopy::planned_for(const std::filesystem::path& out) {
  KeptCopy copy;
  std::error_code absent;
  while (std::filesystem::exists(std::filesystem::symlink_status(copy.path_beside(out), absent)))
    ++copy.number;
  require_writable(copy.path_beside(out));
  return copy;
}

std::filesystem::path KeptCopy::path_beside(const std::filesystem::path& out) const {
  return out.string() + ".previous" + (number == 0 ? "" : text(".", number));
}

void KeptCopy::make(const std::filesystem::path& out) {
  std::error_code error;
  if (!std::filesystem::exists(out, error)) return;
  // A second name costs no space, and its contents are already on the disk.
  std::filesystem::create_hard_link(std::filesystem::canonical(out, error), path_beside(out), error);
  if (error) std::filesystem::copy_file(out, path_beside(out), error);
  if (error) throw file_error(path_beside(out), "cannot be written: " + error.message());
  crc32 = crc32_of_file(path_beside(out));
}

void KeptCopy::remove(const std::filesystem::path& out) const {
  const std::filesystem::path path = path_beside(out);
  std::error_code ignored;  // The model is saved, and a copy too many does no harm.
  if (std::filesystem::is_regular_file(path, ignored) && crc32_of_file(path) == crc32)
    std::filesystem::remove(path, ignored);
}

}  // namespace hl::io
