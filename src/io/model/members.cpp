#include "io/model/members.hpp"

#include "layers/model_storage.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

// Checking a model takes more than linear time in each of these.
constexpr int kMaxNesting = 8;
constexpr std::size_t kMaxLayers = 4096;
constexpr std::size_t kMaxArguments = 16384;

Json describe(const LayerDescription& description) {
  Json entry{{"kind", description.kind}};
  for (const double argument : description.arguments) entry["arguments"].push_back(json_of(argument));
  for (const LayerDescription& inner : description.layers) entry["layers"].push_back(describe(inner));
  return entry;
}

class DescriptionReader {
 public:
  std::vector<LayerDescription> read(const Json& entries, int nesting = 0) {
    if (nesting > kMaxNesting) throw ValueError(text("layers nest deeper than the limit of ", kMaxNesting));
    std::vector<LayerDescription> descriptions;
    for (const Json& entry : list_in(entries)) {
      if (++layers_ > kMaxLayers) throw ValueError(text("more layers than the limit of ", kMaxLayers));
      LayerDescription own{entry.at("kind").get<std::string>()};
      if (entry.contains("arguments")) {
        for (const Json& argument : list_in(entry["arguments"])) own.arguments.push_back(number_in(argument));
      }
      if (own.arguments.size() > kMaxArguments)
        throw ValueError(text(own.kind, ": more arguments than the limit of ", kMaxArguments));
      if (entry.contains("layers")) own.layers = read(entry["layers"], nesting + 1);
      descriptions.push_back(std::move(own));
    }
    return descriptions;
  }

 private:
  std::size_t layers_ = 0;
};

/// It has no parameters yet, and so takes no memory.
Sequential model_from(const std::vector<LayerDescription>& descriptions) {
  std::vector<AnyLayer> layers;
  layers.reserve(descriptions.size());
  for (const LayerDescription& description : descriptions) layers.push_back(make_layer(description));
  return Sequential(std::move(layers));
}

std::vector<std::pair<std::string, Shape>> shapes_of(const Layer& layer) {
  std::vector<std::pair<std::string, Shape>> shapes;
  for (const ParameterSpec& spec : layer.parameters()) shapes.emplace_back(spec.name, spec.shape);
  return shapes;
}

void require_loadable(const Sequential& model, const Json& entries) {
  const std::string written = entries.dump(-1, ' ', false, Json::error_handler_t::replace);
  const Sequential again = model_from(DescriptionReader().read(parse_json(written)));
  for (std::size_t i = 0; i < model.layers().size(); ++i) {
    const Layer& made = *again.layers()[i];
    if (describe(made.description()) == entries[i] && shapes_of(made) == shapes_of(*model.layers()[i]))
      continue;
    throw ValueError(text("layer ", i, ", ", model.layers()[i]->name(),
                          ", cannot be saved: its description makes a different layer, ", made.name()));
  }
}

}  // namespace

Json layers_of(const Sequential& model) {
  Json entries = Json::array();
  for (const AnyLayer& layer : model.layers()) entries.push_back(describe(layer->description()));
  return entries;
}

void put_model(Archive& archive, const Sequential& model, Json extras) {
  extras["prefix"] = "";
  require_loadable(model, extras["layers"] = layers_of(model));
  if (!model.storage().values.defined()) model.initialize(0);
  archive.put("members", Json::array({std::move(extras)}));
  archive.put_flat("", model, model.storage().values);
}

Json only_member(const Archive& archive) {
  if (!archive.has("members")) {
    throw file_error(archive.path(),
                     "was not written by hotloop and does not list its layers; make the model "
                     "and fill it with load_parameters");
  }
  const Json members = archive.get("members");
  return blaming(archive.path(), [&] {
    if (list_in(members).size() > 1)
      throw file_error(archive.path(), text("holds an ensemble of ", members.size(), " models, not one"));
    return members.at(0);
  });
}

Sequential get_model(const Archive& archive, Device device) {
  const Json member = only_member(archive);
  Sequential model = blaming(archive.path(), [&] {
    const std::vector<LayerDescription> descriptions = DescriptionReader().read(member.at("layers"));
    try {
      return model_from(descriptions);
    } catch (const ValueError& error) {
      throw file_error(archive.path(), error.what());  // Most likely a layer that is not registered.
    }
  });
  model.storage().values = archive.get_parameters(model);
  model.storage().place(device, 0);
  return model;
}

}  // namespace hl::io
