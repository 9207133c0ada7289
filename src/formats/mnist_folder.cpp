#include "formats/mnist_folder.hpp"

#include <algorithm>
#include <future>
#include <system_error>
#include <utility>
#include <vector>

#include "formats/file.hpp"
#include "hotloop/idx.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kSide = 28;
constexpr std::int64_t kClasses = 10;

/// Shortest first, so that an unpacked file wins over its archive, and either over a checksum file.
std::vector<std::string> list_files(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored)) names.push_back(entry->path().filename().string());
  }
  if (error) throw file_error(folder, "cannot be read as a folder of MNIST files: " + error.message());
  std::ranges::sort(names, {}, [](const std::string& name) { return std::pair(name.size(), name); });
  return names;
}

/// Unpacking tools turn the published "train-images-idx3-ubyte.gz" into "train-images.idx3-ubyte" and more.
fs::path find_file(const fs::path& folder, const std::string& contents, const std::string& format) {
  const std::string dashed = contents + "-" + format;
  const std::string dotted = contents + "." + format;
  for (const std::string& name : list_files(folder)) {
    if (name.starts_with(dashed) || name.starts_with(dotted)) return folder / name;
  }
  throw file_error(folder, "has no file whose name starts with " + dashed + " or " + dotted);
}

std::string describe(const Tensor& tensor) {
  return to_string(tensor.dtype()) + " " + to_string(tensor.shape());
}

Tensor read_images(const fs::path& path) {
  const Tensor images = read_idx(path);
  if (images.dtype() != DType::U8 || images.rank() != 3 || images.size(1) != kSide ||
      images.size(2) != kSide) {
    throw file_error(path, "should hold images, u8 [rows, 28, 28], but holds " + describe(images));
  }
  if (images.size(0) == 0) throw file_error(path, "holds no images");
  return images.reshape({images.size(0), kSide * kSide});
}

Tensor read_labels(const fs::path& path) {
  const Tensor stored = read_idx(path);
  if (stored.dtype() != DType::U8 || stored.rank() != 1) {
    throw file_error(path, "should hold labels, u8 [rows], but holds " + describe(stored));
  }
  const std::int64_t rows = stored.size(0);
  Tensor labels = Tensor::empty({rows}, DType::I32, Device::cpu());
  const auto* in = stored.data<std::uint8_t>();
  auto* out = labels.data<std::int32_t>();
  for (std::int64_t row = 0; row < rows; ++row) {
    if (in[row] >= kClasses) {
      throw file_error(path, text("row ", row, " has label ", int{in[row]}, ", which is not from 0 to 9"));
    }
    out[row] = in[row];
  }
  return labels;
}

/// The training or the test set, whose two files are read on threads of their own.
class PendingSet {
 public:
  PendingSet(const fs::path& folder, const std::string& prefix)
      : images_path_(find_file(folder, prefix + "-images", "idx3")),
        labels_path_(find_file(folder, prefix + "-labels", "idx1")),
        images_(std::async(std::launch::async, read_images, images_path_)),
        labels_(std::async(std::launch::async, read_labels, labels_path_)) {}

  Dataset get() {
    Dataset set{.inputs = images_.get(), .targets = labels_.get(), .input_scale = 1.0F / 255};
    if (set.targets.size(0) != set.rows()) {
      throw file_error(labels_path_, text("holds ", set.targets.size(0), " labels, but ",
                                          images_path_.string(), " holds ", set.rows(), " images"));
    }
    return set;
  }

 private:
  fs::path images_path_;
  fs::path labels_path_;
  std::future<Tensor> images_;
  std::future<Tensor> labels_;
};

}  // namespace

Mnist read_mnist_folder(const fs::path& folder, MnistSource source) {
  PendingSet train(folder, "train");
  PendingSet test(folder, "t10k");
  return {.train = train.get(), .test = test.get(), .source = source, .directory = folder};
}

}  // namespace hl::io
