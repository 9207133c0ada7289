// The MNIST digits, and data sets in the same layout such as Fashion-MNIST.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "hotloop/dataset.hpp"

namespace hl {

enum class MnistSource : std::uint8_t {
  Directory,  ///< The folder that the caller or MNIST_DIR named.
  Cache,      ///< An earlier download.
  Download,
  Sample,  ///< The 5,000 digits that come with hotloop.
};

/// "directory", "cache", "download" or "sample".
[[nodiscard]] std::string to_string(MnistSource source);

struct MnistOptions {
  /// A folder with the four IDX files. If empty, the environment's MNIST_DIR.
  std::filesystem::path directory{};
  /// Called before each file is requested.
  std::function<void(const std::string& url)> on_download{};
  /// The folder of the sample. If empty, the one that was installed with the program or with this header.
  std::filesystem::path sample{};
};

struct Mnist {
  /// On the CPU: u8 inputs [rows, 784] with an input_scale of 1/255, and int32 labels [rows] from 0 to 9.
  Dataset train{};
  Dataset test{};
  MnistSource source = MnistSource::Directory;
  std::filesystem::path directory{};  ///< Where the files were read.
  /// Empty unless the source is the sample. Then it tells the user why, and should be shown.
  std::string notice{};
};

namespace detail {
/// `header` is where the caller's compiler found this file. The sample is installed along with it.
[[nodiscard]] Mnist load_mnist(const MnistOptions& options, const char* header);
}  // namespace detail

/// Reads the named folder, and throws DataError if that fails. With none named, takes the first that serves
/// of the cache, a download (which HOTLOOP_OFFLINE=1 forbids) and the sample. Does not start CUDA.
[[nodiscard]] inline Mnist load_mnist(const MnistOptions& options = {}) {
  return detail::load_mnist(options, __FILE__);
}

}  // namespace hl
