#include "formats/model/members.hpp"

#include <cmath>
#include <limits>

#include "formats/model/limits.hpp"
#include "layers/model_storage.hpp"
#include "layers/trace.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

// Checking a model takes more than linear time in each of these.
constexpr int kMaxNesting = 8;
constexpr std::size_t kMaxArguments = 16384;

constexpr const char* kInputScale = "input_scale";

Json describe(const LayerDescription& description) {
  Json entry{{"kind", description.kind}};
  if (!description.name.empty()) entry["name"] = description.name;
  if (!description.inputs.empty()) entry["inputs"] = description.inputs;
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
      own.name = entry.value("name", "");
      if (entry.contains("inputs")) {
        for (const Json& input : list_in(entry["inputs"])) own.inputs.push_back(count_in(input));
      }
      if (own.arguments.size() + own.inputs.size() > kMaxArguments)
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

std::string prefix_of(std::size_t member, std::size_t members) {
  return members == 1 ? "" : text("member", member, ".");
}

float input_scale_of(const Archive& archive, const Json& member) {
  return blaming(archive.path(), [&] {
    const double scale = member.value(kInputScale, 1.0);
    if (std::abs(scale) > std::numeric_limits<float>::max()) throw ValueError("its input_scale is too large");
    return static_cast<float>(scale);
  });
}

Sequential get_member(const Archive& archive, const Json& member, const std::string& prefix, Device device) {
  Sequential model = blaming(archive.path(), [&] {
    if (member.value("prefix", prefix) != prefix)
      throw ValueError(text("a member's prefix is not '", prefix, "'"));
    const std::vector<LayerDescription> descriptions = DescriptionReader().read(member.at("layers"));
    try {
      return model_from(descriptions);
    } catch (const ValueError& error) {
      throw file_error(archive.path(),
                       abridged(error.what()));  // Most likely a layer that is not registered.
    }
  });
  ModelStorage::of(model).values = archive.get_parameters(model, prefix);
  for (const ModelStorage::Slot& slot : ModelStorage::of(model).slots) {
    if (const auto* fixed = slot.spec.initialize.target<detail::AsLoaded>())
      *fixed->values = slot.in(ModelStorage::of(model).values).clone();
  }
  ModelStorage::of(model).input_scale() = input_scale_of(archive, member);
  ModelStorage::of(model).place(device, 0);
  return model;
}

}  // namespace

Json layers_of(const Sequential& model) {
  Json entries = Json::array();
  for (const AnyLayer& layer : model.layers()) entries.push_back(describe(layer->description()));
  return entries;
}

void put_models(Archive& archive, const std::vector<Sequential>& models, const Json& extras) {
  Json members = Json::array();
  for (const Sequential& model : models) {
    const std::string prefix = prefix_of(members.size(), models.size());
    Json member = members.empty() ? extras : Json::object();
    member["prefix"] = prefix;
    if (model.input_scale() != 1.0F) member[kInputScale] = model.input_scale();
    member["layers"] = layers_of(model);
    // An objective's only has to be compared with that of the trainer which takes it up.
    if (!ModelStorage::of(model).is_objective) require_loadable(model, member["layers"]);
    archive.put_flat(prefix, model, ModelStorage::of(model).current());
    members.push_back(std::move(member));
  }
  archive.put("members", members);
}

void put_model(Archive& archive, const Sequential& model) { put_models(archive, {model}); }

Json members_in(const Archive& archive) {
  if (!archive.has("members")) {
    throw file_error(archive.path(),
                     "was not written by hotloop and does not list its layers; make the model "
                     "and fill it with load_parameters");
  }
  Json members = archive.get("members");
  blaming(archive.path(), [&] {
    const std::int64_t count = std::ssize(list_in(members));
    if (count < 1 || count > kMaxMembers)
      throw ValueError(text("it lists ", count, " models, and not 1 to ", kMaxMembers));
  });
  return members;
}

std::vector<Sequential> get_models(const Archive& archive, Device device) {
  const Json members = members_in(archive);
  std::vector<Sequential> models;
  for (const Json& member : members)
    models.push_back(get_member(archive, member, prefix_of(models.size(), members.size()), device));
  return models;
}

Json only_member(const Archive& archive) {
  const Json members = members_in(archive);
  if (members.size() > 1)
    throw file_error(archive.path(), text("holds an ensemble of ", members.size(), " models, not one"));
  return members[0];
}

float input_scale_in(const Archive& archive) {
  return archive.has("members") ? input_scale_of(archive, members_in(archive)[0]) : 1.0F;
}

Sequential get_model(const Archive& archive, Device device) {
  return get_member(archive, only_member(archive), "", device);
}

}  // namespace hl::io
