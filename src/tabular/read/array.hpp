// Binary arrays as columns: the first axis counts rows, and the others are flattened in row-major order.
#pragma once

#include <functional>

#include "tabular/read/source.hpp"

namespace hl::io {

/// Fills a buffer as far as the contents go, and returns the count.
using ReadBytes = std::function<std::size_t(std::span<std::byte>)>;

struct ArrayHeader {
  /// NumPy's letter: b, i, u or f for numbers, and S or U for text.
  char kind = 'f';
  /// Bytes an element.
  std::size_t width = 4;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;

  [[nodiscard]] bool is_text() const { return kind == 'S' || kind == 'U'; }
  [[nodiscard]] std::int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
};

/// `name` is the file, or the member of an archive, for errors.
[[nodiscard]] ArrayHeader read_npy_header(const ReadBytes& read, const std::filesystem::path& name);

/// The size of the elements. Throws for a shape past the limits.
[[nodiscard]] std::int64_t array_bytes(const ArrayHeader& header, const std::filesystem::path& name);

/// One of the arrays that stand side by side in a table.
struct Array {
  ArrayHeader header;
  /// As for read_npy_header.
  std::filesystem::path name;
  /// Begins its columns' names. Empty for a lone array.
  std::string stem;
  /// Gives the elements, and nothing after them.
  std::function<ReadBytes()> open;
};

/// The arrays have equal rows. Their columns get the types that the user or the model asks for.
[[nodiscard]] TableData read_arrays(const Source& source, const std::vector<Array>& arrays);

}  // namespace hl::io
