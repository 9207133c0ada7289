// Stands in for the CUDA runtime in a build without it. No Device names a GPU there, so only `census` and the
// checks that lead to it are ever called.
#include "hotloop/error.hpp"
#include "tensor/census.hpp"
#include "tensor/gpu.hpp"

namespace hl::gpu {
namespace {

[[noreturn]] void absent() { throw DeviceError(census().why_none); }

}  // namespace

const Census& census() {
  static const Census none{.why_none = "this build of hotloop has no CUDA support, as " HOTLOOP_WHY_NO_CUDA};
  return none;
}

// NOLINTBEGIN(readability-convert-member-functions-to-static, readability-named-parameter)
const Properties& properties(Device) { absent(); }
std::string compiler_problem(Device) { absent(); }
void synchronize_all(Device) { absent(); }
std::shared_ptr<void> allocate(std::int64_t, const Stream&) { absent(); }
std::shared_ptr<void> allocate_pinned(std::int64_t) { absent(); }
MemoryUsage memory_usage(Device) { absent(); }
void copy(void*, const void*, std::int64_t, const Stream&) { absent(); }
std::shared_ptr<CUstream_st> create_stream(Device) { absent(); }
void synchronize(const Stream&) { absent(); }
bool is_capturing(const Stream&) { absent(); }
void clean_up(const std::function<void()>&) noexcept {}
Event::Event(Device) { absent(); }
void Event::record(const Stream&) { absent(); }
void Event::hold(const Stream&) const { absent(); }
void Event::synchronize() const { absent(); }
bool Event::is_done() const { absent(); }
Graph::Graph(Device, const std::function<void()>&) { absent(); }
void Graph::launch(const Stream&) const { absent(); }
// NOLINTEND(readability-convert-member-functions-to-static, readability-named-parameter)

}  // namespace hl::gpu
