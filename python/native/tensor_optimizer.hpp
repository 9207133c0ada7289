// A subclass of hotloop.TensorOptimizer as an optimizer of the library.
#pragma once

#include "hotloop/optimizer.hpp"
#include "module.hpp"

namespace hl::python {

/// The result does not own `optimizer`: the hotloop.Trainer or Population does, where Python's collector can
/// see a cycle. Any thread may therefore copy or drop the result without the GIL.
AnyOptimizer tensor_optimizer_of(nb::handle optimizer, const Optimizer& rest);

}  // namespace hl::python
