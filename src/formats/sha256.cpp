// Nettle is loaded at the first download, as libcurl is. Its licence, the LGPL, would bind every program that
// held a static copy.
#include "formats/sha256.hpp"

#include <nettle/base16.h>
#include <nettle/sha2.h>

#include <array>
#include <cstdint>

#include "hotloop/error.hpp"
#include "tensor/shared_library.hpp"

namespace hl::io {
namespace {

struct Nettle {
  SharedLibrary library{std::vector<std::string>{"libnettle.so.8"}};
  HL_IMPORT(library, nettle_sha256_init);
  HL_IMPORT(library, nettle_sha256_update);
  HL_IMPORT(library, nettle_sha256_digest);
  HL_IMPORT(library, nettle_base16_encode_update);
};

Nettle load_nettle() try { return {}; } catch (const DeviceError&) {
  throw DataError("downloading needs libnettle.so.8, which is not installed");
}

}  // namespace

std::string sha256(std::string_view message) {
  static const Nettle nettle = load_nettle();
  sha256_ctx state{};
  std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest{};
  std::string digits(2 * digest.size(), '\0');
  nettle.sha256_init(&state);
  nettle.sha256_update(&state, message.size(), reinterpret_cast<const std::uint8_t*>(message.data()));
  nettle.sha256_digest(&state, digest.size(), digest.data());
  nettle.base16_encode_update(digits.data(), digest.size(), digest.data());
  return digits;
}

}  // namespace hl::io
