// libcurl is loaded at the first download. Linking it would load some thirty libraries at every start, and
// make them a requirement for running.
#include "formats/http.hpp"

#include <curl/curl.h>

#include <array>
#include <memory>
#include <utility>

#include "hotloop/error.hpp"
#include "tensor/shared_library.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr long kStalledBytesPerSecond = 1024;

struct Curl {
  SharedLibrary library{std::vector<std::string>{"libcurl.so.4", "libcurl-gnutls.so.4"}};
  HL_IMPORT(library, curl_easy_init);
  HL_IMPORT(library, curl_easy_setopt);
  HL_IMPORT(library, curl_easy_perform);
  HL_IMPORT(library, curl_easy_cleanup);
};

Curl load_curl() try { return {}; } catch (const DeviceError&) {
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
  std::array<char, CURL_ERROR_SIZE> reason{};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl.curl_easy_init(), curl.curl_easy_cleanup);
  if (!handle) throw DataError(url + ": libcurl failed to start");

  const auto set = [&](CURLoption option, auto value) {
    if ((curl.curl_easy_setopt)(handle.get(), option, value) != CURLE_OK) {
      throw DataError(text(url, ": libcurl refuses option ", option));
    }
  };
  const long seconds = timeout.count();
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_WRITEFUNCTION, &append);
  set(CURLOPT_WRITEDATA, &body);
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 5L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, seconds);
  set(CURLOPT_LOW_SPEED_TIME, seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, kStalledBytesPerSecond);

  const CURLcode status = curl.curl_easy_perform(handle.get());
  if (body.too_long) throw DataError(text(url, ": longer than the expected ", max_bytes, " bytes"));
  if (status != CURLE_OK) throw DataError(text(url, ": ", reason.data(), " (curl error ", status, ")"));
  return std::move(body.bytes);
}

}  // namespace hl::io
