// A daemon thread may be in a call when Python exits. NVRTC, above all, crashes if the process's destructors
// run during a compile. So the exit waits until each such thread asks for the GIL, where it sleeps for good.
#include "gil.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace hl::python {
namespace {

/// Longer than any compile. A call may also be blocked for ever, as on a pipe.
constexpr std::chrono::seconds kLongestWaitAtExit{10};

std::atomic<int> working_threads = 0;

}  // namespace

bool set_working(bool working) noexcept {
  thread_local bool is_working = false;
  if (working != is_working) working_threads += working ? 1 : -1;
  return std::exchange(is_working, working);
}

void wait_for_working_threads_at_exit() {
  pthread_atfork(nullptr, nullptr, [] { working_threads = 0; });
  Py_AtExit([] {
    const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtExit;
    while (working_threads > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

}  // namespace hl::python
