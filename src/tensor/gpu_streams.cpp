// Streams, events and graphs.
#include <mutex>
#include <shared_mutex>

#include "tensor/cuda_status.hpp"
#include "tensor/gpu.hpp"

namespace hl::gpu {
namespace {

/// Shared by the threads that are capturing a graph.
std::shared_mutex& captures() {
  static std::shared_mutex mutex;
  return mutex;
}

}  // namespace

void synchronize_all(Device device) {
  const DeviceGuard guard(device);
  const std::scoped_lock lock(captures());
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

std::shared_ptr<CUstream_st> create_stream(Device device) {
  const DeviceGuard guard(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return {stream,
          [](cudaStream_t handle) noexcept { clean_up([&] { discard(cudaStreamDestroy(handle)); }); }};
}

void synchronize(const Stream& stream) {
  const DeviceGuard guard(stream.device());
  check(cudaStreamSynchronize(stream.handle()), "cudaStreamSynchronize");
}

bool is_capturing(const Stream& stream) {
  const DeviceGuard guard(stream.device());
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream.handle(), &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

void clean_up(const std::function<void()>& calls) noexcept {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  discard(cudaThreadExchangeStreamCaptureMode(&mode));
  try {
    calls();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a lasting fault meets the next call.
  }
  discard(cudaThreadExchangeStreamCaptureMode(&mode));
}

Event::Event(Device device) {
  const DeviceGuard guard(device);
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  handle_ = {event,
             [](cudaEvent_t handle) noexcept { clean_up([&] { discard(cudaEventDestroy(handle)); }); }};
}

void Event::record(const Stream& stream) {
  const DeviceGuard guard(stream.device());
  check(cudaEventRecord(handle_.get(), stream.handle()), "cudaEventRecord");
}

void Event::hold(const Stream& stream) const {
  const DeviceGuard guard(stream.device());
  check(cudaStreamWaitEvent(stream.handle(), handle_.get(), 0), "cudaStreamWaitEvent");
}

void Event::synchronize() const { check(cudaEventSynchronize(handle_.get()), "cudaEventSynchronize"); }

bool Event::is_done() const {
  const cudaError_t status = cudaEventQuery(handle_.get());
  if (status == cudaErrorNotReady) {
    discard(status);
    return false;
  }
  check(status, "cudaEventQuery");
  return true;
}

Graph::Graph(Device device, const std::function<void()>& enqueue) {
  const DeviceGuard guard(device);
  const std::shared_lock lock(captures());
  const Stream recorder(device);
  const StreamScope scope(recorder);
  const auto destroy = [](cudaGraph_t graph) noexcept { discard(cudaGraphDestroy(graph)); };
  cudaGraph_t recorded = nullptr;

  // Thread-local mode leaves other threads free to allocate and synchronize.
  check(cudaStreamBeginCapture(recorder.handle(), cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture");
  try {
    enqueue();
  } catch (...) {
    discard(cudaStreamEndCapture(recorder.handle(), &recorded));
    if (recorded != nullptr) destroy(recorded);
    throw;
  }
  check(cudaStreamEndCapture(recorder.handle(), &recorded), "cudaStreamEndCapture");
  const std::unique_ptr<CUgraph_st, decltype(destroy)> graph(recorded, destroy);

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph.get(), 0), "cudaGraphInstantiate");
  handle_ = {executable, [](cudaGraphExec_t handle) noexcept {
               clean_up([&] { discard(cudaGraphExecDestroy(handle)); });
             }};
  check(cudaGraphUpload(executable, recorder.handle()), "cudaGraphUpload");
  synchronize(recorder);
}

void Graph::launch(const Stream& stream) const {
  const DeviceGuard guard(stream.device());
  check(cudaGraphLaunch(handle_.get(), stream.handle()), "cudaGraphLaunch");
}

}  // namespace hl::gpu
