// A request to read a file, and the reader of each format.
#pragma once

#include "io/table/cell.hpp"
#include "io/table/schema.hpp"

namespace hl::io {

/// How text is shared among threads, which never changes the result. A round of 1 MiB stays in the caches.
struct Pacing {
  std::size_t piece_bytes = std::size_t{1} << 15;
  /// In a round.
  std::size_t pieces = 32;
};

struct Source {
  std::filesystem::path path;
  ReadOptions options;
  MissingSpellings missing;
  /// Null unless the file is read for a trained model.
  const Schema* schema;
  Pacing pacing{};
};

/// Recognizes the format and calls one of the readers below.
[[nodiscard]] TableData read_any(const std::filesystem::path& path, ReadOptions options, const Schema* schema,
                                 Pacing pacing = {});

[[nodiscard]] TableData read_csv(const Source& source);
[[nodiscard]] TableData read_npy(const Source& source);
[[nodiscard]] TableData read_npz(const Source& source);
[[nodiscard]] TableData read_idx_table(const Source& source);

}  // namespace hl::io
