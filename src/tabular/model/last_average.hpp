// Chooses between the epoch with the lowest validation loss and the end of training.
#pragma once

#include "hotloop/table_training.hpp"

namespace hl::io {

/// The lowest loss may be luck, and then the average that has trained longest is the better bet. `trainer`
/// has finished, and its model has the weights of the best epoch.
[[nodiscard]] bool prefers_last_average(const TableTraining& training, Trainer& trainer,
                                        const Dataset& validation);

}  // namespace hl::io
