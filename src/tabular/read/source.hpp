// A request to read a file, and the reader of each format.
#pragma once

#include <functional>

#include "formats/file.hpp"
#include "tabular/read/cell.hpp"
#include "tabular/read/schema.hpp"

namespace hl::io {

/// How text is shared among threads, which never changes the result. A round of 1 MiB stays in the caches.
struct Pacing {
  std::size_t piece_bytes = std::size_t{1} << 15;
  /// In a round.
  std::size_t pieces = 32;
};

/// Gets a table's rows a part at a time, in order. There is at least one part, and none has notes.
using EachPart = std::function<void(TableData part)>;

struct Source {
  std::filesystem::path path;
  ReadOptions options;
  MissingSpellings missing;
  /// Null unless the file is read for a trained model.
  const Schema* schema;
  Pacing pacing{};
  /// If this is set it gets all the rows, and the reader returns the notes alone. It needs a schema.
  EachPart each_part{};
  std::shared_ptr<Pipe> pipe{};

  [[nodiscard]] InputFile open() const {
    const auto copy = options.converted.find(path);
    return InputFile(copy == options.converted.end() ? path : copy->second, pipe);
  }
  /// Says that the file will be opened once more at most.
  void start_last_pass() const {
    if (pipe) pipe->last_pass = true;
  }
};

/// Recognizes the format and calls one of the readers below.
[[nodiscard]] TableData read_any(const std::filesystem::path& path, ReadOptions options, const Schema* schema,
                                 Pacing pacing = {}, const EachPart& each_part = {});

[[nodiscard]] TableData read_csv(const Source& source);
[[nodiscard]] TableData read_npy(const Source& source);
[[nodiscard]] TableData read_npz(const Source& source);
[[nodiscard]] TableData read_idx_table(const Source& source);

}  // namespace hl::io
