// What the tests of model files share.
#pragma once

#include <fstream>
#include <sstream>

#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {

inline std::string contents_of(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void write_file(const fs::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

inline std::vector<std::vector<float>> values_of(const Sequential& model) {
  std::vector<std::vector<float>> values;
  for (const Parameter& parameter : model.parameters()) values.push_back(parameter.value.to_vector());
  return values;
}

/// Every built-in layer. Column 1 of its 3 inputs is a category from 0 to 3.
inline Sequential every_layer() {
  return {Embedding(3, {{1, 4, 2}}),
          FourierFeatures(4, 3, 0.2),
          Linear(6, 5),
          BatchNorm(5, {1e-3, 0.2}),
          ELU(0.5),
          Residual{LayerNorm(5, 1e-2), Linear(5, 7, {.bias = false}), GELU(), Dropout(0.25), Linear(7, 5)},
          Residual{GELUTanh(), Residual{SiLU(), Softplus(2)}},
          RMSNorm(5),
          Residual{Mish(), Sigmoid(), Softmax()},
          Residual{Sine(3), ReLU(), Tanh()},
          LeakyReLU(0.3),
          Linear(5, 2),
          LogSoftmax()};
}

}  // namespace hl::test
