#include "io/table/array.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "hotloop/idx.hpp"
#include "io/file.hpp"
#include "io/table/limits.hpp"
#include "io/table/unicode.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kReadBytes = std::size_t{1} << 16;

std::uint64_t load_bits(const std::byte* bytes, std::size_t width, bool big_endian) {
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < width; ++i) {
    bits = bits << 8 | std::to_integer<std::uint64_t>(bytes[big_endian ? i : width - 1 - i]);
  }
  return bits;
}

double from_half(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? std::numeric_limits<double>::infinity() : kMissing;
  return bits >> 15 != 0 ? -size : size;
}

double load_number(const std::byte* bytes, const ArrayHeader& header) {
  const std::uint64_t bits = load_bits(bytes, header.width, header.big_endian);
  if (header.kind == 'i') {
    const std::size_t spare = 64 - 8 * header.width;
    return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  }
  if (header.kind != 'f') return static_cast<double>(bits);
  if (header.width == 2) return from_half(bits);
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

void add_element(const Source& source, const std::byte* bytes, const ArrayHeader& header,
                 ColumnData& column) {
  ++column.rows;
  if (header.is_text()) {
    const std::string word = load_text(bytes, header);
    const bool missing = source.missing.among_categories(word);
    column.codes.push_back(missing ? Dictionary::kAbsent : column.words.add(word));
    column.missing += missing ? 1 : 0;
  } else {
    const double value = load_number(bytes, header);
    const bool missing = std::isnan(value) || source.missing.is_sentinel(value);
    column.numbers.push_back(missing ? kMissing : value);
    column.missing += missing ? 1 : 0;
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

void make_numeric(ColumnData& column) {
  for (std::int64_t row = 0; row < column.rows; ++row) {
    const std::optional<Number> number = parse_number(column.text(row), '.');
    column.numbers.push_back(number ? number->value : kMissing);
    column.missing += !number && column.codes[row] != Dictionary::kAbsent ? 1 : 0;
  }
  column.words = {};
  column.codes = {};
  column.format.type = ColumnType::Numeric;
}

}  // namespace

std::int64_t array_bytes(const ArrayHeader& header, const fs::path& name) {
  const auto row_bytes = static_cast<std::int64_t>(column_count(header, name) * header.width);
  if (header.rows() > std::numeric_limits<std::int64_t>::max() / 2 / row_bytes) {
    throw file_error(name, "claims the shape " + to_string(header.shape) + ", which no file can hold");
  }
  return header.rows() * row_bytes;
}

std::vector<ColumnData> read_array(const Source& source, const ArrayHeader& header, const ReadBytes& read,
                                   const fs::path& name) {
  std::vector<ColumnData> columns(column_count(header, name));
  std::vector<std::byte> piece(std::max<std::size_t>(1, kReadBytes / header.width) * header.width);
  std::size_t nth = 0;
  std::size_t current = 0;
  for (auto left = static_cast<std::size_t>(array_bytes(header, name)); left > 0;) {
    const std::span part = std::span(piece).first(std::min(left, piece.size()));
    if (read(part) != part.size()) {
      throw file_error(name,
                       "is truncated: it holds less than its shape " + to_string(header.shape) + " needs");
    }
    left -= part.size();
    for (std::size_t at = 0; at < part.size(); at += header.width) {
      add_element(source, &part[at], header, columns[current]);
      if (!header.fortran_order) {
        if (++current == columns.size()) current = 0;
      } else if (columns[current].rows == header.rows()) {
        current = from_fortran_order(++nth, header);
      }
    }
  }
  // Reaching the end also verifies a checksum.
  if (read(piece) != 0)
    throw file_error(name, "holds more than its shape " + to_string(header.shape) + " needs");
  for (ColumnData& column : columns) {
    column.numbers.finish();
    if (header.is_text()) column.format.type = ColumnType::Categorical;
  }
  return columns;
}

TableData make_table(const Source& source, std::vector<ColumnData> columns, Naming naming) {
  TableData table;
  table.rows = columns[0].rows;
  table.naming = naming;
  table.columns = std::move(columns);
  std::vector<std::string> names = table.names();
  make_names_unique(names, table.notes);
  const auto declared = declared_types(source.options, names);
  const auto entries = source.schema != nullptr ? entries_of(*source.schema, names, naming, source.path)
                                                : std::vector<const Schema::Entry*>(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    ColumnData& column = table.columns[i];
    column.name = names[i];
    column.named = naming != Naming::Index;
    const Format wanted = entries[i] != nullptr ? entries[i]->format : column.format;
    const ColumnType type = declared[i].value_or(wanted.type);
    column.format.declared = declared[i] || wanted.declared;
    if (type == ColumnType::Categorical && !column.is_categorical()) make_categorical(column);
    if (type == ColumnType::Numeric && column.is_categorical() && column.format.declared)
      make_numeric(column);
  }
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
  return make_table(source, read_array(source, header, read, source.path), Naming::Index);
}

}  // namespace hl::io
