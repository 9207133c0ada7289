#include "contents.hpp"

#include <zlib.h>

#include <cstdint>

namespace hl::test {
namespace {

std::string deflated(std::string contents, int window) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, contents.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(contents.data());
  stream.avail_in = static_cast<uInt>(contents.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

/// Little-endian fields, each a value and its width.
std::string fields(const std::vector<std::pair<std::uint64_t, int>>& values) {
  std::string bytes;
  for (const auto& [value, width] : values) {
    for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> 8 * i);
  }
  return bytes;
}

}  // namespace

std::string gzipped(std::string contents) { return deflated(std::move(contents), MAX_WBITS + 16); }

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) bytes += fields({{big_endian ? unit << 8 | unit >> 8 : unit, 2}});
  return bytes;
}

std::string npy(const std::string& type, const std::string& shape, const std::string& elements,
                bool fortran_order) {
  const std::string dict = "{'descr': '" + type +
                           "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                           ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + fields({{1, 2}, {dict.size(), 2}}) + dict + elements;
}

std::string zip(const std::vector<std::pair<std::string, std::string>>& members, Zip kind) {
  const bool wide = kind == Zip::Zip64;
  const auto narrow = [&](std::uint64_t value) { return std::pair(wide ? 0xFFFFFFFF : value, 4); };
  std::string body;
  std::string directory;
  for (const auto& [name, contents] : members) {
    const std::string stored = kind == Zip::Stored ? contents : deflated(contents, -MAX_WBITS);
    const std::string extra =
        wide ? fields({{1, 2}, {24, 2}, {contents.size(), 8}, {stored.size(), 8}, {body.size(), 8}}) : "";
    const std::string common =
        fields({{45, 2},
                {0, 2},
                {kind == Zip::Stored ? 0 : 8, 2},
                {0, 4},
                {crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()), 4},
                narrow(stored.size()),
                narrow(contents.size()),
                {name.size(), 2},
                {extra.size(), 2}});
    directory.append("PK\1\2").append(fields({{45, 2}})).append(common);
    directory.append(fields({{0, 6}, {0, 4}, narrow(body.size())})).append(name).append(extra);
    body.append("PK\3\4").append(common).append(name).append(extra).append(stored);
  }
  std::string end;
  if (wide) {
    end = "PK\6\6" +
          fields({{44, 8},
                  {45, 4},
                  {0, 8},
                  {members.size(), 8},
                  {members.size(), 8},
                  {directory.size(), 8},
                  {body.size(), 8}}) +
          "PK\6\7" + fields({{0, 4}, {body.size() + directory.size(), 8}, {1, 4}});
  }
  return body + directory + end + "PK\5\6" +
         fields({{0, 4},
                 {members.size(), 2},
                 {members.size(), 2},
                 narrow(directory.size()),
                 narrow(body.size()),
                 {0, 2}});
}

}  // namespace hl::test
