// All of hotloop.
#pragma once

#include "hotloop/dataset.hpp"
#include "hotloop/device.hpp"
#include "hotloop/dtype.hpp"
#include "hotloop/encoder.hpp"
#include "hotloop/error.hpp"
#include "hotloop/idx.hpp"
#include "hotloop/layer.hpp"
#include "hotloop/layers.hpp"
#include "hotloop/mnist.hpp"
#include "hotloop/recipe.hpp"
#include "hotloop/sequential.hpp"
#include "hotloop/table.hpp"
#include "hotloop/tensor.hpp"
#include "hotloop/tensor_math.hpp"
#include "hotloop/trainer.hpp"
