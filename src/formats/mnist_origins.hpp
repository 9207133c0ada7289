// The places that load_mnist turns to when no folder is named. Tests supply their own.
#pragma once

#include <filesystem>

#include "formats/download.hpp"
#include "hotloop/mnist.hpp"

namespace hl::io {

struct MnistOrigins {
  std::filesystem::path cache;  ///< Empty if the user has no cache folder.
  Publication publication;
  std::filesystem::path sample;
};

/// The user's cache, the public mirrors, and the sample beside the running program, or else the one that came
/// with this copy of hotloop/mnist.hpp.
[[nodiscard]] MnistOrigins default_mnist_origins(const std::filesystem::path& header = {});

[[nodiscard]] Mnist load_mnist(const MnistOptions& options, const MnistOrigins& origins);

}  // namespace hl::io
