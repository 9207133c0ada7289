#include "files.hpp"

#include <zlib.h>

#include <fstream>
#include <sstream>

namespace hl::test {

void write_files(const fs::path& folder, const Files& files) {
  fs::create_directories(folder);
  for (const auto& [name, contents] : files) std::ofstream(folder / name, std::ios::binary) << contents;
}

Files read_files(const fs::path& folder) {
  Files files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::ostringstream contents;
    contents << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    files[entry.path().filename()] = contents.str();
  }
  return files;
}

std::string gzip(std::string contents) {
  constexpr int kGzipWindow = 15 + 16;
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, contents.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(contents.data());
  stream.avail_in = static_cast<uInt>(contents.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string bytes(const std::vector<std::uint8_t>& values) { return {values.begin(), values.end()}; }

std::string idx(const std::vector<std::uint32_t>& shape, const std::string& elements, std::uint8_t type) {
  std::string header = bytes({0, 0, type, static_cast<std::uint8_t>(shape.size())});
  for (const std::uint32_t extent : shape) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(extent >> shift);
  }
  return header + elements;
}

}  // namespace hl::test
