// A trainer as the fused kernels see it, and the matching of a graph to that form.
#pragma once

#include <string>
#include <vector>

#include "fused/stage.hpp"
#include "layers/model_storage.hpp"

namespace hl::fused {

/// The scalar struct of an operation. A Fork and a Join have none.
using AnyFunction = std::variant<std::monostate, AnyActivation, AnyRowFunction, SeededDropout>;

struct Model {
  Network network{};
  Stage stage{};
  std::vector<AnyFunction> functions{};  ///< One for each operation.
  std::vector<u32> settings{};           ///< See Arguments.
  AnyLoss loss{};
  AnyRule rule{};
  AnySchedule schedule{};
  bool averages = false;
  bool clips = false;

  /// Call this first.
  void set_loss(const AnyLoss& chosen);
  /// Adds an operation on the level of the last layer so far. There must be room for it.
  void add(Op::Kind kind, const AnyFunction& function = {}, int needs = 0, int other = 0);
};

/// A struct as a kernel's parameter. Even an empty one has a word.
[[nodiscard]] std::vector<u32> words_of(const AnyRule& rule);
[[nodiscard]] std::vector<u32> words_of(const AnySchedule& schedule);

struct MatchOptions {
  std::vector<math::Treatment> treatments;  ///< One for each of the graph's parameters.
  std::uint64_t noise_seed;
  /// All the members of a population get one Network, whatever their dropout rates.
  bool keeps_idle_dropout;
};

/// Adds the nodes of the storage's graph to `model`. Says what is in the way, or returns nothing.
[[nodiscard]] std::string match(const ModelStorage& storage, const MatchOptions& options, Model& model);

}  // namespace hl::fused
