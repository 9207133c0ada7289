// Chooses among early stopping's best epoch, an earlier run's, and the end of training.
#pragma once

#include "tabular/model/saved_run.hpp"

namespace hl::io {

/// Sets the model and `best_epoch`. The trainer has finished, and its model has the weights of its best
/// epoch.
void choose_final_weights(TableTraining& training, Unfinished& run, const Dataset& validation);

}  // namespace hl::io
