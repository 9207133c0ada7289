#include "formats/model/archive.hpp"

#include <charconv>
#include <iomanip>
#include <set>

#include "layers/model_storage.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr const char* kOurs = "hotloop.";
constexpr const char* kVersionKey = "hotloop.format_version";
constexpr const char* kChecksumKey = "hotloop.checksum";

/// Covers what the file says and not how it is laid out, so that another program may write it anew.
std::string checksum_of(const Safetensors& contents) {
  uLong sum = 0;
  const auto add = [&](std::string_view field) {
    const std::uint64_t size = field.size();
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(&size), sizeof(size));
    if (size > 0) sum = crc32_z(sum, reinterpret_cast<const Bytef*>(field.data()), size);
  };
  for (const auto& [key, value] : contents.metadata) {
    if (!key.starts_with(kOurs) || key == kChecksumKey) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : contents.tensors) {
    add(name);
    add(tensor.dtype);
    add({reinterpret_cast<const char*>(tensor.shape.data()), tensor.shape.size() * sizeof(std::int64_t)});
    add(tensor.bytes);
  }
  return text("crc32:", std::hex, std::setw(8), std::setfill('0'), sum);
}

}  // namespace

Archive::Archive(std::filesystem::path path)
    : path_(std::move(path)), contents_(read_safetensors(path_, kOurs)) {
  auto& metadata = contents_.metadata;
  if (metadata.empty()) return;

  const std::string& stated = metadata[kVersionKey];
  std::int64_t version = 0;
  std::from_chars(stated.data(), stated.data() + stated.size(), version);
  if (version > kFormatVersion) {
    throw file_error(path_, text("is from a newer version of hotloop: it has format version ", version,
                                 ", and this one reads up to ", kFormatVersion));
  }
  if (version < 1) throw file_error(path_, "is damaged: it has no valid format version");
  if (metadata[kChecksumKey] != checksum_of(contents_))
    throw file_error(path_, "is damaged: its contents do not match its checksum");
}

void Archive::save(const std::filesystem::path& path) {
  contents_.metadata[kVersionKey] = text(version_);
  contents_.metadata[kChecksumKey] = checksum_of(contents_);
  try {
    write_safetensors(contents_, path);
  } catch (const Json::type_error&) {
    throw ValueError(text(path.string(), ": cannot be written: a parameter's name is not UTF-8"));
  }
}

bool Archive::has(const std::string& section) const { return contents_.metadata.contains(kOurs + section); }

Json Archive::get(const std::string& section) const {
  if (!has(section)) throw file_error(path_, text("is damaged: it lacks '", kOurs, section, "'"));
  return blaming(path_, [&] { return parse_json(contents_.metadata.at(kOurs + section)); });
}

void Archive::put(const std::string& section, const Json& value) {
  contents_.metadata[kOurs + section] = value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void Archive::put_tensor(const std::string& name, const Tensor& values) {
  contents_.tensors[name] = StoredTensor::of(values.to(Device::cpu()));
}

const StoredTensor& Archive::stored(const std::string& name, const Shape& shape) const {
  const auto found = contents_.tensors.find(name);
  if (found == contents_.tensors.end()) throw file_error(path_, text("has no tensor '", name, "'"));
  const StoredTensor& own = found->second;
  if (own.shape != shape)
    throw file_error(
        path_, text("'", name, "' is ", to_string(own.shape), ", but the model needs ", to_string(shape)));
  if (!own.holds_floats())
    throw file_error(path_, text("'", name, "' is ", own.dtype, ", not F32, F16, BF16 or F64"));
  return own;
}

Tensor Archive::get_tensor(const std::string& name, const Shape& shape) const {
  return stored(name, shape).values().reshape(shape);
}

void Archive::put_flat(std::string_view prefix, const Sequential& model, const Tensor& flat) {
  const Tensor host = flat.to(Device::cpu());
  for (const ModelStorage::Slot& slot : ModelStorage::of(model).slots)
    put_tensor(text(prefix, slot.spec.name), slot.in(host));
}

Tensor Archive::get_flat(std::string_view prefix, const Sequential& model) const {
  const ModelStorage& storage = ModelStorage::of(model);
  for (const ModelStorage::Slot& slot : storage.slots)
    static_cast<void>(stored(text(prefix, slot.spec.name), slot.spec.shape));
  Tensor flat = Tensor::zeros({storage.count}, DType::F32, Device::cpu());
  for (const ModelStorage::Slot& slot : storage.slots)
    slot.in(flat).copy_from(get_tensor(text(prefix, slot.spec.name), slot.spec.shape));
  return flat;
}

Tensor Archive::get_parameters(const Sequential& model, std::string_view prefix) const {
  Tensor flat = get_flat(prefix, model);
  std::set<std::string_view> known;
  for (const ModelStorage::Slot& slot : ModelStorage::of(model).slots) known.insert(slot.spec.name);
  for (const auto& [name, tensor] : contents_.tensors) {
    if (!name.starts_with(prefix) || known.contains(std::string_view(name).substr(prefix.size()))) continue;
    if (name.starts_with(kTrainingPrefix) || name.ends_with(".num_batches_tracked")) continue;
    throw file_error(path_, text("has a tensor '", name, "', for which the model has no place"));
  }
  return flat;
}

}  // namespace hl::io
