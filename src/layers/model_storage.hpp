// A model's layout in one flat buffer. Gradients, optimizer state and bf16 copies use the same layout, so one
// kernel updates them all. Trained parameters come first.
#pragma once

#include <cstdint>
#include <vector>

#include "hotloop/sequential.hpp"

namespace hl {

using detail::ModelStorage;

struct detail::ModelStorage {
  struct Slot {
    /// In elements: even the bf16 copy of a parameter starts on the 256 bytes that cuBLAS likes.
    static constexpr std::int64_t kAlignment = 128;

    ParameterSpec spec;
    std::string name;  ///< In the model.
    std::int64_t offset;
    std::int64_t count;

    /// With its padding.
    [[nodiscard]] std::int64_t end() const {
      return offset + (count + kAlignment - 1) / kAlignment * kAlignment;
    }
  };

  explicit ModelStorage(std::vector<AnyLayer> chain);
  [[nodiscard]] static ModelStorage& of(const Sequential& model) { return *model.storage_; }

  /// The parameters of one layer, as views of any flat buffer.
  [[nodiscard]] std::vector<Tensor> views(std::size_t layer, const Tensor& flat) const;
  /// Moves the parameters to `device`, or draws them from `seed` if there are none yet.
  void place(Device device, std::uint64_t seed);
  void draw(std::uint64_t seed, Device device);
  /// Queues the drawing of the parameters in any flat buffer, and leaves its padding alone.
  void draw_into(const Tensor& flat, std::uint64_t seed) const;

  std::vector<AnyLayer> layers;
  std::vector<std::int64_t> widths;      ///< Of each layer's input, then of the last one's output.
  std::vector<std::vector<Slot>> slots;  ///< By layer.
  std::int64_t count = 0;                ///< Of the flat buffer. The padding between slots stays zero.
  Tensor values;                         ///< Undefined until first use.
  float input_scale = 1.0F;              ///< What `values` were trained with.
};

/// Zeros that any stream may use, and that outlive the stream that is current now.
[[nodiscard]] Tensor lasting_zeros(Shape shape, DType dtype, Device device);

}  // namespace hl
