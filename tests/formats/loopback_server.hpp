// An HTTP server on 127.0.0.1 that stands in for a mirror.
#pragma once

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "files.hpp"
#include "formats/download.hpp"

namespace hl::test {

class LoopbackServer {
 public:
  /// Sends the raw response listed under a file's name, or else 404. It then keeps the connection open, so
  /// that a response that is cut short stalls the client.
  explicit LoopbackServer(Files responses);
  ~LoopbackServer();
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] int requests() const { return requests_; }

 private:
  void serve();

  ScopedVariable no_proxy_{"no_proxy", "*"};
  Files responses_;
  int listener_;
  std::string url_;
  std::atomic<int> requests_ = 0;
  std::thread thread_;
};

/// A "200 OK" response for each file.
[[nodiscard]] Files responses_for(Files files);
/// The files' sizes and checksums, with a short time-out.
[[nodiscard]] io::Publication publish(const Files& files, const std::vector<std::string>& mirrors);

}  // namespace hl::test
