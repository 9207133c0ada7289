// How a scalar struct says what a user may set. Its floats are its settings, in the order of `kSettings`, so
// that it can be checked and made from its name and a few numbers.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct Setting {
  enum Kind : u8 {
    Positive,
    NotNegative,
    Fraction,    ///< At least 0 and below 1.
    Complement,  ///< A fraction that is held as 1 minus itself, which a float represents far better.
  };
  const char* name;
  Kind kind;
};

template <class... Types>
struct TypeList {};

}  // namespace hl::math
