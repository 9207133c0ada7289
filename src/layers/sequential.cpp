#include "hotloop/sequential.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "layers/model_storage.hpp"
#include "math/random.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// In elements: even the bf16 copy of a parameter starts on the 256 bytes that cuBLAS likes.
constexpr std::int64_t kSlotAlignment = 128;

std::string describe(const std::vector<AnyLayer>& layers, std::size_t index) {
  return text("layer ", index, ", ", layers[index]->name());
}

std::vector<std::int64_t> widths_of(const std::vector<AnyLayer>& layers) {
  const auto sized =
      std::ranges::find_if(layers, [](const AnyLayer& layer) { return layer->input_width().has_value(); });
  if (sized == layers.end())
    throw ValueError("Sequential: needs a layer that fixes its width, such as Linear");
  std::vector<std::int64_t> widths{(*sized)->input_width().value_or(0)};
  std::size_t giver = 0;  // The last layer that set the width.
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::int64_t width = widths.back();
    const std::int64_t needed = layers[i]->input_width().value_or(width);
    if (needed != width) {
      throw ShapeError(text("Sequential: ", describe(layers, i), ", needs width ", needed, ", but ",
                            describe(layers, giver), ", gives ", width));
    }
    widths.push_back(layers[i]->output_width(width));
    if (width < 1 || widths.back() < 1)
      throw ValueError(text("Sequential: ", describe(layers, i), ", has a width below 1"));
    if (layers[i]->input_width() || widths.back() != width) giver = i;
  }
  return widths;
}

}  // namespace

Tensor lasting_zeros(Shape shape, DType dtype, Device device) {
  const Stream default_stream = Stream::wrap(nullptr, device);
  const StreamScope scope(default_stream);
  Tensor zeros = Tensor::zeros(std::move(shape), dtype, device);
  default_stream.synchronize();
  return zeros;
}

Sequential::Storage::Storage(std::vector<AnyLayer> chain)
    : layers(std::move(chain)), widths(widths_of(layers)) {
  for (const AnyLayer& layer : layers) {
    std::vector<Slot>& own = slots.emplace_back();
    for (ParameterSpec& spec : layer->parameters()) {
      if (!spec.initialize)
        throw ValueError(text(layer->name(), ": parameter '", spec.name, "' has no initializer"));
      const std::int64_t size = checked_count(layer->name(), spec.shape);
      own.push_back({std::move(spec), count, size});
      count = checked_count("Sequential", {count + math::round_up(size, kSlotAlignment)});
    }
  }
}

std::vector<Tensor> Sequential::Storage::views(std::size_t layer, const Tensor& flat) const {
  std::vector<Tensor> result;
  for (const Slot& slot : slots[layer]) {
    result.push_back(flat.slice(0, slot.offset, slot.offset + slot.count).reshape(slot.spec.shape));
  }
  return result;
}

void Sequential::Storage::draw(std::uint64_t seed, Device device) {
  const Tensor target =
      values.defined() && values.device() == device ? values : lasting_zeros({count}, DType::F32, device);
  std::uint64_t drawn = 0;
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    const std::vector<Tensor> parameters = views(layer, target);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      slots[layer][i].spec.initialize(parameters[i], math::derive_seed(seed, drawn++));
    }
  }
  Stream::current(device).synchronize();
  values = target;
}

void Sequential::Storage::place(Device device, std::uint64_t seed) {
  if (!values.defined()) return draw(seed, device);
  if (values.device() == device) return;
  const Tensor moved = lasting_zeros({count}, DType::F32, device);
  moved.copy_from(values);
  values = moved;
}

Sequential::Sequential(std::initializer_list<AnyLayer> layers) : Sequential(std::vector<AnyLayer>(layers)) {}
Sequential::Sequential(std::vector<AnyLayer> layers)
    : storage_(std::make_shared<Storage>(std::move(layers))) {}

const std::vector<AnyLayer>& Sequential::layers() const noexcept { return storage_->layers; }
std::int64_t Sequential::input_width() const noexcept { return storage_->widths.front(); }
std::int64_t Sequential::output_width() const noexcept { return storage_->widths.back(); }

void Sequential::initialize(std::uint64_t seed, Device device) const { storage_->draw(seed, device); }

std::vector<Parameter> Sequential::parameters() const {
  if (!storage_->values.defined()) initialize(0);
  std::vector<Parameter> result;
  for (std::size_t layer = 0; layer < layers().size(); ++layer) {
    const std::vector<Tensor> values = storage_->views(layer, storage_->values);
    for (std::size_t i = 0; i < values.size(); ++i) {
      result.push_back({text(layer, ".", storage_->slots[layer][i].spec.name), values[i]});
    }
  }
  return result;
}

}  // namespace hl
