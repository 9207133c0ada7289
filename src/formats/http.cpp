// libcurl is loaded at the first download. Linking it would load some thirty libraries at every start, and
// make them a requirement for building and for running.
#include "formats/http.hpp"

#include <array>
#include <memory>
#include <utility>

#include "hotloop/error.hpp"
#include "tensor/shared_library.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

// Values of CURLoption, which the ABI of libcurl.so.4 fixes.
constexpr int kLowSpeedLimit = 19;
constexpr int kLowSpeedTime = 20;
constexpr int kFailOnError = 45;
constexpr int kFollowLocation = 52;
constexpr int kMaxRedirs = 68;
constexpr int kConnectTimeout = 78;
constexpr int kNoSignal = 99;
constexpr int kWriteData = 10001;
constexpr int kUrl = 10002;
constexpr int kErrorBuffer = 10010;
constexpr int kWriteFunction = 20011;
constexpr std::size_t kErrorBytes = 256;

constexpr long kStalledBytesPerSecond = 1024;

struct Curl {
  void* (*init)();
  int (*setopt)(void* handle, int option, ...);
  int (*perform)(void* handle);
  void (*cleanup)(void* handle);
};

Curl load_curl() try {
  const SharedLibrary library({"libcurl.so.4", "libcurl-gnutls.so.4"});
  return {.init = library.function<void*()>("curl_easy_init"),
          .setopt = library.function<int(void*, int, ...)>("curl_easy_setopt"),
          .perform = library.function<int(void*)>("curl_easy_perform"),
          .cleanup = library.function<void(void*)>("curl_easy_cleanup")};
} catch (const DeviceError&) {
  throw DataError("downloading needs libcurl.so.4, which is not installed");
}

struct Body {
  std::string bytes;  ///< Has room for `max_bytes`, so that appending cannot throw through libcurl.
  std::size_t max_bytes;
  bool too_long = false;
};

std::size_t append(const char* data, std::size_t /*always_one*/, std::size_t count, void* context) {
  Body& body = *static_cast<Body*>(context);
  body.too_long = count > body.max_bytes - body.bytes.size();
  if (body.too_long) return 0;
  body.bytes.append(data, count);
  return count;
}

}  // namespace

std::string http_get(const std::string& url, std::size_t max_bytes, std::chrono::seconds timeout) {
  static const Curl curl = load_curl();
  Body body{.bytes = {}, .max_bytes = max_bytes};
  body.bytes.reserve(max_bytes);
  std::array<char, kErrorBytes> reason{};
  const std::unique_ptr<void, void (*)(void*)> handle(curl.init(), curl.cleanup);
  if (!handle) throw DataError(url + ": libcurl failed to start");

  const auto set = [&](int option, auto value) {
    if (curl.setopt(handle.get(), option, value) != 0) {
      throw DataError(text(url, ": libcurl refuses option ", option));
    }
  };
  const long seconds = timeout.count();
  set(kUrl, url.c_str());
  set(kWriteFunction, &append);
  set(kWriteData, &body);
  set(kErrorBuffer, reason.data());
  set(kFailOnError, 1L);
  set(kFollowLocation, 1L);
  set(kMaxRedirs, 5L);
  set(kNoSignal, 1L);
  set(kConnectTimeout, seconds);
  set(kLowSpeedTime, seconds);
  set(kLowSpeedLimit, kStalledBytesPerSecond);

  const int status = curl.perform(handle.get());
  if (body.too_long) throw DataError(text(url, ": longer than the expected ", max_bytes, " bytes"));
  if (status != 0) throw DataError(text(url, ": ", reason.data(), " (curl error ", status, ")"));
  return std::move(body.bytes);
}

}  // namespace hl::io
