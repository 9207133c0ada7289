// Models' graphs as C.
#pragma once

#include <string>
#include <vector>

#include "hotloop/sequential.hpp"

namespace hl::io::c {

/// The weights, and the function @_forward; or for several models @_member0, @_member1 and so on. With
/// `scales`, each applies its input scale.
[[nodiscard]] std::string networks(const std::vector<Sequential>& models, bool scales);

}  // namespace hl::io::c
