// Makes layers from their descriptions.
#include <cmath>
#include <map>
#include <mutex>

#include "hotloop/error.hpp"
#include "layers/activation.hpp"
#include "layers/traced.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using Maker = std::function<AnyLayer(const LayerDescription&)>;

double number(const LayerDescription& description, std::size_t index) {
  if (index >= description.arguments.size())
    throw ValueError(text(description.kind, ": argument ", index, " is missing"));
  return description.arguments[index];
}

std::int64_t whole(const LayerDescription& description, std::size_t index) {
  const double value = number(description, index);
  if (!(std::abs(value) < 0x1p53) || value != std::floor(value)) {
    throw ValueError(text(description.kind, ": argument ", index, " must be a whole number, but is ", value));
  }
  return static_cast<std::int64_t>(value);
}

template <class L>
AnyLayer plain(const LayerDescription& /*description*/) {
  return L();
}
template <class L>
AnyLayer norm(const LayerDescription& description) {
  return L(whole(description, 0), number(description, 1));
}

AnyLayer linear(const LayerDescription& own) {
  return Linear(whole(own, 0), whole(own, 1), {.bias = whole(own, 2) != 0});
}
AnyLayer dropout(const LayerDescription& own) { return Dropout(number(own, 0)); }
AnyLayer batch_norm(const LayerDescription& own) {
  return BatchNorm(whole(own, 0), {number(own, 1), number(own, 2)});
}
AnyLayer fourier(const LayerDescription& own) {
  return FourierFeatures(whole(own, 0), whole(own, 1), number(own, 2));
}

AnyLayer hash_grid(const LayerDescription& own) {
  const std::int64_t interpolation = whole(own, 6);
  if (interpolation != 0 && interpolation != 1)
    throw ValueError(text("HashGrid: the interpolation must be 0 or 1, but is ", interpolation));
  return HashGrid(whole(own, 0), {whole(own, 1), whole(own, 2), whole(own, 3), whole(own, 4), number(own, 5),
                                  static_cast<Interpolation>(interpolation)});
}

AnyLayer embedding(const LayerDescription& own) {
  std::vector<CategoricalColumn> columns;
  for (std::size_t i = 1; i < own.arguments.size(); i += 3)
    columns.push_back({whole(own, i), whole(own, i + 1), whole(own, i + 2)});
  return Embedding(whole(own, 0), columns);
}

template <class L>
AnyLayer container(const LayerDescription& own) {
  std::vector<AnyLayer> layers;
  layers.reserve(own.layers.size());
  for (const LayerDescription& inner : own.layers) layers.push_back(make_layer(inner));
  return L(layers);
}

AnyLayer objective(const LayerDescription& /*own*/) {
  throw ValueError(
      "it is the checkpoint of an objective, not a model: use load_checkpoint, and save each model apart");
}

template <class... Functions>
std::map<std::string, Maker> makers_with(math::TypeList<Functions...> /*activations*/) {
  return {{Functions::kName, detail::ActivationMath::layer}...,
          {"BatchNorm", batch_norm},
          {"Dropout", dropout},
          {"Embedding", embedding},
          {"FourierFeatures", fourier},
          {"LayerNorm", norm<LayerNorm>},
          {"Linear", linear},
          {"LogSoftmax", plain<LogSoftmax>},
          {"RMSNorm", norm<RMSNorm>},
          {"Residual", container<Residual>},
          {Nested::kKind, container<Nested>},
          {Traced::kKind, Traced::from},
          {Traced::kObjectiveKind, objective},
          {"Softmax", plain<Softmax>}};
}

const std::map<std::string, Maker>& built_in() {
  static const std::map<std::string, Maker> makers = makers_with(math::Activations{});
  return makers;
}

struct Registry {
  std::mutex mutex;
  std::map<std::string, Maker> makers = built_in();

  // Programs may have a layer of their own by this name, which then takes its place.
  Registry() { makers["HashGrid"] = hash_grid; }

  static Registry& get() {
    static Registry registry;
    return registry;
  }
};

}  // namespace

void register_layer(const std::string& kind, Maker make) {
  if (built_in().contains(kind)) throw ValueError(text("register_layer: '", kind, "' is a built-in layer"));
  if (!make) throw ValueError(text("register_layer: '", kind, "' was given no function"));
  const std::scoped_lock lock(Registry::get().mutex);
  Registry::get().makers[kind] = std::move(make);
}

AnyLayer make_layer(const LayerDescription& description) {
  std::unique_lock lock(Registry::get().mutex);
  const auto found = Registry::get().makers.find(description.kind);
  if (found == Registry::get().makers.end()) {
    throw ValueError(text("the layer '", description.kind,
                          "' is not registered; call register_layer or register_activation first"));
  }
  const Maker make = found->second;
  lock.unlock();
  try {
    return make(description);
  } catch (const std::logic_error& error) {  // As from arguments.at().
    throw ValueError(text("the layer '", description.kind, "' cannot be made from its ",
                          description.arguments.size(), " arguments: ", error.what()));
  }
}

}  // namespace hl
