// Lets a caller hear from a long prediction, and abandon it.
#pragma once

#include <functional>
#include <utility>

#include "hotloop/error.hpp"

namespace hl {

/// What a listener throws to stop. In a validation, `fit` takes it as it takes FitOptions::stop.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

/// While it lives, this thread's predictions call `listener` between pieces of their rows, and then those of
/// the scopes around it. An empty listener hides those instead.
class PollScope {
 public:
  explicit PollScope(std::function<void()> listener)
      : listener_(std::move(listener)), outer_(std::exchange(innermost(), this)) {}
  ~PollScope() { innermost() = outer_; }
  PollScope(const PollScope&) = delete;
  PollScope& operator=(const PollScope&) = delete;

  [[nodiscard]] static bool is_heard() { return innermost() != nullptr && innermost()->listener_; }
  static void poll() {
    for (const PollScope* scope = innermost(); scope != nullptr && scope->listener_; scope = scope->outer_)
      scope->listener_();
  }

 private:
  static const PollScope*& innermost() {
    thread_local const PollScope* scope = nullptr;
    return scope;
  }

  std::function<void()> listener_;
  const PollScope* outer_;
};

}  // namespace hl
