// Lets Python interrupt a long call that runs without the GIL.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>

#include "hotloop/poll.hpp"
#include "module.hpp"

namespace hl::python {

/// Ctrl-C, an exception in a callback and the caller's threading.Event all set the library's stop flag, so
/// training ends between two steps and can go on later. Make and drop it with the GIL.
class Supervisor {
 public:
  /// `event` may be None.
  explicit Supervisor(nb::object event) : event_(std::move(event)) {
    if (!event_.is_none() && !nb::hasattr(event_, "is_set"))
      throw TypeError(std::string("stop must be a threading.Event, but is ") + nb::repr(event_).c_str());
    look();
  }

  [[nodiscard]] const std::atomic<bool>* stop() const { return &stop_; }

  /// Runs Python code, and then looks for signals and at the event. The thread that made the supervisor
  /// calls it, without the GIL.
  template <class Callback>
  void call(Callback callback) {
    if (error_) return;
    const PollScope hide(nullptr);  // A prediction in the callback has its own supervisor.
    const WithGil acquire(thread_);
    try {
      callback();
      look();
    } catch (...) {
      error_ = std::current_exception();
      stop_ = true;
    }
  }

  /// Looks now and then. Taking the GIL from a busy thread costs 5 ms.
  template <class Callback>
  void poll(Callback callback) {
    if (Clock::now() - looked_ >= std::chrono::milliseconds(100)) call(callback);
  }
  void poll() {
    poll([] {});
  }

  /// Runs `work`, whose predictions poll, and are abandoned at an error. Call it without the GIL.
  template <class Work>
  auto watching(Work work) {
    const PollScope scope([this] {
      poll();
      if (error_) throw Interrupted();
    });
    try {
      return work();
    } catch (const Interrupted&) {
      rethrow();
      throw;
    }
  }

  /// The same, for a caller that holds the GIL.
  template <class Work>
  auto run(Work work) {
    return released([&] { return watching(work); });
  }

  /// Throws what interrupted the call, if anything did.
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  void look() {
    if (or_park(PyErr_CheckSignals) != 0) throw nb::python_error();
    if (!event_.is_none() && nb::cast<bool>(call_python(nb::getattr(event_, "is_set")))) stop_ = true;
    looked_ = Clock::now();
  }

  PyThreadState* thread_ = PyThreadState_Get();
  nb::object event_;
  std::atomic<bool> stop_ = false;
  std::exception_ptr error_;
  Clock::time_point looked_;
};

/// As `released`, for predictions that Ctrl-C may abandon.
template <class Work>
auto interruptible(Work work) {
  return Supervisor(nb::none()).run(work);
}

}  // namespace hl::python
