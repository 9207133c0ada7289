#include "tabular/search/ensemble.hpp"

#include <algorithm>
#include <set>

#include "formats/model/json.hpp"
#include "hotloop/layers.hpp"

namespace hl::io {
namespace {

Encoder with_all_features(const std::vector<EncodedNetwork>& members) {
  Json united = parse_json(members[0].encoder.to_json());
  for (const EncodedNetwork& member : members) {
    const Json columns = parse_json(member.encoder.to_json())["columns"];
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (!columns[i].contains("features")) continue;
      Json& features = united["columns"][i].at("features");
      std::set<Json> known(features.begin(), features.end());
      for (const Json& feature : columns[i]["features"]) {
        if (known.insert(feature).second) features.push_back(feature);
      }
    }
  }
  return Encoder::from_json(united.dump());
}

Sequential widened(const EncodedNetwork& member, const std::vector<Feature>& all) {
  const std::vector<Parameter> before = member.network.parameters();
  std::vector<AnyLayer> layers = member.network.layers();
  layers[0] = Linear(std::ssize(all), before[0].value.size(0));
  const Sequential network(std::move(layers));
  network.initialize(0, Device::cpu());
  const std::vector<Parameter> after = network.parameters();
  for (std::size_t i = 1; i < after.size(); ++i) after[i].value.copy_from(before[i].value);

  after[0].value.fill(0.0);
  std::int64_t from = 0;
  for (const Feature& feature : member.encoder.features()) {
    const auto of_its_column = std::ranges::equal_range(all, feature.column, {}, &Feature::column);
    const std::int64_t to = std::ranges::find(of_its_column, feature) - all.begin();
    after[0].value.slice(1, to, to + 1).copy_from(before[0].value.slice(1, from, from + 1));
    ++from;
  }
  return network;
}

}  // namespace

TableModel ensemble_of(const std::vector<EncodedNetwork>& members) {
  const Encoder encoder = with_all_features(members);
  std::vector<Sequential> networks;
  networks.reserve(members.size());
  for (const EncodedNetwork& member : members) networks.push_back(widened(member, encoder.features()));
  return {encoder, networks};
}

}  // namespace hl::io
