#include "train/arena.hpp"

#include <algorithm>
#include <utility>

#include "math/scalar.hpp"
#include "tensor/checks.hpp"

namespace hl {

void Arena::take(Tensor& tensor, Shape shape, DType dtype) {
  constexpr std::int64_t kAlignment = 256;
  const std::int64_t bytes =
      math::round_up(std::max<std::int64_t>(checked_count("Trainer", shape), 1) * size_of(dtype), kAlignment);
  std::int64_t offset = 0;  // The first gap that is large enough.
  for (const auto& [begin, other] : alive_) {
    if (begin - offset >= bytes) break;
    offset = other.end;
  }
  bytes_ = std::max(bytes_, checked_count("Trainer", {offset + bytes}));
  alive_[offset] = {&tensor, offset + bytes};
  requests_.push_back({&tensor, std::move(shape), dtype, offset});
}

void Arena::release(const Tensor& tensor) {
  std::erase_if(alive_, [&](const auto& entry) { return entry.second.tensor == &tensor; });
}

Tensor Arena::allocate(Tensor (*make)(Shape, DType, Device), Device device) const {
  Tensor memory = make({bytes_}, DType::U8, device);
  for (const Request& request : requests_) {
    *request.tensor =
        Tensor::wrap(memory.data<std::uint8_t>() + request.offset, request.shape, request.dtype, device);
  }
  return memory;
}

}  // namespace hl
