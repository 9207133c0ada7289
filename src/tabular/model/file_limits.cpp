#include "tabular/model/file_limits.hpp"

#include "formats/model/limits.hpp"
#include "formats/model/members.hpp"
#include "layers/model_storage.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// A tensor's name, type, shape and offsets take no more.
constexpr std::int64_t kBytesForATensor = 120;

/// A section is stored as a string, and so has its quotes escaped.
std::int64_t bytes_as_section(const std::string& json) { return std::ssize(line_of(json)); }

}  // namespace

std::int64_t header_bytes_of(const Encoder& encoder) { return bytes_as_section(encoder.to_json()); }

void require_storable(const Sequential& network, const FileExtras& extras) {
  const Json described = layers_of(network);
  std::int64_t layers = std::ssize(described);
  for (const Json& layer : described) layers += std::ssize(layer.value("layers", Json::array()));
  if (layers > kMaxLayers) {
    throw ValueError(text("--hidden makes a network of ", layers,
                          " layers, counting activations, norms and dropout: more layers than the limit of ",
                          kMaxLayers, " in a model file"));
  }
  std::int64_t member_bytes = bytes_as_section(described.dump());
  member_bytes += std::ssize(ModelStorage::of(network).slots) * extras.copies * kBytesForATensor;
  const std::int64_t bytes = extras.members * member_bytes + extras.header_bytes;
  if (bytes > kMaxModelHeaderBytes) {
    throw ValueError(text("the model file's header would take about ", bytes, " bytes, past the limit of ",
                          kMaxModelHeaderBytes, "; lower ",
                          extras.members > 1 ? "--ensemble, the depth of --hidden, " : "",
                          "--numeric-bins or --max-categories"));
  }
}

}  // namespace hl::io
