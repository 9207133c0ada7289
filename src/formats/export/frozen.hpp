// A model as plain data, which is all that an exporter needs.
#pragma once

#include <string>
#include <vector>

#include "hotloop/sequential.hpp"

namespace hl::io {

struct FrozenValues {
  Shape shape;
  std::vector<float> values;
};

struct FrozenLayer {
  std::string kind;
  std::vector<double> arguments;
  std::int64_t inputs;
  std::int64_t outputs;
  /// In the layer's order. A Residual has none of its own.
  std::vector<FrozenValues> parameters;
  std::vector<FrozenLayer> layers;
};

/// Dropout is left out, and BatchNorm becomes "Affine", with a factor and a shift for each column. Throws
/// ValueError for a user's layer or a value that is not finite. With `scales`, the model's input scale, if it
/// has one, is a first Affine.
[[nodiscard]] std::vector<FrozenLayer> freeze(const Sequential& model, bool scales);

/// A stretch of an Embedding's input: `count` numbers that pass, or one category that `table` looks up.
struct EmbeddingPart {
  std::int64_t from;
  std::int64_t count;
  const FrozenValues* table;
};
[[nodiscard]] std::vector<EmbeddingPart> parts_of(const FrozenLayer& embedding);

}  // namespace hl::io
