#include "formats/model/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "formats/half.hpp"
#include "formats/model/header.hpp"
#include "formats/model/limits.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "values are copied as they lie in memory");
constexpr std::size_t kMaxAxes = 16;
/// Those that hotloop does not write. Its own are as many as an ensemble has.
constexpr std::int64_t kMaxOtherTensors = 1 << 15;

struct Extent {
  std::int64_t begin;
  std::int64_t end;
  std::string_view name;

  auto operator<=>(const Extent&) const = default;
};

std::int64_t bytes_for(const std::string& name, const StoredTensor& tensor) {
  static const std::map<std::string, std::int64_t> sizes{
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"U16", 2}, {"I16", 2}, {"F16", 2},
      {"BF16", 2}, {"U32", 4}, {"I32", 4}, {"F32", 4},     {"U64", 8},     {"I64", 8}, {"F64", 8}};
  const auto size = sizes.find(tensor.dtype);
  if (size == sizes.end()) throw ValueError(text("'", name, "' has the unknown type '", tensor.dtype, "'"));
  std::int64_t bytes = size->second;
  for (const std::int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) throw ValueError(text("'", name, "' is too large"));
  }
  return bytes;
}

/// Fills in all but the tensors' bytes, and says where those lie, in order.
std::vector<Extent> parse_header(std::streambuf& source, std::int64_t header_bytes, std::int64_t data_bytes,
                                 std::string_view prefix, Safetensors& contents) {
  std::vector<Extent> extents;
  std::int64_t others = 0;
  const auto add_tensor = [&](const std::string& name, const Json& entry, bool after_metadata) {
    if (!entry.is_object() || entry.size() != 3 || list_in(entry.at("shape")).size() > kMaxAxes)
      throw ValueError(text("'", name, "' is not described as a tensor"));
    const auto [place, is_new] = contents.tensors.try_emplace(name);
    if (!is_new) throw ValueError(text("two tensors are named '", name, "'"));
    StoredTensor& tensor = place->second;
    entry.at("dtype").get_to(tensor.dtype);
    for (const Json& extent : entry.at("shape")) tensor.shape.push_back(count_in(extent));
    const Json& offsets = entry.at("data_offsets");
    extents.push_back({count_in(offsets.at(0)), count_in(offsets.at(1)), place->first});
    const std::int64_t bytes = bytes_for(name, tensor);
    if (offsets.size() != 2 || extents.back().end - extents.back().begin != bytes)
      throw ValueError(text("the size of '", name, "' does not fit its shape"));
    if (bytes > data_bytes) throw ValueError("it is truncated, or its tensors overlap");
    data_bytes -= bytes;
    // The long lists of names, those of members and of training, sort after the metadata.
    const bool may_be_ours =
        after_metadata && bytes > 0 && tensor.dtype == "F32" && name.find('.') != std::string::npos;
    if (!may_be_ours && ++others > kMaxOtherTensors)
      throw ValueError(text("more tensors than the limit of ", kMaxOtherTensors));
  };
  contents.metadata = read_safetensors_header(source, header_bytes, prefix, add_tensor);
  std::ranges::sort(extents);
  std::int64_t next = 0;
  for (const Extent& extent : extents) {
    if (extent.begin != next) throw ValueError(text("'", extent.name, "' overlaps or follows a hole"));
    next = extent.end;
  }
  if (data_bytes > 0) throw ValueError(text(data_bytes, " bytes follow its last tensor"));
  return extents;
}

template <class Stored, class Convert>
void convert(const std::string& bytes, float* out, Convert one) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Stored)) {
    Stored value;
    std::memcpy(&value, &bytes[at], sizeof(value));
    *out++ = one(value);
  }
}

}  // namespace

StoredTensor StoredTensor::of(const Tensor& values) {
  StoredTensor stored{"F32", values.shape(), std::string(static_cast<std::size_t>(values.numel()) * 4, '\0')};
  const std::vector<float> host = values.to_vector();
  if (!host.empty()) std::memcpy(stored.bytes.data(), host.data(), stored.bytes.size());
  return stored;
}

bool StoredTensor::holds_floats() const {
  return dtype == "F32" || dtype == "F16" || dtype == "BF16" || dtype == "F64";
}

Tensor StoredTensor::values() const {
  Tensor result = Tensor::empty(shape, DType::F32, Device::cpu());
  auto* out = result.data<float>();
  if (dtype == "F32") convert<float>(bytes, out, [](float x) { return x; });
  if (dtype == "F64") convert<double>(bytes, out, [](double x) { return static_cast<float>(x); });
  if (dtype == "F16") convert<std::uint16_t>(bytes, out, from_half);
  if (dtype == "BF16")
    convert<std::uint16_t>(bytes, out, [](std::uint32_t x) { return std::bit_cast<float>(x << 16U); });
  return result;
}

Safetensors read_safetensors(const fs::path& path, std::string_view prefix) {
  std::error_code error;
  static_cast<void>(fs::file_size(path, error));  // Opening a pipe would wait.
  if (error) throw file_error(path, "cannot be read: " + error.message());
  // The size is taken from the open file, because a training run may replace it at any time.
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) throw file_error(path, "cannot be read: " + std::generic_category().message(errno));
  std::int64_t left = file.tellg();
  file.seekg(0);
  const auto take = [&](std::int64_t count) {
    std::string bytes(static_cast<std::size_t>(count), '\0');
    if (!file.read(bytes.data(), count)) throw file_error(path, "cannot be read to its end");
    left -= count;
    return bytes;
  };

  if (left < 10) throw file_error(path, left == 0 ? "is empty" : "is truncated, or is not a model file");
  const std::string start = take(8);
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, start.data(), sizeof(header_bytes));
  if (start.starts_with("PK\3\4") && file.peek() != '{') {
    throw file_error(path,
                     "is a zip archive, not a model file; save from PyTorch with "
                     "safetensors.torch.save_file(model.state_dict(), path)");
  }
  if (file.peek() != '{') throw file_error(path, "is damaged, or is not a model file (safetensors)");
  if (header_bytes > kMaxModelHeaderBytes) {
    throw file_error(path, text("is damaged, or is not a model file: its header is past the limit of ",
                                kMaxModelHeaderBytes, " bytes"));
  }

  Safetensors contents;
  const auto size = static_cast<std::int64_t>(header_bytes);
  if (size > left) throw file_error(path, "is truncated or damaged: it is shorter than its header says");
  try {
    const auto parse = [&] { return parse_header(*file.rdbuf(), size, left - size, prefix, contents); };
    for (const Extent& extent : blaming(path, parse))
      contents.tensors[std::string(extent.name)].bytes = take(extent.end - extent.begin);
  } catch (const std::ios_base::failure&) {
    throw file_error(path, "cannot be read to its end");
  }
  return contents;
}

void write_safetensors(const Safetensors& contents, const fs::path& path) {
  Json entries{{kMetadata, contents.metadata}};
  std::size_t size = 0;
  for (const auto& [name, tensor] : contents.tensors) {
    const std::size_t end = size + tensor.bytes.size();
    entries[name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {size, end}}};
    size = end;
  }
  std::string header = entries.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');  // Aligns the values for readers that map the file.
  const std::uint64_t header_bytes = header.size();
  if (header_bytes > kMaxModelHeaderBytes)
    throw file_error(path, text("cannot be written: its header would pass ", kMaxModelHeaderBytes, " bytes"));

  std::string bytes(reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes));
  bytes.reserve(bytes.size() + header.size() + size);
  bytes += header;
  for (const auto& [name, tensor] : contents.tensors) bytes += tensor.bytes;
  write_atomically(path, bytes);
}

}  // namespace hl::io
