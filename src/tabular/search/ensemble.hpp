// Puts networks that were trained on different features of one table behind one encoder.
#pragma once

#include "hotloop/table_model.hpp"

namespace hl::io {

/// The network starts with a Linear. Its inputs are the encoder's features, and then any number of zeros.
struct EncodedNetwork {
  Encoder encoder;
  Sequential network;
  /// What it saw each feature multiplied by, if anything.
  std::vector<double> gains{};
};

/// The encoders must differ in their features alone. The model's has all of those, and each member has
/// weights of zero for the ones that it was not trained on.
[[nodiscard]] TableModel ensemble_of(const std::vector<EncodedNetwork>& members,
                                     std::vector<double> weights = {});

}  // namespace hl::io
