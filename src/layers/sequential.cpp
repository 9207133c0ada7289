#include "hotloop/sequential.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "hotloop/layers.hpp"
#include "layers/chain.hpp"
#include "layers/model_storage.hpp"
#include "math/random.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

std::vector<std::int64_t> widths_of(const std::vector<AnyLayer>& layers) {
  const std::optional<std::int64_t> width = chain::input_width(layers);
  if (!width) throw ValueError("Sequential: needs a layer that fixes its width, such as Linear");
  for (std::size_t i = 1; i < layers.size(); ++i) {
    if (dynamic_cast<const Embedding*>(&*layers[i]) == nullptr) continue;
    throw ValueError(text("Sequential: layer ", i, ", ", layers[i]->name(), ", must be the first"));
  }
  return chain::widths("Sequential", layers, *width);
}

}  // namespace

Tensor lasting_zeros(Shape shape, DType dtype, Device device) {
  const Stream default_stream = Stream::wrap(nullptr, device);
  const StreamScope scope(default_stream);
  Tensor zeros = Tensor::zeros(std::move(shape), dtype, device);
  default_stream.synchronize();
  return zeros;
}

ModelStorage::ModelStorage(std::vector<AnyLayer> chain)
    : layers(std::move(chain)), widths(widths_of(layers)) {
  for (const AnyLayer& layer : layers) {
    std::vector<Slot>& own = slots.emplace_back();
    for (ParameterSpec& spec : layer->parameters()) {
      if (!spec.initialize)
        throw ValueError(text(layer->name(), ": parameter '", spec.name, "' has no initializer"));
      const std::int64_t size = checked_count(layer->name(), spec.shape);
      std::string name = text(slots.size() - 1, ".", spec.name);
      if (std::ranges::count(own, name, &Slot::name) > 0)
        throw ValueError(text(layer->name(), ": two parameters are named '", spec.name, "'"));
      own.push_back({std::move(spec), std::move(name), 0, size});
    }
  }
  for (const Role role : {Role::Trained, Role::Tracked, Role::Fixed}) {
    for (std::vector<Slot>& own : slots) {
      for (Slot& slot : own) {
        if (slot.spec.role != role) continue;
        slot.offset = count;
        count = checked_count("Sequential", {slot.end()});
      }
    }
  }
}

std::vector<Tensor> ModelStorage::views(std::size_t layer, const Tensor& flat) const {
  std::vector<Tensor> result;
  for (const Slot& slot : slots[layer]) {
    result.push_back(flat.slice(0, slot.offset, slot.offset + slot.count).reshape(slot.spec.shape));
  }
  return result;
}

void ModelStorage::draw(std::uint64_t seed, Device device) {
  const Tensor target =
      values.defined() && values.device() == device ? values : lasting_zeros({count}, DType::F32, device);
  draw_into(target, seed);
  Stream::current(device).synchronize();
  values = target;
  input_scale = 1.0F;
}

void ModelStorage::draw_into(const Tensor& flat, std::uint64_t seed) const {
  std::uint64_t drawn = 0;
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    const std::vector<Tensor> parameters = views(layer, flat);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      slots[layer][i].spec.initialize(parameters[i], math::derive_seed(seed, drawn++));
    }
  }
}

void ModelStorage::place(Device device, std::uint64_t seed) {
  if (!values.defined()) return draw(seed, device);
  if (values.device() == device) return;
  const Tensor moved = lasting_zeros({count}, DType::F32, device);
  moved.copy_from(values);
  values = moved;
}

Sequential::Sequential(std::initializer_list<AnyLayer> layers) : Sequential(std::vector<AnyLayer>(layers)) {}
Sequential::Sequential(std::vector<AnyLayer> layers)
    : storage_(std::make_shared<ModelStorage>(std::move(layers))) {}

const std::vector<AnyLayer>& Sequential::layers() const noexcept { return storage_->layers; }
std::int64_t Sequential::input_width() const noexcept { return storage_->widths.front(); }
std::int64_t Sequential::output_width() const noexcept { return storage_->widths.back(); }
float Sequential::input_scale() const noexcept { return storage_->input_scale; }

void Sequential::initialize(std::uint64_t seed, Device device) const { storage_->draw(seed, device); }

std::vector<Parameter> Sequential::parameters() const {
  if (!storage_->values.defined()) initialize(0);
  std::vector<Parameter> result;
  for (std::size_t layer = 0; layer < layers().size(); ++layer) {
    const std::vector<Tensor> values = storage_->views(layer, storage_->values);
    for (std::size_t i = 0; i < values.size(); ++i) {
      result.push_back({storage_->slots[layer][i].name, values[i], storage_->slots[layer][i].spec.role});
    }
  }
  return result;
}

Sequential Sequential::clone() const {
  if (!storage_->values.defined()) initialize(0);
  Sequential copy(layers());
  const Device device = storage_->values.device();
  copy.storage_->values = lasting_zeros({storage_->count}, DType::F32, device);
  copy.storage_->values.copy_from(storage_->values);
  copy.storage_->input_scale = storage_->input_scale;
  Stream::current(device).synchronize();
  return copy;
}

}  // namespace hl
