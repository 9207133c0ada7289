// libcurl is loaded at the first download. Linking it would load some thirty libraries at every start, and
// make them a requirement for building and for running.
#include "io/http.hpp"

#include <dlfcn.h>

#include <array>
#include <memory>
#include <utility>

#include "hotloop/error.hpp"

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
  void* (*init)() = nullptr;
  int (*setopt)(void* handle, int option, ...) = nullptr;
  int (*perform)(void* handle) = nullptr;
  void (*cleanup)(void* handle) = nullptr;
};

template <class Function>
bool resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

/// The library stays loaded, because TLS libraries do not survive being unloaded.
Curl load_curl() {
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    Curl curl;
    if (library != nullptr && resolve(library, "curl_easy_init", curl.init) &&
        resolve(library, "curl_easy_setopt", curl.setopt) &&
        resolve(library, "curl_easy_perform", curl.perform) &&
        resolve(library, "curl_easy_cleanup", curl.cleanup)) {
      return curl;
    }
  }
  throw DataError("downloading needs libcurl, which is not installed");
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
      throw DataError(url + ": libcurl refuses option " + std::to_string(option));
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
  if (body.too_long)
    throw DataError(url + ": longer than the expected " + std::to_string(max_bytes) + " bytes");
  if (status != 0)
    throw DataError(url + ": " + reason.data() + " (curl error " + std::to_string(status) + ")");
  return std::move(body.bytes);
}

}  // namespace hl::io
