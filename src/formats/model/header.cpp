// Even through SAX, the JSON library holds a string up to 6 times over and a run of blanks up to 29 times,
// and a header may have 100 MB of either. So the two outer levels are taken apart here, and the library gets
// one tensor's entry, or one piece of a string, at a time.
#include "formats/model/header.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Of a name, and of a tensor's entry.
constexpr std::size_t kMaxItemBytes = 4096;
/// Of the metadata that is kept.
constexpr std::size_t kMaxSections = 256;

/// The length of the UTF-8 sequence, escape, or pair of escaped surrogates that `rest` starts with.
std::ptrdiff_t letter_bytes(std::string_view rest) {
  if (rest[0] != '\\') return std::max(1, std::countl_one(static_cast<unsigned char>(rest[0])));
  if (rest.size() < 4 || rest[1] != 'u') return 2;
  return (rest[2] == 'd' || rest[2] == 'D') && rest[3] >= '8' ? 12 : 6;
}

class HeaderStream {
 public:
  HeaderStream(std::streambuf& source, std::int64_t bytes) : source_(source), left_(bytes) {}
  HeaderStream(const HeaderStream&) = delete;
  HeaderStream& operator=(const HeaderStream&) = delete;

  /// Calls `read_value` with each key of an object.
  template <class ReadValue>
  void object(ReadValue read_value) {
    expect('{');
    if (accept('}')) return;
    do {
      std::string key;
      string([&](std::string_view piece) {
        key += piece;
        if (key.size() > kMaxItemBytes)
          throw ValueError(text("its header has a name past the limit of ", kMaxItemBytes, " bytes"));
      });
      expect(':');
      read_value(key);
    } while (accept(','));
    expect('}');
  }

  /// Passes a string to `put`, in pieces.
  template <class Put>
  void string(Put put) {
    expect('"');
    do {
      char* const begin = at_;
      // A letter that begins before this ends within the buffer.
      const char* const safe = left_ > 0 ? end_ - kLongestEscape : end_;
      while (at_ < safe && *at_ != '"') at_ += std::min(letter_bytes({at_, end_}), end_ - at_);
      const Json piece =
          Json::parse('"' + std::string(begin, at_) + '"', nullptr, /*allow_exceptions=*/false);
      if (piece.is_discarded()) refuse();
      put(piece.get_ref<const std::string&>());
    } while (peek() != '"');
    ++at_;
  }

  std::string long_string() {
    constexpr std::size_t kLong = std::size_t{1} << 20U;
    std::string value;
    string([&](std::string_view piece) {
      // Growing step by step would hold it twice.
      if (value.size() >= kLong && value.size() + piece.size() > value.capacity())
        value.reserve(value.size() + buffer_.size() + left_);
      value += piece;
    });
    if (value.size() < value.capacity() / 2) value.shrink_to_fit();
    return value;
  }

  /// A value that is too long is cut off, and so is not valid.
  Json short_value() {
    std::string source;
    int depth = 0;
    bool quoted = false;
    while (source.size() < kMaxItemBytes) {
      const char c = peek();
      if (!quoted && depth == 0 && (c == ',' || c == '}')) break;
      source += next();
      if (!quoted && c <= ' ') skip_blanks();
      if (c == '\\') source += next();
      if (c == '"') quoted = !quoted;
      if (!quoted && (c == '[' || c == '{')) ++depth;
      if (!quoted && (c == ']' || c == '}')) --depth;
    }
    return parse_json(source);
  }

  [[nodiscard]] bool is_at(char c) {
    skip_blanks();
    return peek() == c;
  }
  void finish() {
    skip_blanks();
    if (at_ < end_) refuse();
  }

 private:
  static constexpr std::ptrdiff_t kLongestEscape = 12;

  [[noreturn]] static void refuse() { throw ValueError("its header is not the JSON of a safetensors file"); }

  /// Afterwards the buffer holds more than the longest escape, or all that is left.
  void top_up() {
    if (left_ == 0 || end_ - at_ > kLongestEscape) return;
    end_ = std::copy(at_, end_, buffer_.data());
    at_ = buffer_.data();
    const std::int64_t count = std::min<std::int64_t>(left_, std::ssize(buffer_) - (end_ - at_));
    if (source_.sgetn(end_, count) != count) refuse();
    end_ += count;
    left_ -= count;
  }
  char peek() {
    top_up();
    if (at_ == end_) refuse();
    return *at_;
  }
  /// Without topping up.
  char next() {
    if (at_ == end_) refuse();
    return *at_++;
  }
  void skip_blanks() {
    do {
      top_up();
      while (at_ < end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
    } while (at_ == end_ && left_ > 0);
  }
  bool accept(char c) { return is_at(c) && next() == c; }
  void expect(char c) {
    if (!accept(c)) refuse();
  }

  std::streambuf& source_;
  std::int64_t left_;  ///< In the source.
  std::string buffer_ = std::string(std::size_t{1} << 16U, '\0');
  // What is unread in the buffer.
  char* at_ = buffer_.data();
  char* end_ = at_;
};

}  // namespace

std::map<std::string, std::string> read_safetensors_header(
    std::streambuf& source, std::int64_t bytes, std::string_view prefix,
    const std::function<void(const std::string&, const Json&, bool)>& on_tensor) {
  std::map<std::string, std::string> metadata;
  HeaderStream stream(source, bytes);
  std::size_t sections = 0;
  const auto read_metadata = [&](const std::string& key) {
    if (!key.starts_with(prefix)) return stream.string([](std::string_view /*piece*/) {});
    if (++sections > kMaxSections) throw ValueError(text("more sections than the limit of ", kMaxSections));
    metadata[key] = stream.long_string();
  };
  bool has_metadata = false;
  stream.object([&](const std::string& name) {
    if (name != kMetadata) return on_tensor(name, stream.short_value(), !metadata.empty());
    if (std::exchange(has_metadata, true)) throw ValueError("it has metadata twice");
    if (stream.is_at('{')) return stream.object(read_metadata);
    if (!stream.short_value().is_null()) throw ValueError("its metadata is not a map of strings");
  });
  stream.finish();
  return metadata;
}

}  // namespace hl::io
