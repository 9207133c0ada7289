#include "tabular/search/ensemble.hpp"

#include <algorithm>
#include <set>

#include "formats/model/json.hpp"
#include "hotloop/layers.hpp"

namespace hl::io {
namespace {

Encoder with_all_features(const std::vector<EncodedNetwork>& members) {
  Json united = parse_json(members[0].encoder.to_json());
  std::set<const void*> seen{&members[0].encoder.features()};
  for (const EncodedNetwork& member : members) {
    if (!seen.insert(&member.encoder.features()).second) continue;
    const Json own = parse_json(member.encoder.to_json());
    united["version"] = std::max(united["version"], own["version"]);
    const Json& columns = own["columns"];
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
  const Tensor& trained = before[0].value;
  const std::int64_t width = trained.size(1);
  const auto* source = trained.data<float>();
  auto* target = after[0].value.data<float>();
  std::int64_t from = 0;
  for (const Feature& feature : member.encoder.features()) {
    const auto of_its_column = std::ranges::equal_range(all, feature.column, {}, &Feature::column);
    const std::int64_t to = std::ranges::find(of_its_column, feature) - all.begin();
    const auto gain = static_cast<float>(member.gains.empty() ? 1.0 : member.gains[from]);
    for (std::int64_t row = 0; row < trained.size(0); ++row)
      target[row * std::ssize(all) + to] = gain * source[row * width + from];
    ++from;
  }
  return network;
}

}  // namespace

TableModel ensemble_of(const std::vector<EncodedNetwork>& members, std::vector<double> weights) {
  const Encoder encoder = with_all_features(members);
  std::vector<Sequential> networks;
  networks.reserve(members.size());
  for (const EncodedNetwork& member : members) networks.push_back(widened(member, encoder.features()));
  return {encoder, networks, std::move(weights)};
}

}  // namespace hl::io
