// The offsets are those of PKWARE's APPNOTE, section 4.3.
#include "tabular/read/zip.hpp"

#include <algorithm>

#include "formats/file.hpp"
#include "tabular/read/data.hpp"
#include "tabular/read/limits.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kStored = 0;
constexpr std::uint64_t kDeflated = 8;
constexpr std::uint64_t kSeeZip64 = 0xFFFFFFFF;

DataError damaged(const fs::path& path, const std::string& problem) {
  return file_error(path, "is a damaged or truncated zip archive: " + problem);
}

/// Bytes of the archive, read with their bounds checked.
struct Record {
  const fs::path* path;
  std::string_view bytes;

  [[nodiscard]] Record part(std::size_t at, std::size_t count) const {
    if (at > bytes.size() || count > bytes.size() - at) throw damaged(*path, "a record is cut short");
    return {path, bytes.substr(at, count)};
  }
  [[nodiscard]] Record from(std::size_t at) const {
    return part(at, bytes.size() - std::min(at, bytes.size()));
  }
  [[nodiscard]] std::uint64_t number(std::size_t at, std::size_t count) const {
    return little_endian(part(at, count).bytes);
  }
  void expect(std::string_view signature) const {
    if (!bytes.starts_with(signature)) throw damaged(*path, "a record is not where it should be");
  }
};

std::string read_at(std::ifstream& file, const fs::path& path, std::uint64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(bytes.data(), static_cast<std::streamsize>(count)))
    throw damaged(path, "a record lies past its end");
  return bytes;
}

std::string read_directory_bytes(const fs::path& path) {
  constexpr std::uint64_t kLocatorBytes = 20;
  constexpr std::uint64_t kLongestTail = kLocatorBytes + 22 + 0xFFFF;
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const auto file_size = static_cast<std::uint64_t>(static_cast<std::streamoff>(file.tellg()));
  const std::uint64_t tail_size = std::min(file_size, kLongestTail);
  const std::string tail = read_at(file, path, file_size - tail_size, tail_size);
  const std::size_t at = tail.rfind("PK\5\6");
  if (at == std::string::npos)
    throw damaged(path, "it has no directory (if it is a workbook, save the sheet as CSV)");

  const Record end = Record{&path, tail}.from(at);
  std::uint64_t size = end.number(12, 4);
  std::uint64_t offset = end.number(16, 4);
  if (at >= kLocatorBytes && tail.compare(at - kLocatorBytes, 4, "PK\6\7") == 0) {
    const std::string bytes = read_at(file, path, Record{&path, tail}.number(at - kLocatorBytes + 8, 8), 56);
    const Record end64{&path, bytes};
    end64.expect("PK\6\6");
    size = end64.number(40, 8);
    offset = end64.number(48, 8);
  }
  if (size > kMaxHeaderBytes) {
    throw file_error(
        path, text("has a zip directory of ", size, " bytes, more than the limit of ", kMaxHeaderBytes));
  }
  return read_at(file, path, offset, size);
}

void apply_zip64(Record extras, ZipMember& member) {
  for (; extras.bytes.size() >= 4; extras = extras.from(4 + extras.number(2, 2))) {
    if (extras.number(0, 2) != 1) continue;
    std::size_t at = 4;
    for (std::uint64_t* field : {&member.size, &member.stored_size, &member.offset}) {
      if (*field != kSeeZip64) continue;
      *field = extras.number(at, 8);
      at += 8;
    }
  }
}

}  // namespace

std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<unsigned char>(bytes[i]);
  return value;
}

std::vector<ZipMember> read_zip_directory(const fs::path& path) {
  constexpr std::size_t kFixedBytes = 46;
  const std::string directory = read_directory_bytes(path);
  std::vector<ZipMember> members;
  for (Record rest{&path, directory}; !rest.bytes.empty();) {
    rest.expect("PK\1\2");
    const std::size_t name_size = rest.number(28, 2);
    const std::size_t extras_size = rest.number(30, 2);
    members.push_back({.name = std::string(rest.part(kFixedBytes, name_size).bytes),
                       .flags = rest.number(8, 2),
                       .method = rest.number(10, 2),
                       .checksum = rest.number(16, 4),
                       .stored_size = rest.number(20, 4),
                       .size = rest.number(24, 4),
                       .offset = rest.number(42, 4)});
    apply_zip64(rest.part(kFixedBytes + name_size, extras_size), members.back());
    rest = rest.from(kFixedBytes + name_size + extras_size + rest.number(32, 2));
  }
  return members;
}

ZipInput::ZipInput(fs::path path, ZipMember member)
    : path_(std::move(path)), member_(std::move(member)), file_(path_, std::ios::binary), deflated_(1 << 16) {
  if ((member_.flags & 1) != 0 || (member_.method != kStored && member_.method != kDeflated)) {
    throw file_error(path_,
                     quote(member_.name) + " is encrypted, or compressed by a method other than deflate");
  }
  const std::string bytes = read_at(file_, path_, member_.offset, 30);
  const Record local{&path_, bytes};
  local.expect("PK\3\4");
  file_.seekg(static_cast<std::streamoff>(local.number(26, 2) + local.number(28, 2)), std::ios::cur);
  if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK)
    throw OutOfMemory(path_.string() + ": no memory for inflating it");
}

ZipInput::~ZipInput() { inflateEnd(&stream_); }

std::size_t ZipInput::read_stored(std::span<std::byte> out) {
  const std::size_t count = std::min<std::uint64_t>(out.size(), member_.stored_size - consumed_);
  if (!file_.read(reinterpret_cast<char*>(out.data()), static_cast<std::streamsize>(count))) {
    throw damaged(path_, quote(member_.name) + " ends early");
  }
  consumed_ += count;
  return count;
}

std::size_t ZipInput::read_deflated(std::span<std::byte> out) {
  stream_.next_out = reinterpret_cast<Bytef*>(out.data());
  stream_.avail_out = static_cast<uInt>(out.size());
  while (stream_.avail_out > 0 && !stream_ended_) {
    if (stream_.avail_in == 0) {
      stream_.avail_in = static_cast<uInt>(read_stored(deflated_));
      stream_.next_in = reinterpret_cast<Bytef*>(deflated_.data());
    }
    const int status = inflate(&stream_, Z_NO_FLUSH);
    stream_ended_ = status == Z_STREAM_END;
    if (status != Z_OK && !stream_ended_) throw damaged(path_, quote(member_.name) + " cannot be inflated");
  }
  return out.size() - stream_.avail_out;
}

std::size_t ZipInput::read(std::span<std::byte> out) {
  const std::size_t count = member_.method == kStored ? read_stored(out) : read_deflated(out);
  if (count > 0) checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(out.data()), count);
  produced_ += count;
  if (count < out.size() && (produced_ != member_.size || checksum_ != member_.checksum)) {
    throw damaged(path_, quote(member_.name) + " fails its checksum");
  }
  return count;
}

}  // namespace hl::io
