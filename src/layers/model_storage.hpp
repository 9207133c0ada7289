// A model's graph, and its parameters in one flat buffer, in the order of the layers. Gradients, optimizer
// state and bf16 copies use the same layout, so one kernel updates them all. A model that is nested in
// another keeps its parameters in a stretch of the other's buffer.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/memory.hpp"
#include "hotloop/sequential.hpp"
#include "math/step_state.hpp"

namespace hl {

using detail::ModelStorage;

struct detail::ModelStorage {
  struct Slot {
    ParameterSpec spec;  ///< With its name in the model.
    std::int64_t offset;
    std::int64_t count;
    bool gets_gradient = true;
    bool is_sparse = false;  ///< See math::Treatment.

    /// With its padding.
    [[nodiscard]] std::int64_t end() const {
      return offset + math::round_up<math::i64>(count, math::Treatment::kBlock);
    }
    /// Its part of any flat buffer.
    [[nodiscard]] Tensor in(const Tensor& flat) const {
      return flat.slice(0, offset, offset + count).reshape(spec.shape);
    }
  };

  explicit ModelStorage(const std::vector<AnyLayer>& chain);
  [[nodiscard]] static ModelStorage& of(const Sequential& model) { return *model.storage_; }

  /// All the parameters, as views of any flat buffer.
  [[nodiscard]] std::vector<Tensor> views(const Tensor& flat) const;

  /// Those of itself or of a nested model, likewise. Undefined for another model.
  [[nodiscard]] Tensor stretch_of(const ModelStorage& model, const Tensor& flat) const;

  /// Moves the parameters to `device`, and draws from `seed` those that there are none of yet.
  void place(Device device, std::uint64_t seed);
  /// Moves those that there are into a flat buffer, which becomes the model's.
  void move_into(const Tensor& flat);
  /// The flat parameters, wherever they are. If there are none yet, they are those of seed 0.
  const Tensor& current();
  /// Replaces the parameters, in place if there are any on that device.
  void assign(const Tensor& flat, Device device);
  void draw(std::uint64_t seed, Device device);
  /// Queues the drawing of the parameters in any flat buffer, and leaves its padding alone.
  void draw_into(const Tensor& flat, std::uint64_t seed) const;

  /// Of some of the parameters, if there are any.
  [[nodiscard]] std::optional<Device> device() const;
  /// Whether a nested model has its parameters elsewhere, having been moved or nested in a third since.
  [[nodiscard]] bool has_strays() const;
  /// What the parameters were trained with. A model shares it with one that it begins with.
  [[nodiscard]] float& input_scale();

  std::vector<AnyLayer> layers;  ///< Those of nested models no longer refer to their parameters.
  bool is_objective = false;  ///< Its one layer is an Objective's function, and its output each row's loss.
  bool gives_rows = true;     ///< Otherwise every row has the loss of the whole batch.
  graph::Graph graph;
  std::vector<std::int64_t> widths;  ///< Of the input, then of each node's result.
  std::vector<Slot> slots;           ///< One for each of the graph's parameters.
  std::int64_t count = 0;            ///< Of the flat buffer. Nothing depends on the padding between slots.
  Tensor values;                     ///< Undefined until first use.

 private:
  struct Part {
    std::shared_ptr<ModelStorage> model;
    std::size_t first_slot;
  };

  /// `leads` says which of the layers take the model's input. `slot` counts the parameters so far.
  void find_parts(const std::vector<AnyLayer>& chain, const std::function<bool(std::size_t)>& leads,
                  std::size_t& slot);
  [[nodiscard]] Tensor stretch_of(const Part& part, const Tensor& flat) const;
  [[nodiscard]] Tensor buffer_on(Device device) const;
  void hold(const Tensor& flat);

  std::vector<Part> parts_;  ///< However deep they lie. One comes before those inside it.
  ModelStorage* leader_ = nullptr;
  float input_scale_ = 1.0F;
};

}  // namespace hl
