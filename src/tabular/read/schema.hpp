// What a model remembers of its training file, and how another file's columns line up with that.
#pragma once

#include "tabular/read/data.hpp"

namespace hl::io {

struct Schema {
  enum class Role : std::uint8_t { Unused, Input, Target, Weight };

  struct Entry {
    std::string name;
    Role role = Role::Unused;
    Format format;
  };

  /// Every column of the training file, since a file without a header is matched by position.
  std::vector<Entry> entries;
  Naming naming = Naming::Index;
  bool padded = false;
  /// What it was read with. Only `missing` and `not_missing` carry over to other files.
  ReadOptions options;
};

constexpr std::size_t kNoColumn = static_cast<std::size_t>(-1);

/// Whether a file with these names lines up with the training file by position rather than by name.
[[nodiscard]] bool matches_by_position(const Schema& schema, std::span<const std::string> names,
                                       Naming naming);

/// For each entry, its position among a file's columns, or kNoColumn. Throws if an input is absent.
[[nodiscard]] std::vector<std::size_t> match_columns(const Schema& schema, std::span<const std::string> names,
                                                     Naming naming, const std::filesystem::path& path);

/// The entry for each of a file's columns; null without a schema, or where the model does not use it.
[[nodiscard]] std::vector<const Schema::Entry*> entries_of(const Schema* schema,
                                                           std::span<const std::string> names, Naming naming,
                                                           const std::filesystem::path& path);

/// Whether --categorical or --numeric names each column, as the type that it then has.
[[nodiscard]] std::vector<std::optional<ColumnType>> declared_types(const ReadOptions& options,
                                                                    std::span<const std::string> names);

}  // namespace hl::io
