#include "tabular/read/array.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "formats/file.hpp"
#include "formats/half.hpp"
#include "hotloop/idx.hpp"
#include "tabular/read/limits.hpp"
#include "tabular/read/merges.hpp"
#include "tabular/read/unicode.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kReadBytes = std::size_t{1} << 16;
constexpr std::size_t kPartCells = std::size_t{1} << 18;
/// Reading in parts keeps a file open for each array.
constexpr std::size_t kMostOpenArrays = 256;

std::uint64_t load_bits(const std::byte* bytes, std::size_t width, bool big_endian) {
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < width; ++i) {
    bits = bits << 8 | std::to_integer<std::uint64_t>(bytes[big_endian ? i : width - 1 - i]);
  }
  return bits;
}

double load_number(const std::byte* bytes, const ArrayHeader& header) {
  const std::uint64_t bits = load_bits(bytes, header.width, header.big_endian);
  if (header.kind == 'i') {
    const std::size_t spare = 64 - 8 * header.width;
    return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  }
  if (header.kind != 'f') return static_cast<double>(bits);
  if (header.width == 2) return from_half(static_cast<std::uint16_t>(bits));
  return header.width == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                           : std::bit_cast<double>(bits);
}

std::string load_text(const std::byte* bytes, const ArrayHeader& header) {
  const std::size_t step = header.kind == 'U' ? 4 : 1;
  std::string word;
  for (std::size_t at = 0; at < header.width; at += step) {
    const auto code = static_cast<char32_t>(load_bits(bytes + at, step, header.big_endian));
    if (code == 0) break;
    if (step == 4) {
      append_utf8(word, code);
    } else {
      word += static_cast<char>(code);
    }
  }
  return to_utf8(trim(word));
}

/// What reading has made of a column's cells, over all parts.
struct Losses {
  /// Words such as NA.
  std::int64_t doubts = 0;
  std::string first_doubt;
  /// Words in a column that the user declared numeric.
  std::int64_t strays = 0;
  bool rounded_integers = false;

  void explain(const std::string& column, ColumnNotes& notes) const {
    if (doubts > 0) notes.add(column, doubtful_missing(doubts, first_doubt, true));
    if (strays > 0)
      notes.add(column, text("has ", strays, " cells that are not numbers and count as missing"));
    if (rounded_integers)
      notes.add(column,
                "has integers past 2^53, which were rounded; if they are labels or codes, save them as text");
  }
};

void add_element(const Source& source, const std::byte* bytes, const ArrayHeader& header, ColumnData& column,
                 Losses& losses) {
  ++column.rows;
  if (header.is_text()) {
    const std::string word = load_text(bytes, header);
    const bool missing = source.missing.among_categories(word);
    column.codes.push_back(missing ? Dictionary::kAbsent : column.words.add(word));
    column.missing += missing ? 1 : 0;
    if (missing && source.missing.is_doubtful(word, true) && losses.doubts++ == 0) losses.first_doubt = word;
  } else {
    const double value = load_number(bytes, header);
    const bool missing = std::isnan(value) || source.missing.is_sentinel(value);
    column.numbers.push_back(missing ? kMissing : value);
    column.missing += missing ? 1 : 0;
    if (std::abs(value) >= 0x1p53 && header.kind != 'f' && !missing) losses.rounded_integers = true;
  }
}

std::size_t column_count(const ArrayHeader& header, const fs::path& name) {
  std::size_t count = 1;
  for (std::size_t axis = 1; axis < header.shape.size(); ++axis) {
    const auto extent = static_cast<std::size_t>(header.shape[axis]);
    if (extent == 0)
      throw file_error(name, "has the shape " + to_string(header.shape) + ", and so no columns");
    if (extent > kMaxColumns / count) {
      throw file_error(name, text("has the shape ", to_string(header.shape), ", more than the limit of ",
                                  kMaxColumns, " columns"));
    }
    count *= extent;
  }
  return count;
}

/// The row-major index of the column that a Fortran-ordered file stores as its nth.
std::size_t from_fortran_order(std::size_t nth, const ArrayHeader& header) {
  std::size_t index = 0;
  for (std::size_t axis = 1; axis < header.shape.size(); ++axis) {
    const auto extent = static_cast<std::size_t>(header.shape[axis]);
    index = index * extent + nth % extent;
    nth /= extent;
  }
  return index;
}

void make_categorical(ColumnData& column) {
  Dictionary words;
  for (std::int64_t row = 0; row < column.rows; ++row) {
    const std::string word = column.text(row);
    column.codes.push_back(word.empty() ? Dictionary::kAbsent : words.add(word));
  }
  column.words = std::move(words);
  column.numbers = {};
  column.format.type = ColumnType::Categorical;
}

void make_numeric(ColumnData& column, Losses& losses) {
  const std::int64_t missing_before = column.missing;
  for (std::int64_t row = 0; row < column.rows; ++row) {
    const std::optional<Number> number = parse_number(column.text(row), '.');
    column.numbers.push_back(number ? number->value : kMissing);
    column.missing += !number && column.codes[row] != Dictionary::kAbsent ? 1 : 0;
  }
  losses.strays += column.missing - missing_before;
  column.words = {};
  column.codes = {};
  column.format.type = ColumnType::Numeric;
}

/// Fills an array's columns with its next rows. In Fortran order, those must be all of them.
void read_rows(const Source& source, const Array& array, const ReadBytes& read, std::int64_t rows,
               std::span<ColumnData> columns, std::span<Losses> losses) {
  const ArrayHeader& header = array.header;
  std::vector<std::byte> piece(std::max<std::size_t>(1, kReadBytes / header.width) * header.width);
  std::size_t nth = 0;
  std::size_t current = 0;
  for (std::size_t left = rows * columns.size() * header.width; left > 0;) {
    const std::span part = std::span(piece).first(std::min(left, piece.size()));
    if (read(part) != part.size()) {
      throw file_error(array.name,
                       "is truncated: it holds less than its shape " + to_string(header.shape) + " needs");
    }
    left -= part.size();
    for (std::size_t at = 0; at < part.size(); at += header.width) {
      add_element(source, &part[at], header, columns[current], losses[current]);
      if (!header.fortran_order) {
        if (++current == columns.size()) current = 0;
      } else if (columns[current].rows == rows) {
        current = from_fortran_order(++nth, header);
      }
    }
  }
  for (ColumnData& column : columns) {
    column.numbers.finish();
    if (header.is_text()) column.format.type = ColumnType::Categorical;
  }
}

/// Reaching the end also verifies a checksum.
void require_end(const Array& array, const ReadBytes& read) {
  std::array<std::byte, 1> more{};
  if (read(more) != 0)
    throw file_error(array.name, "holds more than its shape " + to_string(array.header.shape) + " needs");
}

std::vector<std::string> column_names(const Source& source, const std::vector<Array>& arrays) {
  std::vector<std::string> names;
  for (const Array& array : arrays) {
    const std::size_t count = column_count(array.header, array.name);
    if (names.size() + count > kMaxColumns)
      throw file_error(source.path, text("has more than the limit of ", kMaxColumns, " columns"));
    for (std::size_t i = 0; i < count; ++i)
      names.push_back(count == 1 || arrays.size() == 1 ? array.stem : array.stem + "_" + std::to_string(i));
  }
  return names;
}

void name_and_convert(const Source& source, const std::vector<std::string>& names, std::span<Losses> losses,
                      TableData& table) {
  const auto declared = declared_types(source.options, names);
  const auto entries = entries_of(source.schema, names, table.naming, source.path);
  for (std::size_t i = 0; i < names.size(); ++i) {
    ColumnData& column = table.columns[i];
    column.name = names[i];
    column.named = table.naming != Naming::Index;
    const Format wanted = entries[i] != nullptr ? entries[i]->format : column.format;
    const ColumnType type = declared[i].value_or(wanted.type);
    column.format.declared = declared[i] || wanted.declared;
    if (type == ColumnType::Categorical && !column.is_categorical()) make_categorical(column);
    if (type == ColumnType::Numeric && column.is_categorical() && column.format.declared)
      make_numeric(column, losses[i]);
  }
}

}  // namespace

std::int64_t array_bytes(const ArrayHeader& header, const fs::path& name) {
  const auto row_bytes = static_cast<std::int64_t>(column_count(header, name) * header.width);
  if (header.rows() > std::numeric_limits<std::int64_t>::max() / 2 / row_bytes) {
    throw file_error(name, "claims the shape " + to_string(header.shape) + ", which no file can hold");
  }
  return header.rows() * row_bytes;
}

TableData read_arrays(const Source& source, const std::vector<Array>& arrays) {
  std::vector<std::string> notes;
  std::vector<std::string> names = column_names(source, arrays);
  make_names_unique(names, notes);
  const bool in_parts =
      source.each_part && arrays.size() <= kMostOpenArrays &&
      std::ranges::none_of(arrays, [](const Array& array) { return array.header.fortran_order; });
  std::int64_t left = arrays[0].header.rows();
  const std::int64_t part_rows = in_parts ? static_cast<std::int64_t>(1 + kPartCells / names.size()) : left;

  std::vector<ReadBytes> readers(arrays.size());
  std::vector<Losses> losses(names.size());
  TableData table;
  do {
    table = {};
    table.path = source.path;
    table.naming = arrays.size() > 1 ? Naming::Members : Naming::Index;
    table.rows = std::min(left, part_rows);
    table.columns.resize(names.size());
    left -= table.rows;
    for (std::size_t i = 0, first = 0; i < arrays.size(); ++i) {
      const std::size_t count = column_count(arrays[i].header, arrays[i].name);
      if (!readers[i]) readers[i] = arrays[i].open();
      read_rows(source, arrays[i], readers[i], table.rows, std::span(table.columns).subspan(first, count),
                std::span(losses).subspan(first, count));
      if (left == 0) require_end(arrays[i], std::exchange(readers[i], nullptr));
      first += count;
    }
    name_and_convert(source, names, losses, table);
    if (source.each_part) source.each_part(std::exchange(table, {}));
  } while (left > 0);

  ColumnNotes remarks;
  for (std::size_t i = 0; i < names.size(); ++i) losses[i].explain(names[i], remarks);
  remarks.append_to(notes);
  table.notes = std::move(notes);
  return table;
}

TableData read_idx_table(const Source& source) {
  if (InputFile(source.path).is_gzipped()) check_inflated_size(source.path);
  const Tensor tensor = read_idx(source.path);
  const bool whole = tensor.dtype() != DType::F32;
  const ArrayHeader header{.kind = tensor.dtype() == DType::U8 ? 'u' : (whole ? 'i' : 'f'),
                           .width = static_cast<std::size_t>(size_of(tensor.dtype())),
                           .big_endian = std::endian::native == std::endian::big,
                           .shape = tensor.shape()};
  std::span rest(static_cast<const std::byte*>(tensor.raw_data()), tensor.numel() * header.width);
  const auto read = [&](std::span<std::byte> out) {
    const std::size_t count = std::min(out.size(), rest.size());
    std::ranges::copy(rest.first(count), out.begin());
    rest = rest.subspan(count);
    return count;
  };
  return read_arrays(source, {{header, source.path, "", [&] { return read; }}});
}

}  // namespace hl::io
