#include "kernels/scratch.hpp"

namespace hl {
namespace {

thread_local const Tensor* lent = nullptr;

bool is_lent(Device device) { return lent != nullptr && lent->device() == device; }

}  // namespace

ScratchScope::ScratchScope(const Tensor& buffer) : outer_(lent) { lent = &buffer; }
ScratchScope::~ScratchScope() { lent = outer_; }

std::int64_t scratch_limit(Device device) { return is_lent(device) ? lent->numel() : kFullScratchBytes; }

Tensor scratch(std::int64_t bytes, Device device) {
  return is_lent(device) && bytes <= lent->numel() ? *lent : Tensor::empty({bytes}, DType::U8, device);
}

}  // namespace hl
