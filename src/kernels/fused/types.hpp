// Everything that a generated program may name.
#pragma once

#include "kernels/fused/plan.hpp"
#include "math/activations.hpp"
#include "math/losses.hpp"
#include "math/optimizers.hpp"
#include "math/row_functions.hpp"
#include "math/schedules.hpp"
