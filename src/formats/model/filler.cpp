// Parsed JSON takes up to 30 times the memory of its text. Every token is charged to one budget, and a
// well-formed element of a list that may be long gets its charge back.
#include "formats/model/filler.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Copying and comparing JSON recurse.
constexpr int kMaxDepth = 32;
constexpr std::int64_t kSpareTokens = 1 << 18;
/// A long token counts as several.
constexpr std::size_t kTokenBytes = 32;

struct LongList {
  std::string_view key;
  std::int64_t elements;    ///< The most that hotloop writes.
  std::string_view mark{};  ///< A key that every element has. Without one, they are numbers or strings.
  std::int64_t tokens = 1;  ///< The most in an element, keys included and its own long lists aside.
};

constexpr std::int64_t kManyWords = 1 << 20;
constexpr std::array kLongLists{LongList{"layers", 4096, "kind", 16},
                                LongList{"arguments", 16384},
                                LongList{"columns", 1 << 18, "role", 64},
                                LongList{"features", 2'300'000, "kind", 32},  // No more fit in a header.
                                LongList{"epochs", 100'000, "number", 32},
                                LongList{"members", 1000, "trial", 8192},
                                LongList{"journal", 500'000, "trial", 128},
                                LongList{"", 500'000, "trial", 128},  // A journal by itself.
                                LongList{"scores", 500'000},
                                LongList{"losses", 500'000},
                                LongList{"classes", kManyWords},
                                LongList{"categories", 2 * kManyWords},
                                LongList{"means", 2 * kManyWords},
                                LongList{"notes", kManyWords, {}, 64},
                                LongList{"drop", kManyWords},
                                LongList{"missing", kManyWords},
                                LongList{"categorical", kManyWords},
                                LongList{"numeric", kManyWords}};

/// Under these keys a string is a table's cell or a trial's outputs, and may be as long as that.
constexpr std::array<std::string_view, 9> kCellKeys{"name",   "category", "categories",  "outputs", "classes",
                                                    "target", "drop",     "categorical", "numeric"};
/// The longest line of a table, in UTF-8.
constexpr std::size_t kMaxCellBytes = std::size_t{3} << 24U;

class FillerCheck {
 public:
  explicit FillerCheck(std::string_view json) : json_(json) {}

  /// Passes a value that stands under `key`, and says whether it has the key `mark`, or else is a scalar.
  bool value(std::string_view key, std::string_view mark, int depth) {
    const std::string_view first = token(std::ranges::count(kCellKeys, key) > 0);
    if (first != "[" && first != "{") return mark.empty();
    if (depth == kMaxDepth) throw ValueError(text("its header nests deeper than the limit of ", kMaxDepth));
    if (first == "{") return members(mark, depth + 1);
    elements(key, depth + 1);
    return false;
  }

  /// Charges for whatever follows the value.
  void finish() { charge(static_cast<std::int64_t>(json_.size() - std::min(at_, json_.size()))); }

 private:
  bool members(std::string_view mark, int depth) {
    bool is_marked = false;
    while (goes_on()) {
      const std::string_view quoted = token(false);
      const std::string_view key = quoted.size() > 2 ? quoted.substr(1, quoted.size() - 2) : "?";
      is_marked = is_marked || key == mark;
      if (goes_on(':')) value(key, {}, depth);
    }
    return is_marked;
  }

  void elements(std::string_view key, int depth) {
    const auto* list = std::ranges::find(kLongLists, key, &LongList::key);
    const LongList own = list == kLongLists.end() ? LongList{key, 0} : *list;
    for (std::int64_t count = 0; goes_on(); ++count) {
      const std::int64_t before = spare_;
      // A list within a list is never one of the long ones.
      const bool is_list = at_ < json_.size() && json_[at_] == '[';
      if (value(is_list ? "?" : key, own.mark, depth) && count < own.elements)
        spare_ = std::min(before, spare_ + own.tokens);
    }
  }

  /// Passes blanks and a separator. At the end of a list or an object, it passes that and says no.
  bool goes_on(char separator = ',') {
    skip_blanks();
    if (at_ < json_.size() && json_[at_] == separator) ++at_;
    skip_blanks();
    if (at_ < json_.size() && json_[at_] != ']' && json_[at_] != '}') return true;
    ++at_;
    return false;
  }

  void skip_blanks() {
    for (; at_ < json_.size() && static_cast<unsigned char>(json_[at_]) <= ' '; ++at_) charge(1);
  }

  std::string_view token(bool may_be_long) {
    skip_blanks();
    if (at_ >= json_.size()) return {};
    const std::size_t begin = at_;
    const char first = json_[at_++];
    if (first == '"') {
      while (at_ < json_.size() && json_[at_] != '"') at_ += json_[at_] == '\\' ? 2 : 1;
      ++at_;
    } else if (first != '[' && first != '{') {
      const auto ends = [](char c) { return c == ',' || c == ']' || c == '}'; };
      while (at_ < json_.size() && !ends(json_[at_])) ++at_;
    }
    const bool is_cell = may_be_long && first == '"' && at_ - begin <= kMaxCellBytes;
    charge(is_cell ? 1 : static_cast<std::int64_t>(1 + (at_ - begin) / kTokenBytes));
    return json_.substr(begin, at_ - begin);
  }

  void charge(std::int64_t tokens) {
    spare_ -= tokens;
    if (spare_ < 0) throw ValueError("its header is full of something that no model has");
  }

  std::string_view json_;
  std::size_t at_ = 0;
  std::int64_t spare_ = kSpareTokens;
};

}  // namespace

void refuse_filler(std::string_view json) {
  FillerCheck check(json);
  check.value({}, {}, 0);
  check.finish();
}

}  // namespace hl::io
