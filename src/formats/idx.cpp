// An IDX file is two zero bytes, a type code, the rank, a 32-bit extent for each axis, and the elements in
// row-major order. All numbers are big-endian.
#include "hotloop/idx.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>

#include "formats/file.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

namespace fs = std::filesystem;
using io::file_error;

template <class T>
T from_big_endian(const std::byte* stored) {
  std::array<std::byte, sizeof(T)> bytes{};
  std::memcpy(bytes.data(), stored, sizeof(T));
  if constexpr (std::endian::native == std::endian::little) std::ranges::reverse(bytes);
  return std::bit_cast<T>(bytes);
}

/// Turns the file's bytes, a u8 vector, into a vector of elements.
template <class Stored, class Element>
Tensor decode(const Tensor& bytes) {
  constexpr std::int64_t kWidth = sizeof(Stored);
  const std::int64_t count = bytes.numel() / kWidth;
  Tensor elements = Tensor::empty({count}, dtype_of<Element>(), Device::cpu());
  const auto* in = static_cast<const std::byte*>(bytes.raw_data());
  auto* out = elements.data<Element>();
  for (std::int64_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 element is a number, and keeps its sign.
    out[i] = static_cast<Element>(from_big_endian<Stored>(in + i * kWidth));
  }
  return elements;
}

struct ElementType {
  std::byte code;
  std::int64_t width;
  Tensor (*decode)(const Tensor& bytes);
};

constexpr std::array kElementTypes{
    ElementType{std::byte{0x08}, 1, [](const Tensor& bytes) { return bytes; }},
    ElementType{std::byte{0x09}, 1, decode<std::int8_t, std::int32_t>},
    ElementType{std::byte{0x0B}, 2, decode<std::int16_t, std::int32_t>},
    ElementType{std::byte{0x0C}, 4, decode<std::int32_t, std::int32_t>},
    ElementType{std::byte{0x0D}, 4, decode<float, float>},
    ElementType{std::byte{0x0E}, 8, decode<double, float>},
};

struct Header {
  ElementType type;
  Shape shape;
};

Header read_header(io::InputFile& file, const fs::path& path) {
  const auto read_word = [&] {
    std::array<std::byte, 4> word{};
    if (file.read(word) != word.size()) throw file_error(path, "is truncated: it ends inside the IDX header");
    return word;
  };
  const auto magic = read_word();
  const auto* type = std::ranges::find(kElementTypes, magic[2], &ElementType::code);
  if (magic[0] != std::byte{0} || magic[1] != std::byte{0} || type == kElementTypes.end()) {
    throw file_error(path, "is not an IDX file: it does not start with two zero bytes and a known type");
  }
  Shape shape(std::to_integer<std::size_t>(magic[3]));
  for (std::int64_t& extent : shape) extent = from_big_endian<std::uint32_t>(read_word().data());
  return {*type, shape};
}

/// None if the size, or a stride, would overflow.
std::optional<std::int64_t> data_bytes(const Header& header) {
  std::int64_t bytes = header.type.width;
  for (const std::int64_t extent : header.shape) {
    if (extent == 0) continue;
    if (bytes > std::numeric_limits<std::int64_t>::max() / extent) return std::nullopt;
    bytes *= extent;
  }
  return std::ranges::count(header.shape, 0) > 0 ? 0 : bytes;
}

}  // namespace

Tensor read_idx(const fs::path& path) {
  io::InputFile file(path);
  const Header header = read_header(file, path);
  const std::string claim = "its header claims the shape " + to_string(header.shape);
  const std::optional<std::int64_t> claimed = data_bytes(header);
  if (!claimed) throw file_error(path, claim + ", which no file can hold");

  const auto require = [&](std::int64_t held) {
    if (held == *claimed) return;
    throw file_error(path, text(claim, ", or ", *claimed, " bytes, but it holds ", held,
                                held < *claimed ? "; it may be truncated" : ""));
  };
  require(file.remaining(*claimed));

  const Tensor bytes = Tensor::empty({*claimed}, DType::U8, Device::cpu());
  const std::size_t count =
      file.read({static_cast<std::byte*>(bytes.raw_data()), static_cast<std::size_t>(*claimed)});
  require(static_cast<std::int64_t>(count) + file.skip_rest());
  return header.type.decode(bytes).reshape(header.shape);
}

}  // namespace hl
