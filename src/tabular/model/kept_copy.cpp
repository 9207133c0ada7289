#include "tabular/model/kept_copy.hpp"

#include <array>
#include <fstream>

#include "formats/file.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

std::int64_t crc32_of_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::array<char, 65536> buffer{};
  std::uint32_t sum = 0;
  while (file.read(buffer.data(), buffer.size()).gcount() > 0)
    sum = crc32_of(std::string_view(buffer.data(), file.gcount()), sum);
  return sum;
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

void KeptCopy::keep_through(const std::filesystem::path& out, const std::function<void()>& replace) {
  const std::filesystem::path path = path_beside(out);
  std::error_code error;
  if (!std::filesystem::exists(out, error)) return replace();
  crc32 = crc32_of_file(out);
  // A second name costs no space, and its contents are already on the disk.
  std::filesystem::create_hard_link(std::filesystem::canonical(out, error), path, error);
  if (error) std::filesystem::copy_file(out, path, error);
  try {
    if (error) throw file_error(path, "cannot be written: " + error.message());
    replace();
  } catch (...) {
    if (error != std::errc::file_exists && crc32_of_file(out) == crc32) std::filesystem::remove(path, error);
    throw;
  }
}

bool KeptCopy::is_beside(const std::filesystem::path& out) const {
  std::error_code absent;
  return std::filesystem::is_regular_file(path_beside(out), absent) &&
         crc32_of_file(path_beside(out)) == crc32;
}

void remove_needless_copies(const std::filesystem::path& out) {
  std::error_code ignored;
  for (KeptCopy copy; std::filesystem::exists(copy.path_beside(out), ignored); ++copy.number) {
    const std::filesystem::path path = copy.path_beside(out);
    // Either name may be a symbolic link to the other.
    if (std::filesystem::equivalent(path, out, ignored) &&
        std::filesystem::canonical(path, ignored) != std::filesystem::canonical(out, ignored)) {
      std::filesystem::remove(path, ignored);
    }
  }
}

void note_copies(const std::vector<KeptCopy>& copies, const std::filesystem::path& out,
                 std::vector<std::string>& notes) {
  for (const KeptCopy& copy : copies) {
    notes.push_back(text(copy.path_beside(out).string(),
                         " was kept by a run that stopped early, and is removed when this one finishes."));
  }
}

void save_in_place_of(const std::vector<KeptCopy>& copies, const std::filesystem::path& out,
                      const std::function<void()>& save) {
  // Nothing records them once the model is saved, so the slow part comes first.
  std::vector<std::filesystem::path> paths;
  for (const KeptCopy& copy : copies) {
    if (copy.is_beside(out)) paths.push_back(copy.path_beside(out));
  }
  save();
  std::error_code ignored;  // The model is saved, and a copy too many does no harm.
  for (const std::filesystem::path& path : paths) std::filesystem::remove(path, ignored);
}

}  // namespace hl::io
