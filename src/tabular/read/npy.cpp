// An NPY file is a signature, a version, a length, a Python dict that describes the array, and the elements.
// An NPZ file is a zip archive of those.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "formats/file.hpp"
#include "tabular/read/array.hpp"
#include "tabular/read/limits.hpp"
#include "tabular/read/unicode.hpp"
#include "tabular/read/zip.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxRank = 64;

class DictParser {
 public:
  DictParser(std::string_view dict, fs::path name) : rest_(dict), name_(std::move(name)) {}

  ArrayHeader parse() {
    unsigned seen = 0;
    expect("{");
    while (!take("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        type();
        seen |= 1;
      } else if (key == "fortran_order") {
        header_.fortran_order = take("True");
        if (!header_.fortran_order) expect("False");
        seen |= 2;
      } else if (key == "shape") {
        shape();
        seen |= 4;
      } else {
        throw damaged();
      }
      take(",");
    }
    if (seen != 7) throw damaged();
    return header_;
  }

 private:
  [[nodiscard]] DataError damaged() const {
    return file_error(name_, "is damaged: its NPY header makes no sense at " + quote(rest_));
  }

  bool take(std::string_view word) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) throw damaged();
  }

  std::string_view string() {
    const bool single = take("'");
    if (!single) expect("\"");
    const std::size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) throw damaged();
    const std::string_view word = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return word;
  }

  void type() {
    if (take("["))
      throw file_error(name_,
                       "holds a structured array; save its fields as the members of an NPZ file, or as CSV");
    const std::string code(string());
    if (code.size() < 2 || std::string_view("<>|=").find(code[0]) == std::string_view::npos) throw damaged();
    const char kind = header_.kind = code[1];
    if (kind == 'O')
      throw file_error(
          name_, "holds Python objects, which are pickles; save numbers, as with astype(float), or CSV");
    header_.big_endian = code[0] == '>' || (code[0] == '=' && std::endian::native == std::endian::big);

    std::uint16_t count = 0;
    const auto [end, error] = std::from_chars(code.data() + 2, code.data() + code.size(), count);
    const bool word_sized = std::has_single_bit(count) && count <= 8;
    const bool known = header_.is_text() || (kind == 'b' && count == 1) ||
                       (kind == 'f' && count > 1 && word_sized) ||
                       ((kind == 'i' || kind == 'u') && word_sized);
    if (error != std::errc{} || end != code.data() + code.size() || count == 0 || !known) {
      throw file_error(name_, text("holds ", kind == 'c' ? "complex numbers" : "elements", " of the type ",
                                   quote(code), "; save booleans, integers, or floats of up to 64 bits"));
    }
    header_.width = std::size_t{count} * (kind == 'U' ? 4 : 1);
  }

  void shape() {
    header_.shape.clear();
    expect("(");
    while (!take(")")) {
      std::int64_t extent = 0;
      const char* const first = std::to_address(rest_.begin());
      const auto [end, error] = std::from_chars(first, first + rest_.size(), extent);
      if (error != std::errc{} || extent < 0 || header_.shape.size() == kMaxRank) throw damaged();
      rest_.remove_prefix(end - first);
      header_.shape.push_back(extent);
      take("L");  // Python 2's long.
      take(",");
    }
  }

  std::string_view rest_;
  fs::path name_;
  ArrayHeader header_;
};

/// Says what another kind of zip archive is.
void refuse_foreign_archive(const fs::path& path, const std::vector<ZipMember>& members) {
  const auto holds = [&](std::string_view start) {
    return std::ranges::any_of(members,
                               [&](const ZipMember& member) { return member.name.starts_with(start); });
  };
  if (holds("xl/") || holds("[Content_Types].xml"))
    throw file_error(path, "is an Excel workbook (xlsx); save the sheet as CSV");
  if (holds("mimetype") || holds("content.xml"))
    throw file_error(path, "is an OpenDocument workbook (ods); save the sheet as CSV");
  if (holds("indptr.npy")) throw file_error(path, "holds a sparse matrix; save it dense, as with toarray()");
  if (members.empty()) throw file_error(path, "is an empty archive");
  for (const ZipMember& member : members) {
    if (member.name.ends_with(".npy")) continue;
    throw file_error(
        path, "is a zip archive but not NPZ, since it holds " + quote(member.name) + "; unzip it first");
  }
}

ReadBytes open_member(const fs::path& path, const ZipMember& member) {
  return [input = std::make_shared<ZipInput>(path, member)](std::span<std::byte> out) {
    return input->read(out);
  };
}

void refuse_lone_text(const ArrayHeader& header, const fs::path& path) {
  if (!header.is_text()) return;
  throw file_error(
      path, "holds an array of text and no numbers; save it as CSV, or in an NPZ file beside the numbers");
}

}  // namespace

ArrayHeader read_npy_header(const ReadBytes& read, const fs::path& name) {
  const auto take = [&](std::size_t count) {
    std::string bytes(count, '\0');
    if (read(std::as_writable_bytes(std::span(bytes))) != count) {
      throw file_error(name, "is truncated: it ends inside the NPY header");
    }
    return bytes;
  };
  const std::string start = take(8);
  if (!start.starts_with("\x93NUMPY")) throw file_error(name, "is not an NPY file");
  const int version = start[6] & 0xFF;
  if (version < 1 || version > 3) throw file_error(name, text("has the unknown NPY version ", version));
  const std::uint64_t length = little_endian(take(version == 1 ? 2 : 4));
  if (length > kMaxHeaderBytes) {
    throw file_error(name,
                     text("has a header of ", length, " bytes, more than the limit of ", kMaxHeaderBytes));
  }
  const std::string dict = take(length);
  return DictParser(dict, name).parse();
}

TableData read_npy(const Source& source) {
  source.start_last_pass();
  InputFile file = source.open();
  const ReadBytes read = [&](std::span<std::byte> out) { return file.read(out); };
  const ArrayHeader header = read_npy_header(read, source.path);
  refuse_lone_text(header, source.path);
  const std::int64_t bytes = array_bytes(header, source.path);
  if (file.is_gzipped()) {
    check_inflated_size(source.path, bytes);
  } else if (const std::int64_t held = file.is_pipe() ? bytes : file.remaining(bytes); held < bytes) {
    throw file_error(source.path,
                     text("is truncated: its shape needs ", bytes, " bytes, but it holds ", held));
  }
  return read_arrays(source, {{header, source.path, "", [&] { return ReadBytes(read); }}});
}

TableData read_npz(const Source& source) {
  if (InputFile(source.path).is_gzipped())
    throw file_error(source.path, "is a gzipped zip archive; gunzip it first");
  const std::vector<ZipMember> members = read_zip_directory(source.path);
  refuse_foreign_archive(source.path, members);

  std::vector<Array> arrays;
  std::uint64_t total = 0;
  for (const ZipMember& member : members) {
    const fs::path name = source.path.string() + ", member " + quote(member.name);
    const ArrayHeader header = read_npy_header(open_member(source.path, member), name);
    if (members.size() == 1) refuse_lone_text(header, name);
    if (!arrays.empty() && header.rows() != arrays[0].header.rows()) {
      throw file_error(source.path, text("holds ", quote(members[0].name), " with ", arrays[0].header.rows(),
                                         " rows and ", quote(member.name), " with ", header.rows(),
                                         "; save one table's arrays, as with numpy.savez(OUT, X=X, y=y)"));
    }
    const auto bytes = static_cast<std::uint64_t>(array_bytes(header, name));
    check_inflated_size(source.path, total += bytes);

    const std::string stem = members.size() > 1 ? to_utf8(member.name.substr(0, member.name.size() - 4)) : "";
    arrays.push_back({header, name, stem, [&source, &member, name] {
                        ReadBytes read = open_member(source.path, member);
                        static_cast<void>(read_npy_header(read, name));
                        return read;
                      }});
  }
  return read_arrays(source, arrays);
}

}  // namespace hl::io
