#include "hotloop/sequential.hpp"

#include "layers/container.hpp"
#include "layers/model_storage.hpp"

namespace hl {

AnyLayer AnyLayer::nested(const Sequential& model) { return Nested(model.layers(), model.storage_); }

Sequential::Sequential(std::initializer_list<AnyLayer> layers) {
  // `Sequential copy{model}` comes here, and is a copy like any other.
  const auto* only = layers.size() == 1 ? dynamic_cast<const Nested*>(&**layers.begin()) : nullptr;
  storage_ = only != nullptr && only->source() ? only->source() : std::make_shared<ModelStorage>(layers);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is public.
Sequential::Sequential(std::vector<AnyLayer> layers) : storage_(std::make_shared<ModelStorage>(layers)) {}

const std::vector<AnyLayer>& Sequential::layers() const noexcept { return storage_->layers; }
std::int64_t Sequential::input_width() const noexcept { return storage_->widths.front(); }
std::int64_t Sequential::output_width() const noexcept { return storage_->widths.back(); }
float Sequential::input_scale() const noexcept { return storage_->input_scale(); }
bool Sequential::has_parameters() const noexcept { return storage_->values.defined(); }

void Sequential::initialize(std::uint64_t seed, Device device) const { storage_->draw(seed, device); }

std::vector<Parameter> Sequential::parameters() const {
  const Tensor& flat = storage_->current();
  std::vector<Parameter> result;
  for (const ModelStorage::Slot& slot : storage_->slots)
    result.push_back({slot.spec.name, slot.in(flat), slot.spec.role});
  return result;
}

Sequential Sequential::clone() const {
  const Tensor& flat = storage_->current();
  Sequential copy(layers());
  copy.storage_->assign(flat, flat.device());
  copy.storage_->input_scale() = input_scale();
  return copy;
}

}  // namespace hl
