// Work in a few large parts, side by side.
#pragma once

#include <exception>
#include <functional>
#include <vector>

#include "kernels/cpu/parallel.hpp"

namespace hl::io {

/// On the threads of the CPU. Throws the first part's error, if there are any.
inline void for_each_part(std::int64_t parts, const std::function<void(std::int64_t)>& work) {
  std::vector<std::exception_ptr> errors(parts);
  cpu::parallel_rows(parts, cpu::kGrain, [&](std::int64_t part) {
    try {
      work(part);
    } catch (...) {
      errors[part] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace hl::io
