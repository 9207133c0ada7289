// Guards for the GIL that are safe in a daemon thread while the interpreter exits.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <type_traits>
#include <utility>

namespace hl::python {

/// Calls a function of Python's C API that may take the GIL. Once the interpreter is exiting, Python before
/// 3.14 ends any other thread there with pthread_exit, whose unwinding would abort the process at the first
/// noexcept frame. The thread sleeps for good instead. Inlined into such a frame, the guard might not run.
template <class Result, class... Arguments>
[[gnu::noinline]] Result or_park(Result (*function)(Arguments...), Arguments... arguments) {
  struct Guard {
    bool has_returned = false;
    ~Guard() {
      while (!has_returned) pause();
    }
  } guard;
  if constexpr (std::is_void_v<Result>) {
    function(arguments...);
    guard.has_returned = true;
  } else {
    const Result result = function(arguments...);
    guard.has_returned = true;
    return result;
  }
}

/// Says whether this thread runs the library's code without the GIL, and returns what was said before.
bool set_working(bool working) noexcept;
/// Has the end of the interpreter wait, for a while, until no thread does.
void wait_for_working_threads_at_exit();

class WithoutGil {
 public:
  WithoutGil() {
    set_working(true);
    thread_ = PyEval_SaveThread();
  }
  ~WithoutGil() {
    set_working(false);
    or_park(PyEval_RestoreThread, thread_);
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_ = nullptr;
};

/// For the thread that released it, inside a WithoutGil.
class WithGil {
 public:
  explicit WithGil(PyThreadState* thread) {
    set_working(false);
    or_park(PyEval_RestoreThread, thread);
  }
  ~WithGil() {
    set_working(true);
    PyEval_SaveThread();
  }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
};

/// For code that the library calls, perhaps on a thread that Python has never seen.
class WithGilOnAnyThread {
 public:
  WithGilOnAnyThread() : was_working_(set_working(false)) {
    while (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) pause();
    state_ = or_park(PyGILState_Ensure);
  }
  ~WithGilOnAnyThread() {
    set_working(was_working_);
    or_park(PyGILState_Release, state_);
  }
  WithGilOnAnyThread(const WithGilOnAnyThread&) = delete;
  WithGilOnAnyThread& operator=(const WithGilOnAnyThread&) = delete;

 private:
  bool was_working_;
  PyGILState_STATE state_;
};

/// For a binding that runs wholly without the GIL.
using Released = nanobind::call_guard<WithoutGil>;

/// Runs `work` without the GIL.
template <class Work>
auto released(Work work) {
  const WithoutGil release;
  return work();
}

/// Calls Python code, which may hand the GIL to another thread and take it back.
template <class... Arguments>
nanobind::object call_python(nanobind::handle callable, Arguments&&... arguments) {
  const nanobind::tuple packed = nanobind::make_tuple(std::forward<Arguments>(arguments)...);
  PyObject* const result = or_park(PyObject_CallObject, callable.ptr(), packed.ptr());
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

}  // namespace hl::python
