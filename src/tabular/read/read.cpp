// Tells formats apart by their first bytes.
#include <algorithm>
#include <array>
#include <new>

#include "tabular/read/date.hpp"
#include "tabular/read/merges.hpp"
#include "tabular/read/source.hpp"
#include "tabular/read/unicode.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {
namespace {

using namespace std::string_view_literals;

/// Each signature, and what to say about it.
constexpr auto kForeignFormats = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\xD0\xCF\x11\xE0", "is an Excel workbook (xls); save the sheet as CSV"},
    {"ARROW1\0"sv,
     "is an Arrow file; convert it to CSV, as with pandas.read_feather(FILE).to_csv(OUT, index=False)"},
    {"\x89HDF", "is an HDF5 file; save its arrays as NPZ, as with numpy.savez(OUT, X=X, y=y)"},
    {"SQLite format 3\0"sv, "is an SQLite database; export the table as CSV"},
    {"\xFD"
     "7zXZ",
     "is compressed with xz; decompress it, or use gzip"},
    {"\x28\xB5\x2F\xFD", "is compressed with zstd; decompress it, or use gzip"},
    {"BZh91AY", "is compressed with bzip2; decompress it, or use gzip"},
    {"version https://git-lfs", "is a Git LFS pointer; fetch the data with git lfs pull"},
    {"<!DOCTYPE", "is a web page, not a table; download the raw file"},
    {"<?xml", "is XML; convert it to CSV"},
    {"{\"", "is JSON; convert it to CSV"},
    {"[{", "is JSON; convert it to CSV"},
});

void check_options(const ReadOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',') {
    throw ValueError("--decimal must be a point or a comma");
  }
  const char separator = options.separator.value_or(',');
  if (separator == '"' || separator == '\n' || separator == '\r' ||
      static_cast<signed char>(separator) <= 0) {
    throw ValueError("--separator must be an ASCII character other than a quote or a line end");
  }
  if (options.skip_lines.value_or(0) < 0) throw ValueError("--skip-lines must not be negative");
  if (const int year = options.first_year.value_or(1); year < 1 || year > kLastFirstYear)
    throw ValueError(text("--first-year must be from 1 to ", kLastFirstYear, ", but is ", year));
  for (const std::string& spelling : options.not_missing) {
    if (trim(spelling).empty()) throw ValueError("--not-missing cannot name an empty cell");
    if (std::ranges::count(options.missing, spelling) > 0)
      throw ValueError(quote(spelling) + " is both --missing and --not-missing");
  }
}

TableData read_by_signature(const Source& source) {
  std::string head(32, '\0');
  head.resize(source.open().read(std::as_writable_bytes(std::span(head))));
  for (const auto& [signature, advice] : kForeignFormats) {
    if (head.starts_with(signature)) throw file_error(source.path, std::string(advice));
  }
  // PAR1 might also be a column's name.
  if (head.starts_with("PAR1") &&
      (head.find_first_of("\x15\0"sv) != std::string::npos || source.path.extension() == ".parquet")) {
    throw file_error(
        source.path,
        "is a Parquet file; convert it to CSV, as with pandas.read_parquet(FILE).to_csv(OUT, index=False)");
  }
  if (head.starts_with("\x93NUMPY")) return read_npy(source);
  const bool zip = head.starts_with("PK\3\4") || head.starts_with("PK\5\6");
  const bool idx = head.size() >= 4 && head.starts_with("\0\0"sv) && head[2] >= 0x08 && head[2] <= 0x0E;
  if ((zip || idx) && source.pipe)
    throw file_error(source.path,
                     "is a pipe, from which only text and NPY can be read; name the file itself");
  if (zip) return read_npz(source);
  return idx ? read_idx_table(source) : read_csv(source);
}

}  // namespace

TableData read_any(const std::filesystem::path& path, ReadOptions options, const Schema* schema,
                   Pacing pacing, const EachPart& each_part) {
  check_options(options);
  for (std::vector<std::string>* spellings : {&options.missing, &options.not_missing}) {
    for (std::string& spelling : *spellings) spelling = to_utf8(spelling);
  }
  if (schema != nullptr) {
    std::ranges::copy(schema->options.missing, std::back_inserter(options.missing));
    std::ranges::copy(schema->options.not_missing, std::back_inserter(options.not_missing));
  }
  try {
    Source source{path, options, MissingSpellings(options), schema, pacing, each_part, Pipe::at(path)};
    if (options.converted.contains(path)) {
      source.options.separator = ',';
      source.options.decimal = '.';
      source.options.encoding.reset();
    }
    TableData table = read_by_signature(source);
    if (schema == nullptr) {
      if (table.rows == 0) throw file_error(path, "has no rows of data");
      find_merges(table);
    }
    table.options = options;
    return table;
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(path.string() + ": the table does not fit in memory");
  }
}

}  // namespace io

Table read_table(const std::filesystem::path& path, const ReadOptions& options) {
  return io::read_any(path, options, nullptr).handle();
}

}  // namespace hl
