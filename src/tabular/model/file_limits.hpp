// Finds before training whether its result would pass a limit of the model file.
#pragma once

#include "hotloop/table_model.hpp"

namespace hl::io {

/// What is stored beside a network's layers and parameters.
struct FileExtras {
  std::int64_t members = 1;
  /// Tensors for each parameter.
  std::int64_t copies = 1;
  /// Of the encoder, and of the epochs or trials.
  std::int64_t header_bytes = 0;
};

/// What the encoder takes of a file's header.
[[nodiscard]] std::int64_t header_bytes_of(const Encoder& encoder);

/// Throws ValueError, naming the flags to change. It makes no parameters.
void require_storable(const Sequential& network, const FileExtras& extras);

}  // namespace hl::io
