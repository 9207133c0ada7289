#include "train/feed.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "hotloop/error.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dataset_parts.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// Enough for a transfer to reach full speed, and little enough to overlap well.
constexpr std::int64_t kHalfBytes = std::int64_t{4} << 20U;

std::int64_t row_bytes(const Tensor& matrix) {
  return matrix.defined() ? matrix.size(1) * size_of(matrix.dtype()) : 0;
}
std::int64_t row_bytes(const Dataset& rows) {
  std::int64_t bytes = 0;
  for (const Tensor* part : parts_of(rows)) bytes += row_bytes(*part);
  return bytes;
}

}  // namespace

Feed::Feed(const Dataset& rows, const math::Batching& batching, Device device, std::int64_t budget)
    : device_(device), batching_(batching) {
  if (budget < 0) throw ValueError(text("fit: data_budget must be at least 0, but is ", budget));
  if (device.is_cpu() || rows.inputs.device().is_cuda()) {
    on_device_ = rows.to(device);
    return;
  }
  if (budget == 0) budget = gpu::properties(device).memory_bytes / 4 * 3;
  try {
    if (rows.rows() * row_bytes(rows) <= budget) on_device_ = rows.to(device);
  } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): others hold the memory, so stream.
  }
  if (!on_device_.inputs.defined()) start_streaming(rows, budget);
}

Feed::~Feed() {
  // They read the pinned ring, which is about to go.
  if (transfers_) gpu::clean_up([&] { transfers_->synchronize(); });
}

void Feed::start_streaming(const Dataset& rows, std::int64_t budget) {
  const std::int64_t batch_bytes = batching_.most_rows() * row_bytes(rows);
  if (budget < 2 * batch_bytes)
    throw ValueError(text("fit: data_budget is ", budget, " bytes, but two batches take ", 2 * batch_bytes));
  batching_.window = 2 * static_cast<std::int64_t>(std::bit_floor(
                             std::max<std::uint64_t>(std::min(budget / 2, kHalfBytes) / batch_bytes, 1)));
  on_device_ = rows;
  on_device_.expansion = rows.expansion.to(device_);
  for (Tensor* part : parts_of(on_device_)) {
    if (!part->defined()) continue;
    const Shape shape{batching_.window * batching_.most_rows(), part->size(1)};
    const Tensor on_host = part->to(Device::cpu());
    *part = lasting_zeros(shape, part->dtype(), device_);
    rings_.push_back({on_host.strides()[1] == 1 ? on_host : on_host.contiguous(),
                      Tensor::pinned(shape, part->dtype()), *part});
    rings_.back().pinned.fill(0);
  }
  transfers_.emplace(device_);
  for (int i = 0; i < 2; ++i) halves_.push_back({gpu::Event(device_), gpu::Event(device_)});
}

void Feed::deal(math::Position from, std::int64_t steps) const {
  math::Batching whole = batching_;
  whole.window = 0;
  const std::int64_t room = batching_.most_rows();
  for (const Ring& own : rings_) {
    const Tensor& matrix = own.source;
    const std::int64_t bytes = row_bytes(matrix);
    const std::int64_t stride = matrix.strides()[0] * size_of(matrix.dtype());
    const auto* source = static_cast<const char*>(matrix.raw_data());
    auto* ring = static_cast<char*>(own.pinned.raw_data());
    cpu::parallel_rows(steps * room, bytes / 4 + 16, [&](math::i64 number) {
      const math::Position at = whole.advanced(from, number / room);
      const math::i64 row = number % room;
      if (row >= whole.rows_in_batch(at)) return;
      std::memcpy(ring + batching_.source_row(at, row) * bytes, source + whole.source_row(at, row) * stride,
                  static_cast<std::size_t>(bytes));
    });
  }
}

void Feed::train(AnyExecutor& executor, math::Position from, std::int64_t steps) {
  if (!transfers_) return executor.train(on_device_, batching_, from.batch, steps);
  const Stream training = Stream::current(device_);
  const std::int64_t per_half = batching_.window / 2;
  while (steps > 0) {
    const std::int64_t count = std::min<std::int64_t>(steps, per_half - from.step % per_half);
    Half& half = halves_[static_cast<std::size_t>(from.step / per_half % 2)];
    half.copied.synchronize();
    deal(from, count);
    {
      const StreamScope scope(*transfers_);
      const std::int64_t begin = batching_.source_row(from, 0);
      const std::int64_t end = begin + count * batching_.most_rows();
      half.trained.hold(*transfers_);
      for (const Ring& ring : rings_)
        ring.on_device.slice(0, begin, end).copy_from_async(ring.pinned.slice(0, begin, end));
      half.copied.record(*transfers_);
    }
    half.copied.hold(training);
    executor.train(on_device_, batching_, from.batch, count);
    half.trained.record(training);
    from = batching_.advanced(from, count);
    steps -= count;
  }
}

}  // namespace hl
