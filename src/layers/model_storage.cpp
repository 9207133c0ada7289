#include "layers/model_storage.hpp"

#include <algorithm>
#include <set>

#include "graph/differentiate.hpp"
#include "graph/passes.hpp"
#include "hotloop/error.hpp"
#include "layers/traced.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

ModelStorage::ModelStorage(const Layers& chain) : layers(chain) {
  if (const Untraced* waiting = untraced_in(chain)) {
    const std::optional<std::int64_t> width = input_width_of(chain);
    if (!width) waiting->refuse();
    layers = bound(chain, {*width});
  }
  const auto* first = layers.empty() ? nullptr : dynamic_cast<const Traced*>(&*layers[0]);
  is_objective = first != nullptr && first->is_objective();
  gives_rows = first == nullptr || first->has_rows();
  std::size_t slot = 0;
  find_parts(layers, [](std::size_t i) { return i == 0; }, slot);
  if (!parts_.empty()) layers = rebuilt(layers, std::identity());

  const Nested whole(layers);
  graph = graph_of(whole, whole.input_width().value_or(0));
  if (graph.is_traced) graph::narrow_input(graph);
  widths.push_back(graph.width(graph.input));
  for (const graph::Node& node : graph.nodes) widths.push_back(graph.width(node.outputs[0]));

  for (std::size_t i = 0; i < layers.size(); ++i) {
    std::set<std::string> names;
    for (ParameterSpec& spec : layers[i]->parameters()) {
      if (!spec.initialize)
        throw ValueError(text(layers[i]->name(), ": parameter '", spec.name, "' has no initializer"));
      if (!names.insert(spec.name).second)
        throw ValueError(text(layers[i]->name(), ": two parameters are named '", spec.name, "'"));
      const std::int64_t size = checked_count(layers[i]->name(), spec.shape);
      if (!is_objective) spec.name = text(i, ".", spec.name);
      slots.push_back({std::move(spec), count, size});
      count = checked_count("Sequential", {slots.back().end()});
    }
  }
  for (const graph::Node& node : graph.nodes) {
    if (node.as<graph::GridLookup>() == nullptr) continue;
    slots.at(std::ranges::find(graph.parameters, node.inputs[1]) - graph.parameters.begin()).is_sparse = true;
  }
  if (!graph.is_traced) return;
  const std::vector<bool> reached = graph::reached_parameters(graph);
  for (std::size_t i = 0; i < slots.size(); ++i) slots[i].gets_gradient = reached[i];
}

void ModelStorage::find_parts(const Layers& chain, const std::function<bool(std::size_t)>& leads,
                              std::size_t& slot) {
  const auto add = [&](const Part& part) {
    if (std::ranges::count(parts_, part.model, &Part::model) > 0)
      throw ValueError("Sequential: holds the same model twice; nest a clone() of it in one of the places");
    parts_.push_back(part);
  };
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const AnyLayer& layer = chain[i];
    const auto* nested = dynamic_cast<const Nested*>(&*layer);
    if (nested != nullptr && nested->source()) {
      add({nested->source(), slot});
      for (const Part& inner : nested->source()->parts_) add({inner.model, slot + inner.first_slot});
      if (leader_ == nullptr && leads(i)) leader_ = nested->source().get();
      slot += nested->source()->slots.size();
    } else if (const detail::Container* container = as_container(layer)) {
      const auto* traced = dynamic_cast<const Traced*>(container);
      find_parts(
          container->layers(),
          [&](std::size_t inner) { return traced != nullptr && leads(i) && traced->feeds(inner); }, slot);
      slot += traced != nullptr ? traced->own_parameters() : 0;
    } else {
      slot += layer->parameters().size();
    }
  }
}

std::vector<Tensor> ModelStorage::views(const Tensor& flat) const {
  std::vector<Tensor> result;
  result.reserve(slots.size());
  for (const Slot& slot : slots) result.push_back(slot.in(flat));
  return result;
}

Tensor ModelStorage::stretch_of(const Part& part, const Tensor& flat) const {
  const std::int64_t begin = part.first_slot < slots.size() ? slots[part.first_slot].offset : count;
  return flat.slice(0, begin, begin + part.model->count);
}

Tensor ModelStorage::stretch_of(const ModelStorage& model, const Tensor& flat) const {
  const auto part = std::ranges::find(parts_, &model, [](const Part& own) { return own.model.get(); });
  return part != parts_.end() ? stretch_of(*part, flat) : &model == this ? flat : Tensor();
}

Tensor ModelStorage::buffer_on(Device device) const {
  return values.defined() && values.device() == device ? values : lasting_zeros({count}, DType::F32, device);
}

void ModelStorage::hold(const Tensor& flat) {
  Stream::current(flat.device()).synchronize();
  values = flat;
  for (const Part& part : parts_) part.model->values = stretch_of(part, flat);
}

void ModelStorage::place(Device device, std::uint64_t seed) {
  if (values.defined() && values.device() == device && !has_strays()) return;
  const Tensor target = buffer_on(device);
  if (!values.defined()) draw_into(target, seed);
  move_into(target);
}

void ModelStorage::move_into(const Tensor& flat) {
  const auto fetch = [](const Tensor& to, const Tensor& from) {
    if (from.defined() && from.raw_data() != to.raw_data()) to.copy_from(from);
  };
  fetch(flat, values);
  for (const Part& part : parts_) fetch(stretch_of(part, flat), part.model->values);
  hold(flat);
}

const Tensor& ModelStorage::current() {
  const std::optional<Device> own = device();
  place(own ? *own : Device::automatic(), 0);
  return values;
}

void ModelStorage::assign(const Tensor& flat, Device device) {
  const Tensor target = buffer_on(device);
  target.copy_from(flat);
  hold(target);
}

void ModelStorage::draw(std::uint64_t seed, Device device) {
  const Tensor target = buffer_on(device);
  draw_into(target, seed);
  hold(target);
  input_scale() = 1.0F;
}

void ModelStorage::draw_into(const Tensor& flat, std::uint64_t seed) const {
  for (std::size_t i = 0; i < slots.size(); ++i)
    slots[i].spec.initialize(slots[i].in(flat), math::derive_seed(seed, i));
}

std::optional<Device> ModelStorage::device() const {
  if (values.defined()) return values.device();
  for (const Part& part : parts_) {
    if (part.model->values.defined()) return part.model->values.device();
  }
  return std::nullopt;
}

bool ModelStorage::has_strays() const {
  return std::ranges::any_of(parts_, [&](const Part& part) {
    return part.model->values.raw_data() != stretch_of(part, values).raw_data();
  });
}

float& ModelStorage::input_scale() { return leader_ != nullptr ? leader_->input_scale() : input_scale_; }

}  // namespace hl
