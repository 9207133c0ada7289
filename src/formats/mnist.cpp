// Chooses where MNIST comes from.
#include "hotloop/mnist.hpp"

#include <system_error>

#include "formats/mnist_folder.hpp"
#include "formats/mnist_origins.hpp"
#include "hotloop/error.hpp"
#include "tensor/names.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() { return cache_root().empty() ? fs::path() : cache_root() / "mnist"; }

fs::path sample_folder(const fs::path& header) {
  constexpr const char* kInstalled = "share/hotloop/mnist-sample";
  std::error_code ignored;
  fs::path beside_program =
      fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() / kInstalled;
  if (header.empty() || fs::is_directory(beside_program, ignored)) return beside_program;
  // The header is include/hotloop/mnist.hpp of an installation or of a checkout.
  const fs::path root = fs::weakly_canonical(header, ignored).parent_path().parent_path().parent_path();
  const fs::path in_checkout = root / "data/mnist-sample";
  return fs::is_directory(in_checkout, ignored) ? in_checkout : root / kInstalled;
}

Mnist load_cached_or_downloaded(const MnistOptions& options, const MnistOrigins& origins) {
  if (origins.cache.empty()) throw DataError("there is nowhere to keep a download: HOME is not set");
  try {
    return read_mnist_folder(origins.cache, MnistSource::Cache);
  } catch (const DataError& error) {
    if (const std::string offline = environment("HOTLOOP_OFFLINE"); !offline.empty() && offline != "0") {
      std::error_code ignored;
      const std::string cache = fs::exists(origins.cache, ignored)
                                    ? std::string("the cached copy is unusable (") + error.what() + ")"
                                    : "there is no cached copy in " + origins.cache.string();
      throw DataError(cache + ", and HOTLOOP_OFFLINE forbids a download");
    }
  }
  download(origins.publication, origins.cache, options.on_download);
  return read_mnist_folder(origins.cache, MnistSource::Download);
}

Mnist load_sample(const fs::path& folder, const std::string& reason) {
  const std::string why = "The full MNIST is not available: " + reason + "\n";
  const std::string remedy = "Set MNIST_DIR to a folder with the four MNIST files to use all 70,000 digits.";
  try {
    Mnist sample = read_mnist_folder(folder, MnistSource::Sample);
    sample.notice = text(why, "Using a sample instead (", sample.train.rows(), " digits to train on, ",
                         sample.test.rows(), " to test), so expect lower accuracy.\n", remedy);
    return sample;
  } catch (const DataError& error) {
    throw DataError(why + "Nor is the sample: " + error.what() + "\n" + remedy);
  }
}

}  // namespace

MnistOrigins default_mnist_origins(const fs::path& header) {
  const Publication publication{.mirrors = {"https://storage.googleapis.com/cvdf-datasets/mnist/",
                                            "https://ossci-datasets.s3.amazonaws.com/mnist/"},
                                .files = {
                                    {"train-images-idx3-ubyte.gz", 9912422,
                                     "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
                                    {"train-labels-idx1-ubyte.gz", 28881,
                                     "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
                                    {"t10k-images-idx3-ubyte.gz", 1648877,
                                     "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
                                    {"t10k-labels-idx1-ubyte.gz", 4542,
                                     "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"},
                                }};
  return {.cache = cache_folder(), .publication = publication, .sample = sample_folder(header)};
}

Mnist load_mnist(const MnistOptions& options, const MnistOrigins& origins) {
  if (!options.directory.empty()) return read_mnist_folder(options.directory, MnistSource::Directory);
  if (const std::string named = environment("MNIST_DIR"); !named.empty()) {
    try {
      return read_mnist_folder(named, MnistSource::Directory);
    } catch (const DataError& error) {
      throw DataError(std::string(error.what()) + " (the folder comes from MNIST_DIR)");
    }
  }
  try {
    return load_cached_or_downloaded(options, origins);
  } catch (const DataError& error) {
    return load_sample(options.sample.empty() ? origins.sample : options.sample, error.what());
  }
}

}  // namespace io

std::string to_string(MnistSource source) {
  return name_of(source, std::array<std::string_view, 4>{"directory", "cache", "download", "sample"});
}

Mnist detail::load_mnist(const MnistOptions& options, const char* header) {
  return io::load_mnist(options, io::default_mnist_origins(header));
}

}  // namespace hl
