// hotloop.hpp, with the operations and all that is written in them: modules, image layers and objectives.
//
// hotloop.hpp leaves these out because they overload `relu` and its like, and take names such as `exp` that
// a program may have defined for tensors itself.
#pragma once

#include "hotloop/hotloop.hpp"
#include "hotloop/image_layers.hpp"
#include "hotloop/module.hpp"
#include "hotloop/objective.hpp"
#include "hotloop/operations.hpp"
