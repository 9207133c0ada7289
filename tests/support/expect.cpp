#include "support/expect.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace hl::test {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

template <class Accept>
AssertionResult compare(const Array& actual, const Array& expected, Accept accept) {
  if (actual.shape != expected.shape || actual.numel() != expected.numel()) {
    return AssertionFailure() << "the shape is " << to_string(actual.shape) << ", not "
                              << to_string(expected.shape);
  }
  std::int64_t wrong = 0;
  std::int64_t first = 0;
  for (std::int64_t i = 0; i < actual.numel(); ++i) {
    if (!accept(actual.values[i], expected.values[i]) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return AssertionSuccess();
  return AssertionFailure() << wrong << " of " << to_string(actual.shape) << " differ; element " << first
                            << " is " << actual.values[first] << ", not " << expected.values[first];
}

template <class Check>
AssertionResult compare_all(const Arrays& actual, const Arrays& expected, Check check) {
  if (actual.size() != expected.size()) {
    return AssertionFailure() << actual.size() << " arrays, not " << expected.size();
  }
  std::string failures;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const AssertionResult result = check(actual[i], expected[i]);
    if (!result) failures += "\n  array " + std::to_string(i) + ": " + result.message();
  }
  return failures.empty() ? AssertionSuccess() : AssertionFailure() << failures;
}

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

bool holds(std::string_view text, std::string_view part) {
  if (part.empty()) return !text.empty();
  if (const std::size_t bar = part.find('|'); bar != std::string_view::npos) {
    return holds(text, part.substr(0, bar)) || holds(text, part.substr(bar + 1));
  }
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
    const std::size_t end = at + part.size();
    const bool runs_in = at > 0 && is_digit(text[at - 1]) && is_digit(part.front());
    const bool runs_on = end < text.size() && is_digit(text[end]) && is_digit(part.back());
    if (!runs_in && !runs_on) return true;
  }
  return false;
}

}  // namespace

double relative_error(const Array& actual, const Array& expected, double scale) {
  if (actual.shape != expected.shape || actual.numel() != expected.numel()) return kInfinity;
  double error = 0.0;
  double size = 0.0;
  for (std::int64_t i = 0; i < actual.numel(); ++i) {
    const double off = actual.values[i] - expected.values[i];
    error += off * off;
    size += expected.values[i] * expected.values[i];
  }
  if (!std::isfinite(error)) return kInfinity;
  if (error == 0.0) return 0.0;
  return std::sqrt(error / std::max(size, scale * scale * static_cast<double>(actual.numel())));
}

AssertionResult near(const Array& actual, const Array& expected, double limit, double scale) {
  const double error = relative_error(actual, expected, scale);
  double largest = scale;
  for (const double value : expected.values) largest = std::max(largest, std::abs(value));
  const AssertionResult elements = each_near(actual, expected, 0.0, 4 * limit * largest);
  if (error <= limit && elements) return AssertionSuccess();
  return AssertionFailure() << "relative error " << error << " in " << to_string(expected.shape) << ", limit "
                            << limit << ". " << elements.message();
}

AssertionResult near(const Arrays& actual, const Arrays& expected, double limit) {
  return compare_all(actual, expected, [=](const Array& a, const Array& e) { return near(a, e, limit); });
}

AssertionResult each_near(const Array& actual, const Array& expected, double relative, double absolute) {
  return compare(actual, expected, [=](double a, double e) {
    return std::isfinite(e) ? std::abs(a - e) <= absolute + relative * std::abs(e) : a == e;
  });
}

AssertionResult equal(const Array& actual, const Array& expected) {
  return compare(actual, expected,
                 [](double a, double e) { return a == e || (std::isnan(a) && std::isnan(e)); });
}

AssertionResult equal(const Tensor& actual, const Array& expected) {
  return equal(download(actual), expected);
}

AssertionResult equal(const Arrays& actual, const Arrays& expected) {
  return compare_all(actual, expected, [](const Array& a, const Array& e) { return each_near(a, e, 0.0); });
}

AssertionResult is_packed(const Tensor& tensor, DType dtype, Device device) {
  if (tensor.dtype() == dtype && tensor.device() == device && tensor.is_contiguous()) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "it is " << to_string(tensor.dtype()) << " on " << to_string(tensor.device())
                            << " with strides " << to_string(tensor.strides());
}

AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (!holds(text, part)) return AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
  }
  return AssertionSuccess();
}

AssertionResult throws(const std::function<void()>& action, bool (*is_expected)(const std::exception&),
                       std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const std::exception& error) {
    if (!is_expected(error)) return AssertionFailure() << "an error of another type: " << error.what();
    return mentions(error.what(), parts);
  }
  return AssertionFailure() << "nothing was thrown";
}

}  // namespace hl::test
